// Attributes that a policy uses and that no slot's ad will have.
//
// A bare name may be the job's, so only names that are known to be a machine's are reported.
#include <algorithm>

#include "slots/config/names.h"
#include "slots/settings/check_parts.h"

namespace startd::config {
namespace {

// HTCondor's startd publishes these.
constexpr std::string_view kUnpublishedAttributes =
    "CanHibernate Hibernation* IsWake* WakeOnLan* HardwareAddress SubnetMask DaemonCoreDutyCycle "
    "RecentDaemonCoreDutyCycle DaemonLastReconfigTime MonitorSelfRegisteredSocketCount "
    "MonitorSelfSecuritySessions RecentJobStarts RecentJob*Preemptions RecentClaimRequests "
    "RecentActivationRequests *NewDSlotNotMatch LastFetchWork* NextFetchWorkDelay HasRotationalScratch "
    "ClaimEndTime NumDynamicSlotsTime OfflineUniverses UptimeGPUs* DeviceGPUs*";

constexpr std::string_view kPolicyKnobNames =
    "START IS_OWNER IsOwner RANK WANT_SUSPEND* SUSPEND* CONTINUE* PREEMPT PREEMPT_VANILLA WANT_VACATE* KILL "
    "KILL_VANILLA WANT_HOLD* MAXJOBRETIREMENTTIME MachineMaxVacateTime CLAIM_WORKLIFE SLOT_WEIGHT "
    "DAEMON_SHUTDOWN DAEMON_SHUTDOWN_FAST DEFAULT_DRAINING_START_EXPR STARTD_HEALTH_EXPRS";

// Empty if the attribute may well exist.
std::string why_absent(const classad::Reference& used, const Settings& settings) {
  if (used.prefix == classad::Reference::Prefix::target) return "";
  if (matches_any("yes no on off", used.name)) return "which is read as an attribute; write true or false";
  if (matches_any(kUnpublishedAttributes, used.name)) return "which the agent does not publish";
  const std::optional<NumberedName> slot = split_numbered(used.name, "SLOT");
  if (!slot || !slot->rest.starts_with('_') || matches_pattern("_<N>_*", slot->rest)) return "";
  const auto is_it = [&](const std::string& shared) { return equals_nocase(shared, slot->rest.substr(1)); };
  return std::ranges::any_of(settings.sizing.slot_attrs, is_it) ? ""
                                                                : "but STARTD_SLOT_ATTRS does not list it";
}

}  // namespace

std::vector<Finding> check_policy_attributes(const Config& config, const Settings& settings) {
  NameSet published;
  for (const NamedExpr& attribute : settings.any_slot.attributes) published.insert(attribute.name);
  std::vector<Finding> findings;
  for (const auto& [name, macro] : config.macros()) {
    const std::string_view bare = without_subsystem(name);
    const std::string_view knob = after_slot_prefix(bare).value_or(bare);
    if (!macro.origin.is_set() || (!matches_any(kPolicyKnobNames, knob) && !published.contains(knob)))
      continue;
    const Result<classad::Expr> expr = classad::parse_expr("{" + config.value(name).value_or("") + "}");
    for (const classad::Reference& used : expr.value_or({}).references()) {
      const std::string why = published.contains(used.name) ? "" : why_absent(used, settings);
      if (why.empty()) continue;
      findings.push_back({Finding::Severity::warning, Finding::Kind::other, macro.origin,
                          fmt::format("{} uses {}, {}", name, used.name, why)});
    }
  }
  return findings;
}

}  // namespace startd::config
