#include "slots/settings/restrictions.h"

#include <algorithm>

#include "slots/config/names.h"
#include "slots/config/values.h"

namespace startd::config {
namespace {

using Reach = Restriction::Reach;

constexpr Restriction kRestrictions[] = {
    {"NAMED_CHROOT", Reach::chroot, "the agent enters no chroot"},
    {"CGROUP_MEMORY_LIMIT_POLICY", Reach::custom_policy, "a job's memory is limited to its slot's"},
};

// The launcher applies these, and knows no slot types.
constexpr std::string_view kNodeWideIsolation =
    "USE_PID_NAMESPACES FENCE_JOB_PROCESSES MOUNT_PRIVATE_DEV_SHM DISABLE_SETUID BASE_CGROUP";

constexpr std::string_view kNoJob = "false";

// An expression that is true of the jobs that the setting leaves alone. Nothing if that is all of them.
std::optional<std::string> exemption(Reach reach, const std::string& text) {
  // Undefined stops HTCondor's starter, so only false lets a job through.
  const Result<classad::Expr> condition = classad::parse_expr(text);
  const bool is_constant = !condition || condition->references().empty() || matches_any("yes no", text);
  const std::string unless = is_constant && (to_boolean(text) == true || !condition)
                                 ? std::string(kNoJob)
                                 : fmt::format("ifThenElse({}, false, true) =?= true", text);
  if (is_constant && to_boolean(text) == false && text.find('(') == std::string::npos) return std::nullopt;

  switch (reach) {
    case Reach::by_expression: return unless;
    case Reach::chroot: return "TARGET.RequestedChroot =?= undefined";
    case Reach::custom_policy:
      if (!equals_nocase(text, "custom")) return std::nullopt;
      break;
  }
  return std::string(kNoJob);
}

}  // namespace

std::span<const Restriction> restrictions() { return kRestrictions; }

const Restriction* find_restriction(std::string_view name) {
  const auto* const found = std::ranges::find_if(
      kRestrictions, [&](const Restriction& restriction) { return matches_any(restriction.patterns, name); });
  return found == std::end(kRestrictions) ? nullptr : found;
}

std::vector<UnmetRestriction> find_unmet_restrictions(KnobReader& reader, std::optional<int> type_id) {
  static constexpr Restriction kForOneType = {kNodeWideIsolation, Reach::by_expression,
                                              "it can only be set for the whole node"};
  const Config& config = reader.config();
  const std::string own_prefix = type_id ? fmt::format("SLOT_TYPE_{}.", *type_id) : "";
  NameSet knobs;
  for (const auto& [name, macro] : config.macros()) {
    if (!macro.origin.is_set() || !starts_with_nocase(name, own_prefix)) continue;
    const std::string_view knob = without_subsystem(std::string_view(name).substr(own_prefix.size()));
    if (knob.find('.') == std::string_view::npos) knobs.emplace(knob);
  }

  std::vector<UnmetRestriction> unmet;
  for (const std::string& knob : knobs) {
    const Restriction* restriction =
        type_id && matches_any(kNodeWideIsolation, knob) ? &kForOneType : find_restriction(knob);
    const std::optional<Setting> setting =
        restriction ? reader.first_of({starter_name(config, knob), knob}) : std::nullopt;
    std::optional<std::string> exempts =
        setting ? exemption(restriction->reach, setting->text) : std::nullopt;
    if (!exempts) continue;
    const bool stops_all = *exempts == kNoJob && !type_id;
    if (type_id) exempts = fmt::format("MY.SlotTypeID =!= {} || ({})", *type_id, *exempts);
    reader.add_refusal(setting->origin,
                       fmt::format("{} is not honoured: {}", setting->name, restriction->lack), stops_all);
    unmet.push_back({setting->name, classad::parse_expr(*exempts).value_or(classad::Expr(false))});
  }
  return unmet;
}

}  // namespace startd::config
