#include "slots/config/lines.h"

#include <algorithm>
#include <utility>

#include "probes/base/text.h"
#include "slots/config/macro_call.h"

namespace startd::config {
namespace {

// Text copied from a web page has no-break spaces. Inside a string they may be meant.
std::string with_plain_spaces(std::string_view line) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  if (line.find(kNoBreakSpace) == std::string_view::npos) return std::string(line);
  std::string plain;
  for (bool quoted = false; !line.empty();) {
    const bool replace = !quoted && line.starts_with(kNoBreakSpace);
    quoted = quoted != (line.front() == '"');
    plain += replace ? ' ' : line.front();
    line.remove_prefix(replace ? kNoBreakSpace.size() : 1);
  }
  return plain;
}

std::string take_physical_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : text.empty() ? 0 : 1);
  return std::string(trim(with_plain_spaces(without_byte_order_mark(line))));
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
    const std::string piece = take_physical_line(text);
    const bool is_comment = piece.starts_with('#');
    const bool follows_comment = std::exchange(after_comment, is_comment);
    if (is_comment) continue;
    if (line.text.empty()) line.number = number;
    if (!line.text.empty() && follows_comment && looks_like_definition(piece)) line.swallowed_line = number;
    const bool continues = piece.ends_with('\\');
    line.text += piece.substr(0, piece.size() - (continues ? 1 : 0));
    if (!continues && !line.text.empty()) lines.push_back(std::exchange(line, {}));
  }
  if (!line.text.empty()) lines.push_back(std::move(line));
  for (Line& each : lines) each.text = trim(each.text);
  return lines;
}

}  // namespace startd::config
