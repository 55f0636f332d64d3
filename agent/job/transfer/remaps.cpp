#include "agent/job/transfer/remaps.h"

#include "agent/job/names.h"
#include "agent/job/transfer/sandbox.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

// Takes the text up to the delimiter, and the delimiter, off the front.
std::string take_until(std::string_view& text, char delimiter) {
  std::string piece;
  std::size_t i = 0;
  for (; i < text.size() && text[i] != delimiter; ++i) {
    if (text[i] == '\\' && i + 1 < text.size() && text[i + 1] == delimiter) ++i;
    piece += text[i];
  }
  text.remove_prefix(std::min(i + 1, text.size()));
  return std::string(trim(piece));
}

}  // namespace

Remaps::Remaps(std::string_view rules) {
  while (!rules.empty()) {
    std::string name = take_until(rules, '=');
    std::string target = take_until(rules, ';');
    if (!name.empty() && !target.empty()) targets_.emplace(std::move(name), std::move(target));
  }
}

std::optional<std::string> Remaps::find(std::string_view name) const {
  if (targets_.empty()) return std::nullopt;
  int steps_left = kMaxSteps;
  std::optional<std::string> target = find(name, steps_left);
  return steps_left < 0 ? std::nullopt : target;
}

std::optional<std::string> Remaps::find(std::string_view name, int& steps_left) const {
  // No file has such a name, and trying each of its folders would take quadratic time.
  if (name.size() > kMaxPathBytes) return std::nullopt;
  // The whole name first, then each folder above it.
  for (std::size_t end = name.size(); end != 0 && end != std::string_view::npos;
       end = name.rfind('/', end - 1)) {
    const auto rule = targets_.find(name.substr(0, end));
    if (rule == targets_.end()) continue;
    if (--steps_left < 0) return std::nullopt;
    const std::string target = find(rule->second, steps_left).value_or(rule->second);
    return end == name.size() ? target : join_path(target, name.substr(end + 1));
  }
  return std::nullopt;
}

}  // namespace startd::job
