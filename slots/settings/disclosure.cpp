#include "slots/settings/disclosure.h"

#include <algorithm>

#include "slots/config/expander.h"
#include "slots/config/names.h"
#include "slots/settings/knob.h"

namespace startd::config {
namespace {

constexpr std::string_view kSecretNames =
    "*PASSW* *PASSPHRASE* *SECRET* *TOKEN* *CREDENTIAL* *KEYTAB* *KEYFILE* *KEY *_KEY_* *_PASS "
    "X509_USER_PROXY";
constexpr std::string_view kOtherPublicNames =
    "DETECTED_* HOSTNAME FULL_HOSTNAME CONDOR_VERSION CONDOR_HOST COLLECTOR_HOST UID_DOMAIN "
    "FILESYSTEM_DOMAIN";

// Their values are in every slot's ad, whichever macros they were made of.
constexpr std::string_view kShownInAds = "START RANK SLOT_WEIGHT MAXJOBRETIREMENTTIME MachineMaxVacateTime";

bool is_in_public_section(std::string_view name) {
  for (const KnobSection& section : knob_sections()) {
    if (!section.is_public) continue;
    for (const Knob& knob : section.knobs) {
      if (matches_pattern(knob.name, name)) return true;
    }
  }
  return false;
}

}  // namespace

Disclosure::Disclosure(const Config& config) : config_(config) {
  for (const char* list : {"STARTD_ATTRS", "STARTD_EXPRS", "SYSTEM_STARTD_ATTRS"}) {
    for (std::string& name : split(config.value(list).value_or(""))) published_.insert(std::move(name));
  }
}

bool Disclosure::is_public(std::string_view name) const {
  if (starts_with_nocase(name, kStartdPrefix)) name.remove_prefix(kStartdPrefix.size());
  const auto is_listed = [&](std::string_view bare) {
    return published_.contains(bare) || is_in_public_section(without_subsystem(bare));
  };
  const std::optional<std::string_view> of_slot = after_slot_prefix(name);
  return matches_any(kOtherPublicNames, name) || is_listed(name) || (of_slot && is_listed(*of_slot));
}

Result<> Disclosure::check(std::string_view name, Audience audience) const {
  if (name.size() > kMaxNameBytes) return fail("a knob's name is longer than {} bytes", kMaxNameBytes);
  if (audience != Audience::administrator && !is_public(name))
    return fail("{} is told only to administrators", printable(name));

  Usage usage;
  const bool expands = static_cast<bool>(Expander(config_, &usage).value_of(name));
  const auto is_secret = [&](const std::string& used) {
    return matches_any(kSecretNames, used) && !published_.contains(used);
  };
  if (std::ranges::any_of(usage.macros, is_secret) || std::ranges::any_of(usage.variables, is_secret)) {
    return fail("{} may hold a secret or the path to one; `agent config` on the node shows it",
                printable(name));
  }

  const auto is_private = [&](const std::string& used) {
    return config_.origin_of(used).is_set() && !is_public(used);
  };
  const bool is_shown = published_.contains(name) || matches_any(kShownInAds, name);
  if (audience == Audience::administrator || is_shown ||
      (expands && usage.variables.empty() && std::ranges::none_of(usage.macros, is_private))) {
    return {};
  }
  return fail("{} is made of macros or variables that are told only to administrators", printable(name));
}

}  // namespace startd::config
