#include "probes/base/text.h"

#include "tests/unit/support.h"

namespace startd {

TEST_CASE("sizes read as people type them") {
  CHECK(test::must(parse_size("2G", kMiB)) == 2 * kGiB);
  CHECK(test::must(parse_size("512MB", kMiB)) == 512 * kMiB);
  CHECK(test::must(parse_size(" 1.5 GiB ", kMiB)) == 1536 * kMiB);
  CHECK(test::must(parse_size("64k", kMiB)) == 64 * kKiB);
  CHECK(test::must(parse_size("100", kMiB)) == 100 * kMiB);
  CHECK(test::must(parse_size("100b", kMiB)) == 100);
}

TEST_CASE("what is not a size is refused by name") {
  for (const char* text : {"", "G", "-1G", "1,5G", "2GG", "1.2.3M", "lots", "99999999999P"}) {
    CAPTURE(text);
    CHECK(test::error_of(parse_size(text, kMiB)).find(fmt::format("'{}'", text)) != std::string::npos);
  }
}

TEST_CASE("sizes print with one decimal at most") {
  CHECK(format_size(0) == "0 B");
  CHECK(format_size(1536 * kMiB) == "1.5 GiB");
  CHECK(format_size(1023 * kMiB) == "1023 MiB");
}

TEST_CASE("a number has to fill its text") {
  CHECK(parse_integer(" +42\n") == 42);
  CHECK(parse_integer("-7") == -7);
  CHECK_FALSE(parse_integer("4 2"));
  CHECK_FALSE(parse_integer("+-1"));
  CHECK_FALSE(parse_integer("9223372036854775808"));
  CHECK(parse_real("2.5e1") == 25.0);
  CHECK_FALSE(parse_real("inf"));
}

TEST_CASE("lists and lines are split") {
  CHECK(split("a, b,,c\td") == std::vector<std::string>{"a", "b", "c", "d"});
  CHECK(split_lines("a\r\n\nb") == std::vector<std::string_view>{"a", "", "b"});
}

TEST_CASE("printable text keeps letters of any script and escapes the rest") {
  CHECK(printable("größe 大") == "größe 大");
  CHECK(printable("a\x1b[2J\n") == "a\\x1b[2J\\x0a");
  CHECK(printable("\xc2\x9b") == "\\xc2\\x9b");  // the one-character form of "ESC ["
  CHECK(printable("\xff\xe2\x82") == "\\xff\\xe2\\x82");
  CHECK(printable("\xe2\x80\x8b") == "\\xe2\\x80\\x8b");  // a space of no width
}

}  // namespace startd
