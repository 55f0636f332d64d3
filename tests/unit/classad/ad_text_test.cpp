#include "probes/base/files.h"
#include "tests/unit/classad/helpers.h"

namespace startd::classad {

TEST_CASE("every form of an ad reads the same") {
  const Ad expected = ad_of(R"([Cpus = 4; Path = "a\\b"; Start = Cpus > 1; List = {1.5, undefined}])");
  const std::string long_form = "Cpus = 4\nPath = \"a\\b\"\nStart = Cpus > 1\nList = {1.5, undefined}\n";
  const std::string json =
      R"({"Cpus": 4, "Path": "a\\b", "Start": "\/Expr(Cpus > 1)\/", "List": [1.5, null]})";
  for (const std::string& text : {
           long_form,
           "\n\n-- Schedd: host : <127.0.0.1:9618>\n" + long_form + "\n",
           long_form + "*** ClusterId = 1\n",
           std::string("\xef\xbb\xbf# note\r\n\tcpus=4\r\n\r\nPath = \"a\\b\"  \r\nStart = Cpus > "
                       "1\r\nList={1.5,UNDEFINED}"),
           json,
           "\xef\xbb\xbf[\r\n" + json + "\r\n]\r\n",
           "# note\n/* more */ " + to_new_syntax(expected),
           "{" + to_new_syntax(expected) + "}",
       }) {
    INFO(text);
    CHECK(ad_of(text) == expected);
  }
}

TEST_CASE("several ads are told apart") {
  for (const char* text : {"a = 1\n\n\na = 2\n", "[a = 1]\n[a = 2]", "{[a = 1], [a = 2]}",
                           "{\"a\": 1}\n{\"a\": 2}", "[\n{\"a\": 1}\n,\n{\"a\": 2}\n]"}) {
    INFO(text);
    CHECK(must(parse_ads(text)) == std::vector{ad_of("a = 1"), ad_of("a = 2")});
    CHECK(error_of(parse_ad(text)) == "expected one ad, found 2");
  }
  for (const char* text : {"", "# nothing\n", "[]", "[\n]\n", "[\r\n]\r\n"})
    CHECK(must(parse_ads(text)).empty());
}

TEST_CASE("an error in an ad names its line") {
  const auto message = [](std::string_view text) { return error_of(parse_ad(text)); };
  CHECK(message("a = 1\n# c\nb = (2\n") == "line 3: b: expected ')', found the end (column 7)");
  CHECK(message("a = 1\nqueue 5\n") == "line 2: expected 'Name = expression', found 'queue 5'");
  CHECK(message("# c\n[a = 1\n b = 2]") == "line 3: expected ';' or ']', found 'b' (column 2)");
  CHECK(message("{\n\"a\": 1\n\"b\": 2}") == "line 3: expected ',' or '}', found '\"'");
  CHECK(message("{\"a\":\n\"\\/Expr(1 +)\\/\"}") ==
        "line 2: in Expr(): expected a value, found the end (column 4)");
  CHECK(message("{\"a\": \"\\u0000\"}") == "line 1: a string cannot hold a NUL character");
  CHECK(message("{\"a\": \"\\ud800\"}") == "line 1: half of a surrogate pair in a string");
  CHECK(message("\xff\xfe"
                "a") == "line 1: this is UTF-16; save it as UTF-8");
}

TEST_CASE("in old syntax a backslash escapes only a quote") {
  const auto text_of = [](std::string_view line) {
    return must(parse_attribute(line)).expr.literal()->string();
  };
  CHECK(text_of(R"(A = "a\\b\n")") == R"(a\\b\n)");
  CHECK(text_of(R"(A = "say \"hi\"")") == R"(say "hi")");
  CHECK(text_of(R"(A = "C:\")") == R"(C:\)");
  CHECK(to_wire_line("A", Expr(R"(C:\)")) == R"(A = "C:\")");
  CHECK(must(parse_attribute("Error = 1")).name == "Error");
}

TEST_CASE("a string cannot break out of its quotes or its line") {
  const std::vector<Value> items{"a\\", ", Injected, ", "q\"\n, Injected, \"", "\\"};
  const Expr list(std::vector<Expr>(items.begin(), items.end()));
  const Expr read_back = must(parse_attribute(to_wire_line("A", list))).expr;
  CHECK(read_back.references().empty());
  CHECK(evaluate_items(read_back) == items);

  Ad ad;
  ad.set("A", "x\"\nOwner = \"root\r");
  ad.set("B\nOwner", 1);
  CHECK(to_long_form(ad) == "A = \"x\\\"\\nOwner = \\\"root\\r\"\n'B\\nOwner' = 1\n");
  CHECK(to_wire_line("A", Expr(std::string("a\0b", 3))).find('\0') == std::string::npos);
}

TEST_CASE("a string that looks like an expression stays a string in JSON") {
  Ad ad;
  ad.set("A", "/Expr(1 + 1)/");
  ad.set("B", "\\/Expr(1 + 1)\\/");
  CHECK(ad_of(to_json_line(ad)) == ad);
}

TEST_CASE("JSON is always valid UTF-8") {
  CHECK(json_quoted("é€😀\x01") == "\"é€😀\\u0001\"");
  CHECK(json_quoted("\xff") == R"("\uFFFD")");
  CHECK(json_quoted("\xe2\x82") == R"("\uFFFD\uFFFD")");
  CHECK(json_quoted("\xed\xa0\x80") == R"("\uFFFD\uFFFD\uFFFD")");
  CHECK(json_quoted("\xc0\xaf") == R"("\uFFFD\uFFFD")");
  CHECK(ad_of(R"({"A": "\u00e9\u20ac\ud83d\ude00"})").string("A") == "é€😀");
}

TEST_CASE("ads print as condor_status and condor_q print them") {
  for (const std::string name : {"job", "slot-partitionable-busy"}) {
    const std::string long_form = must(read_file(test::source_path("tests/data/classad/" + name + ".long")));
    const std::string json = must(read_file(test::source_path("tests/data/classad/" + name + ".json")));
    CHECK(to_long_form(ad_of(long_form)) == long_form.substr(0, long_form.find_last_not_of('\n') + 2));
    CHECK(to_json({ad_of(json)}) == json);
  }
}

}  // namespace startd::classad
