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
  std::string usable = fmt::format("{} PASSWORD{}", kIdtokensSpellings, level == "CLIENT" ? "" : " FS");
  const Config& config = reader.config();
  if (config.is_set("AUTH_SSL_CLIENT_CERTFILE") ||
      (level != "CLIENT" && config.is_set("AUTH_SSL_SERVER_CERTFILE")))
    usable += " SSL";
  if (config.is_set("SCITOKENS_FILE")) usable += " SCITOKENS SCITOKEN";
  if (methods && !lists_method(methods->text, usable)) {
    findings.push_back(unsafe_value(*methods,
                                    "to join a pool the agent needs IDTOKENS, PASSWORD, SSL with "
                                    "AUTH_SSL_CLIENT_CERTFILE, or SCITOKENS with SCITOKENS_FILE"));
  }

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
  if (findings.empty() && !settings.security.allow_idtokens && !settings.security.allow_password &&
      settings.security.tls_server.certificates.empty()) {
    findings.push_back({Finding::Severity::warning, Finding::Kind::other,
                        config.origin_of("SEC_DEFAULT_AUTHENTICATION_METHODS"),
                        "not every level allows IDTOKENS, so the agent accepts no one's token"});
  }

  const std::optional<Setting> match = reader.first_of({"SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION"});
  if (match && to_boolean(match->text) == false) {
    findings.push_back(unsafe_value(*match, "the agent knows a schedd by its claim id"));
  }
  return findings;
}

}  // namespace startd::config
