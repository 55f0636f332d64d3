#include "agent/cli/obstacle_text.h"

#include "agent/job/features/list.h"
#include "probes/base/text.h"
#include "slots/ads/requirements.h"

namespace startd::cli {
namespace {

std::string describe_evidence(const slots::Evidence& evidence) {
  const std::string start =
      fmt::format("      {:5} {}", fmt::format("{}:", name_of(evidence.party)), shown(evidence.name));
  if (evidence.value.empty()) return start + " is undefined\n";
  if (evidence.definition.empty()) return fmt::format("{} = {}\n", start, shown(evidence.value));
  return fmt::format("{} = {}, which is {}\n", start, shown(evidence.definition), shown(evidence.value));
}

}  // namespace

std::string shown(std::string_view text, std::size_t most) {
  return text.size() <= most ? printable(text) : printable(text.substr(0, most)) + "...";
}

std::string_view name_of(slots::Party party) { return party == slots::Party::job ? "job" : "slot"; }

std::string names_text(std::vector<std::string> slots) {
  constexpr std::size_t kMaxShownSlots = 4;
  const std::size_t hidden = slots.size() - std::min(slots.size(), kMaxShownSlots);
  slots.resize(slots.size() - hidden);
  return shown(join(slots, ", ")) + (hidden > 0 ? fmt::format(" and {} more", hidden) : "");
}

std::string describe_obstacle(const slots::Obstacle& obstacle) {
  const std::string path = obstacle.path.empty() ? "Requirements" : join(obstacle.path, " > ");
  std::string text = fmt::format("  In the {}'s {}, this is {}:\n    {}\n", name_of(obstacle.party),
                                 shown(path), shown(obstacle.outcome), shown(obstacle.clause));
  for (const slots::Evidence& evidence : obstacle.evidence) text += describe_evidence(evidence);
  if (const std::string_view feature = job::feature_behind(obstacle.clause);
      !feature.empty() && !obstacle.path.empty() && obstacle.path.back() == slots::kSupportsJobAttribute) {
    text += fmt::format("    This agent does not support {}.\n", feature);
  }
  return text;
}

}  // namespace startd::cli
