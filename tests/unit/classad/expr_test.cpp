#include "tests/unit/classad/helpers.h"

namespace startd::classad {

TEST_CASE("a parse error says what and where") {
  const auto message = [](std::string_view text) { return error_of(parse_expr(text, Syntax::new_style)); };
  CHECK(message("") == "expected a value, found the end (column 1)");
  CHECK(message("a = 1") == "expected an operator or the end, found '=' (column 3)");
  CHECK(message("f(1,\n  (2") == "expected ')', found the end (line 2, column 5)");
  CHECK(message("x == \"open") == "a quote is not closed (column 6)");
  CHECK(message("1 + \x1b") == "unexpected character '\\x1b' (column 5)");
  CHECK(message("1 + absTime(\"noon\")") == "absTime cannot read \"noon\" as a time (column 5)");
  CHECK(message(std::string_view("\"a\0b\"", 5)) == "a string cannot hold a NUL character (column 1)");
}

TEST_CASE("literals are told from expressions") {
  CHECK(expr_of("-3").literal() == Value(-3));
  CHECK(expr_of("\"x\"").literal() == Value("x"));
  CHECK(expr_of("undefined").is_literal());
  CHECK_FALSE(expr_of("1 + 2").is_literal());
  CHECK_FALSE(expr_of("{1}").is_literal());
  CHECK(expr_of("{1, x}").list()->size() == 2);
  CHECK(expr_of("[a = 1]").ad()->contains("A"));
}

TEST_CASE("letter case counts in strings but not in names") {
  CHECK(expr_of("SIZE(my.x) is 1") == expr_of("size( MY.X ) =?= 1"));
  CHECK_FALSE(expr_of("\"a\"") == expr_of("\"A\""));
  CHECK_FALSE(expr_of("1") == expr_of("1.0"));
  CHECK_FALSE(expr_of("a + b") == expr_of("a - b"));
  CHECK_FALSE(expr_of("[a = 1]") == expr_of("[b = 1]"));
}

TEST_CASE("clauses are found through parentheses") {
  CHECK(expr_of("((a && (b || c)) && (d > 1)) && !(e && f)").clauses() ==
        std::vector{expr_of("a"), expr_of("b || c"), expr_of("d > 1"), expr_of("!(e && f)")});
  CHECK(expr_of("a && b || c").clauses().size() == 1);
}

TEST_CASE("joined clauses keep their meaning") {
  const std::vector clauses{expr_of("a || b"), expr_of("c > 1"), expr_of("d ? e : f"), expr_of("g ?: h")};
  CHECK(Expr::all_of(clauses).to_string() == "(a || b) && c > 1 && (d ? e : f) && (g ?: h)");
  CHECK(Expr::all_of({}) == Expr(true));
  CHECK(Expr::any_of({}) == Expr(false));
}

TEST_CASE("?: is printed so that HTCondor 25 can read it") {
  CHECK(expr_of("a ?: !b").to_string() == "a ?: ( !b)");
  CHECK(expr_of("a + 1 ? : b + 2").to_string() == "(a + 1) ?: (b + 2)");
}

TEST_CASE("references come once each, with their prefix") {
  using Prefix = Reference::Prefix;
  CHECK(expr_of("TARGET.Cpus <= my.Cpus && f(Owner, {OWNER, Gpu.Id}, other.cpus)").references() ==
        std::vector<Reference>{
            {Prefix::target, "Cpus"}, {Prefix::my, "Cpus"}, {Prefix::none, "Owner"}, {Prefix::none, "Gpu"}});
  CHECK(expr_of("(Start)").reference() == Reference{Prefix::none, "Start"});
  CHECK_FALSE(expr_of("!Start").reference());
  CHECK(Expr::attribute({Prefix::target, "a b"}) == expr_of("TARGET.'a b'"));
}

}  // namespace startd::classad
