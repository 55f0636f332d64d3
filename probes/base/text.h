// String helpers. Letter case means ASCII case, whatever the locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"

namespace startd {

inline constexpr std::string_view kWhitespace = " \t\r\n\f\v";
// What separates the items of a list in HTCondor's knobs and attributes.
inline constexpr std::string_view kListSeparators = ", \t\r\n";

constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c + ('a' - 'A')) : c; }
constexpr char to_upper(char c) { return c >= 'a' && c <= 'z' ? static_cast<char>(c - ('a' - 'A')) : c; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return to_lower(c) >= 'a' && to_lower(c) <= 'z'; }
constexpr bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);
int compare_nocase(std::string_view a, std::string_view b);
inline bool equals_nocase(std::string_view a, std::string_view b) {
  return a.size() == b.size() && compare_nocase(a, b) == 0;
}
bool starts_with_nocase(std::string_view text, std::string_view prefix);
bool ends_with_nocase(std::string_view text, std::string_view suffix);

struct LessNocase {
  using is_transparent = void;
  bool operator()(std::string_view a, std::string_view b) const { return compare_nocase(a, b) < 0; }
};

std::string_view trim(std::string_view text);
std::string_view without_byte_order_mark(std::string_view text);

// The pieces between any of the separators, trimmed, without the empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators = kListSeparators);
// Every line, also the empty ones, without its LF or CRLF. The views point into `text`.
std::vector<std::string_view> split_lines(std::string_view text);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

// The whole text, apart from white space around it, as a decimal number.
std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<double> parse_real(std::string_view text);

inline constexpr std::int64_t kKiB = 1024;
inline constexpr std::int64_t kMiB = kKiB * 1024;
inline constexpr std::int64_t kGiB = kMiB * 1024;

// Bytes for "2G", "512 MB" or "1.5GiB". As in HTCondor, every unit is a power of 1024.
// A bare number counts in `default_unit` bytes.
Result<std::int64_t> parse_size(std::string_view text, std::int64_t default_unit);
// "1.5 GiB"
std::string format_size(std::int64_t bytes);
// "1 CPU", "2 CPUs"
std::string count_of(std::int64_t count, std::string_view noun);

struct Character {
  char32_t code = 0;
  std::size_t length = 0;  // in bytes; 0 if they are not UTF-8
};
// The text must not be empty.
Character first_character(std::string_view text);
// Control characters, and those that cannot be seen or that reorder the text around them.
bool is_hidden(char32_t code);

// The text with hidden characters and invalid UTF-8 written as \xNN, safe for a terminal or a log line.
std::string printable(std::string_view text);

}  // namespace startd
