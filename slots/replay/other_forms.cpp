#include "slots/replay/other_forms.h"

#include <string>
#include <vector>

#include "probes/base/text.h"
#include "slots/classad/expr.h"

namespace startd::replay {
namespace {

// Fewer are answered one by one, as mistakes in a plan.
constexpr int kForeignLinesOfOtherForm = 10;

std::optional<std::string_view> form_by_first_line(const std::vector<std::string>& words) {
  if (words[0] == "<?xml" || words[0] == "<classads>") return "this is XML";
  if (words.size() < 3) return std::nullopt;
  if (words[0] == "ID" && words[1] == "OWNER") return "this is a table";
  if (words[0] == "--" && words[1].ends_with(':')) return "this begins with a banner line";
  if (words[1] == "=" && classad::is_plain_name(words[0])) return "these are ads in the long form";
  return std::nullopt;
}

}  // namespace

std::optional<std::string_view> other_form(std::string_view start) {
  // gzip, bzip2, xz, zstd and zip
  for (const std::string_view magic : {"\x1f\x8b", "BZh", "\xfd\x37zXZ", "\x28\xb5\x2f\xfd", "PK\x03\x04"}) {
    if (start.starts_with(magic)) return "this is compressed, so unpack it";
  }
  std::optional<std::string_view> form;
  int foreign_lines = 0;
  bool has_json = false;
  for (const std::string_view line : split_lines(start)) {
    const std::vector<std::string> words = split(line, kWhitespace);
    if (words.empty() || words[0].starts_with('#')) continue;
    const bool is_attribute = form && words.size() > 1 && words[1] == "=";
    if (!is_attribute && (equals_nocase(words[0], "start") || equals_nocase(words[0], "stop")))
      return std::nullopt;
    if (line.find('\0') != std::string_view::npos) return "this is not UTF-8 text";
    if (++foreign_lines == 1) form = form_by_first_line(words);
    has_json = has_json || words[0].starts_with('[') || words[0].starts_with('{');
  }
  if (form) return form;
  if (has_json) return "this has other text before its JSON";
  if (foreign_lines >= kForeignLinesOfOtherForm) return "this is neither a plan nor JSON";
  return std::nullopt;
}

}  // namespace startd::replay
