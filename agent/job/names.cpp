#include "agent/job/names.h"

#include <algorithm>

#include "probes/base/text.h"

namespace startd::job {

std::string url_scheme(std::string_view text) {
  const std::size_t end = text.find("://");
  if (end == std::string_view::npos || end + 3 == text.size() || !is_letter(text[0])) return "";
  const std::string_view scheme = text.substr(0, end);
  const auto is_allowed = [](char c) {
    return is_letter(c) || is_digit(c) || c == '+' || c == '-' || c == '.';
  };
  return std::all_of(scheme.begin(), scheme.end(), is_allowed) ? to_lower(scheme) : "";
}

std::string url_without_secrets(std::string_view url) {
  std::string text(url);
  if (const std::size_t query = text.find('?'); query != std::string::npos) {
    text.resize(query + 1);
    text += "...";
  }
  if (const std::size_t scheme_end = text.find("://"); scheme_end != std::string::npos) {
    const std::size_t host = scheme_end + 3;
    const std::size_t at = text.rfind('@', text.find('/', host));
    if (at != std::string::npos && at >= host) text.replace(host, at - host, "...");
  }
  return text;
}

std::string url_for_display(std::string_view url) { return printable(url_without_secrets(url)); }

}  // namespace startd::job
