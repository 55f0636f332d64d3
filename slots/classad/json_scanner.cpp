#include "slots/classad/json_scanner.h"

#include <algorithm>

#include "probes/base/text.h"

namespace startd::classad {

Result<std::size_t> JsonScanner::scan(std::string_view text, bool is_last, const OnAd& on_ad) {
  rest_ = text;
  std::size_t used = 0;
  bool is_whole = true;
  while (is_whole) {
    peek();
    used = text.size() - rest_.size();
    if (rest_.empty()) break;
    is_whole = step(on_ad);
  }
  const auto lines_in = [&](std::size_t bytes) {
    return std::count(text.begin(), text.begin() + bytes, '\n');
  };
  if (!rest_.empty()) {
    return fail("line {}: expected {}, found '{}'", line_ + lines_in(text.size() - rest_.size()), wanted_,
                printable(rest_.substr(0, 1)));
  }
  line_ += lines_in(used);
  if (is_last && !is_whole) return fail("line {}: the file ends inside the ad that starts here", line_);
  if (is_last && place_ != Place::outside)
    return fail("line {}: the file ends before its closing ']'", line_);
  return used;
}

bool JsonScanner::step(const OnAd& on_ad) {
  const char next = peek();
  const auto pass_to = [this](Place place) {
    rest_.remove_prefix(1);
    place_ = place;
    return true;
  };
  if (next == '[' && place_ == Place::outside) return pass_to(Place::array_start);
  if (next == ']' && (place_ == Place::array_start || place_ == Place::after_ad))
    return pass_to(Place::outside);
  if (place_ == Place::after_ad) {
    wanted_ = "',' or ']'";
    return next == ',' && pass_to(Place::after_comma);
  }
  if (!object()) return false;
  if (place_ != Place::outside) place_ = Place::after_ad;
  on_ad(attributes_);
  return true;
}

bool JsonScanner::object() {
  attributes_.clear();
  if (!take('{', "'{'")) return false;
  if (peek() == '}') return take('}', "");
  do {
    if (!take('"', "an attribute name in quotes")) return false;
    const char* name = rest_.data();
    if (!string()) return false;
    const char* name_end = rest_.data() - 1;
    if (!take(':', "':'")) return false;
    peek();
    const char* start = rest_.data();
    if (!value()) return false;
    attributes_.push_back({{name, name_end}, {start, rest_.data()}});
  } while (take(',', ""));
  return take('}', "',' or '}'");
}

bool JsonScanner::value() {
  wanted_ = "a value";
  const char first = peek();
  if (first != '"' && first != '[' && first != '{') {
    const auto is_part = [](char c) {
      return is_digit(c) || is_letter(c) || c == '-' || c == '+' || c == '.';
    };
    const auto length = std::find_if_not(rest_.begin(), rest_.end(), is_part) - rest_.begin();
    rest_.remove_prefix(length);
    return length > 0;
  }
  std::int64_t depth = 0;
  while (!rest_.empty()) {
    const char c = rest_.front();
    rest_.remove_prefix(1);
    if (c == '"' && !string()) return false;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
    if (depth == 0) return true;
  }
  return false;
}

// After the opening quote.
bool JsonScanner::string() {
  for (std::size_t quote = rest_.find('"'); quote != std::string_view::npos;
       quote = rest_.find('"', quote + 1)) {
    std::size_t backslashes = 0;
    while (backslashes < quote && rest_[quote - backslashes - 1] == '\\') ++backslashes;
    if (backslashes % 2 != 0) continue;
    rest_.remove_prefix(quote + 1);
    return true;
  }
  rest_.remove_prefix(rest_.size());
  return false;
}

bool JsonScanner::take(char mark, std::string_view wanted) {
  wanted_ = wanted;
  if (peek() != mark) return false;
  rest_.remove_prefix(1);
  return true;
}

// Skips blanks. 0 at the end.
char JsonScanner::peek() {
  while (!rest_.empty() && is_space(rest_.front())) rest_.remove_prefix(1);
  return rest_.empty() ? '\0' : rest_.front();
}

}  // namespace startd::classad
