#include "slots/config/lines.h"

#include <algorithm>
#include <utility>

#include "probes/base/text.h"
#include "slots/config/macro_call.h"

namespace startd::config {
namespace {

std::string_view take_physical_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : text.empty() ? 0 : 1);
  return trim(without_byte_order_mark(line));
}

bool looks_like_definition(std::string_view line) {
  const std::size_t equals = line.find(" = ");
  return equals != std::string_view::npos && is_macro_name(trim(line.substr(0, equals)));
}

}  // namespace

std::vector<Line> logical_lines(std::string_view text) {
  std::vector<Line> lines;
  Line line;
  bool after_comment = false;
  for (int number = 1; !text.empty(); ++number) {
    std::string_view piece = take_physical_line(text);
    const bool is_comment = piece.starts_with('#');
    const bool follows_comment = std::exchange(after_comment, is_comment);
    if (is_comment) continue;
    if (line.text.empty()) line.number = number;
    if (!line.text.empty() && follows_comment && looks_like_definition(piece)) line.swallowed_line = number;
    const bool continues = piece.ends_with('\\');
    line.text += piece.substr(0, piece.size() - (continues ? 1 : 0));
    if (!continues) lines.push_back(std::exchange(line, {}));
    if (!lines.empty() && lines.back().text.empty()) lines.pop_back();
  }
  if (!line.text.empty()) lines.push_back(std::move(line));
  for (Line& each : lines) each.text = trim(each.text);
  return lines;
}

}  // namespace startd::config
