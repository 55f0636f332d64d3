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

bool is_published(const Config& config, std::string_view name) {
  const std::string lists =
      config.expand("$(STARTD_ATTRS) $(STARTD_EXPRS) $(SYSTEM_STARTD_ATTRS)").value_or("");
  const std::vector<std::string> attributes = split(lists);
  return std::any_of(attributes.begin(), attributes.end(),
                     [&](const std::string& attribute) { return equals_nocase(attribute, name); });
}

bool is_in_public_section(std::string_view name) {
  for (const KnobSection& section : knob_sections()) {
    if (!section.is_public) continue;
    for (const Knob& knob : section.knobs) {
      if (matches_pattern(knob.name, name)) return true;
    }
  }
  return false;
}

bool is_public_knob(const Config& config, std::string_view name) {
  const auto is_public = [&](std::string_view bare) {
    return is_in_public_section(bare) || is_published(config, bare);
  };
  const std::optional<std::string_view> of_slot = after_slot_prefix(name);
  return matches_any(kOtherPublicNames, name) || is_public(name) || (of_slot && is_public(*of_slot));
}

bool involves_secret(const Config& config, std::string_view name) {
  Usage usage;
  (void)Expander(config, &usage).value_of(name);
  const auto is_secret = [&](const std::string& used) {
    return matches_any(kSecretNames, used) && !is_published(config, used);
  };
  return std::any_of(usage.macros.begin(), usage.macros.end(), is_secret) ||
         std::any_of(usage.variables.begin(), usage.variables.end(), is_secret);
}

}  // namespace

Result<> check_disclosure(const Config& config, std::string_view name, Audience audience) {
  if (name.size() > kMaxNameBytes) return fail("a knob's name is longer than {} bytes", kMaxNameBytes);
  if (audience == Audience::anonymous && !is_public_knob(config, without_subsystem(name))) {
    return fail("{} is told only to a peer that has authenticated", printable(name));
  }
  if (involves_secret(config, name)) {
    return fail("{} may hold a secret or the path to one; `agent config` on the node shows it",
                printable(name));
  }
  return {};
}

}  // namespace startd::config
