// Values of security and isolation knobs that the agent reads, but cannot live up to.
#include <algorithm>

#include "slots/classad/evaluate.h"
#include "slots/config/names.h"
#include "slots/config/values.h"
#include "slots/settings/check_parts.h"
#include "slots/settings/compile.h"

namespace startd::config {
namespace {

Finding unsafe_value(const Setting& setting, std::string_view why) {
  return {Finding::Severity::error, Finding::Kind::unsafe, setting.origin,
          fmt::format("{} is {}, but {}", setting.name, excerpt(setting.text), why)};
}

void check_level(KnobReader& reader, std::string_view level, std::vector<Finding>& findings) {
  const std::optional<Setting> ciphers = security_setting(reader, level, "CRYPTO_METHODS");
  if (ciphers && !lists_method(ciphers->text, "AES AESGCM")) {
    findings.push_back(unsafe_value(*ciphers, "the agent's only cipher is AES"));
  }

  const std::optional<Setting> methods = security_setting(reader, level, "AUTHENTICATION_METHODS");
  const std::string usable = fmt::format("{} PASSWORD KERBEROS SSL SCITOKENS SCITOKEN{}", kIdtokensSpellings,
                                         level == "CLIENT" ? "" : " FS");
  const bool has_claim = methods && lists_method(methods->text, "CLAIMTOBE");
  if (methods && !has_claim && !lists_method(methods->text, usable)) {
    findings.push_back(unsafe_value(*methods,
                                    "the agent has only IDTOKENS, PASSWORD, KERBEROS, SSL and SCITOKENS, FS "
                                    "as a server and CLAIMTOBE as a client"));
  }
  if (has_claim && level == "ADMINISTRATOR") {
    findings.push_back({Finding::Severity::warning, Finding::Kind::not_honoured, methods->origin,
                        fmt::format("{} has CLAIMTOBE, by which the agent joins a pool but lets no tool in",
                                    methods->name)});
  }

  const bool needs_certificate =
      level == "CLIENT" && methods && lists_method(methods->text, "SSL") &&
      !lists_method(methods->text,
                    fmt::format("{} PASSWORD KERBEROS SCITOKENS SCITOKEN CLAIMTOBE", kIdtokensSpellings));
  if (needs_certificate && !reader.config().is_set("AUTH_SSL_CLIENT_CERTFILE") &&
      !reader.flag("AUTH_SSL_USE_CLIENT_PROXY_ENV_VAR", false))
    findings.push_back(
        unsafe_value(*methods, "to join a pool by SSL the agent needs AUTH_SSL_CLIENT_CERTFILE"));

  for (const std::string_view feature : {"AUTHENTICATION", "ENCRYPTION", "INTEGRITY", "NEGOTIATION"}) {
    const std::optional<Setting> need = security_setting(reader, level, feature);
    if (!need || !matches_any("NEVER NO FALSE", need->text)) continue;
    findings.push_back(
        {Finding::Severity::warning, Finding::Kind::not_honoured, need->origin,
         fmt::format(
             "{} is {}, but the agent always authenticates and encrypts, so its peers must allow that",
             need->name, excerpt(need->text))});
  }
}

}  // namespace

std::vector<Finding> check_security(const Config& config, const Settings& settings) {
  std::vector<Finding> findings;
  KnobReader reader(config);
  for (const std::string& level : split(kAccessLevels)) check_level(reader, level, findings);
  if (settings.security.map_file.empty()) {
    for (const char* knob : {"AUTH_SSL_SERVER_CERTFILE", "SCITOKENS_SERVER_AUDIENCE"}) {
      if (!config.is_set(knob)) continue;
      findings.push_back({Finding::Severity::note, Finding::Kind::other, config.origin_of(knob),
                          fmt::format("{} lets no one in without CERTIFICATE_MAPFILE", knob)});
    }
  }

  const std::optional<Setting> match = reader.first_of({"SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION"});
  if (match && to_boolean(match->text) == false) {
    findings.push_back(unsafe_value(*match, "the agent knows a schedd by its claim id"));
  }
  return findings;
}

}  // namespace startd::config
