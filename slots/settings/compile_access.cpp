// Who may do what, and how they prove who they are.
#include <algorithm>

#include "slots/config/names.h"
#include "slots/settings/compile.h"

namespace startd::config {
namespace {

// The names that HTCondor tries for a level, in its order. <level> in the pattern is replaced.
StringList names_for_level(KnobReader& reader, std::string_view pattern, std::string_view level) {
  std::vector<std::string_view> levels = {level, "DEFAULT"};
  if (level == "DAEMON" && reader.flag("LEGACY_ALLOW_SEMANTICS", false))
    levels.insert(levels.begin() + 1, "WRITE");
  StringList names;
  for (const std::string_view each : levels) {
    names.push_back(fill_pattern(pattern, each) + "_STARTD");
    names.push_back(fill_pattern(pattern, each));
  }
  return names;
}

bool has_allow_list(KnobReader& reader, std::string_view level) {
  const StringList names = names_for_level(reader, "ALLOW_<level>", level);
  return std::any_of(names.begin(), names.end(),
                     [&](const auto& name) { return reader.config().find_defined(name); });
}

AccessList read_access_list(KnobReader& reader, std::string_view level) {
  AccessList access;
  if (level == "CLIENT") {
    // It has a default of its own, which comes before ALLOW_DEFAULT.
    access.allow =
        split(reader.first_of({"ALLOW_CLIENT_STARTD", "ALLOW_CLIENT"}).value_or(Setting{.text = "*"}).text);
    access.deny = split(reader.first_of({"DENY_CLIENT_STARTD", "DENY_CLIENT"}).value_or(Setting{}).text);
    return access;
  }
  if (const auto deny = reader.first_of(names_for_level(reader, "DENY_<level>", level)))
    access.deny = split(deny->text);
  // WRITE implies READ, so its open default would undo a site's list of readers.
  const bool has_default =
      !has_allow_list(reader, level) && (level != "WRITE" || !has_allow_list(reader, "READ"));
  if (has_default) {
    access.allow = split(find_knob(fmt::format("ALLOW_{}", level))->initial.text);
  } else if (const auto allow = reader.first_of(names_for_level(reader, "ALLOW_<level>", level))) {
    access.allow = split(allow->text);
  }
  return access;
}

void limit_token_age(KnobReader& reader, SecuritySettings& security) {
  std::int64_t age = 0;
  if (const auto setting = reader.first_of({"SEC_TOKEN_MAX_AGE"}))
    reader.store(find_knob("SEC_TOKEN_MAX_AGE")->type, *setting, &age);
  if (age <= 0) return;
  security.token_revocation =
      classad::Expr::any_of({*classad::parse_expr(fmt::format("(time() - iat > {}) =?= true", age)),
                             security.token_revocation.value_or(classad::Expr(false))});
}

std::string name_to_claim(KnobReader& reader) {
  std::string name = reader.text("SEC_CLAIMTOBE_USER");
  if (name.empty()) name = reader.flag("CondorIsAdmin", false) ? "condor" : reader.text("USERNAME");
  return reader.flag("SEC_CLAIMTOBE_INCLUDE_DOMAIN", true) ? name + "@" + reader.text("UID_DOMAIN") : name;
}

// What no level allows is taken out, so that its secret is not read.
void read_methods(KnobReader& reader, SecuritySettings& security) {
  KerberosSettings& kerberos = security.kerberos;
  kerberos.is_named = !(kerberos.keytab + kerberos.principal + kerberos.user + kerberos.map_file).empty() ||
                      reader.config().is_set("KERBEROS_SERVER_SERVICE");
  std::string as_server;
  for (const auto& [level, access] : {std::pair("READ", &security.read),
                                      {"WRITE", &security.write},
                                      {"ADMINISTRATOR", &security.administrator},
                                      {"DAEMON", &security.daemon},
                                      {"NEGOTIATOR", &security.negotiator},
                                      {"CONFIG", &security.config},
                                      {"CLIENT", &security.client}}) {
    const std::optional<Setting> methods = security_setting(reader, level, "AUTHENTICATION_METHODS");
    access->methods = methods ? methods->text : find_knob("SEC_DEFAULT_AUTHENTICATION_METHODS")->initial.text;
    if (access != &security.client) as_server += access->methods + ",";
    if (methods && methods->origin.is_set() && methods->origin.used_template.empty() &&
        lists_method(methods->text, "KERBEROS"))
      kerberos.is_named = true;
  }
  const std::string& as_client = security.client.methods;
  if (lists_method(as_client, "CLAIMTOBE")) security.claimed_name = name_to_claim(reader);
  const bool has_pool = !reader.text("COLLECTOR_HOST").empty();
  security.uses_password = lists_method(as_server + as_client, "PASSWORD");
  kerberos.is_used = has_pool && lists_method(as_server + as_client, "KERBEROS");
  security.scitokens.is_used = lists_method(as_client, "SCITOKENS SCITOKEN");
  if (!lists_method(as_server, "SSL SCITOKENS SCITOKEN")) security.tls_server.certificates.clear();
  if (lists_method(as_client, "SSL")) {
    security.may_request_token = has_pool && lists_method(as_client, kIdtokensSpellings);
  } else {
    security.tls_client.certificates.clear();
    security.uses_proxy = false;
  }
}

}  // namespace

std::optional<Setting> security_setting(KnobReader& reader, std::string_view level,
                                        std::string_view feature) {
  return reader.first_of(names_for_level(reader, fmt::format("SEC_<level>_{}", feature), level));
}

bool lists_method(std::string_view methods, std::string_view spellings) {
  const StringList items = split(methods);
  return std::any_of(items.begin(), items.end(),
                     [&](const std::string& item) { return matches_any(spellings, item); });
}

void read_access(KnobReader& reader, SecuritySettings& security) {
  security.read = read_access_list(reader, "READ");
  security.write = read_access_list(reader, "WRITE");
  security.administrator = read_access_list(reader, "ADMINISTRATOR");
  security.daemon = read_access_list(reader, "DAEMON");
  security.negotiator = read_access_list(reader, "NEGOTIATOR");
  security.config = read_access_list(reader, "CONFIG");
  security.client = read_access_list(reader, "CLIENT");
  limit_token_age(reader, security);
  read_methods(reader, security);
  const std::optional<Setting> readers = security_setting(reader, "READ", "AUTHENTICATION");
  security.read_needs_authentication = readers && matches_any("REQUIRED YES TRUE", readers->text);
}

}  // namespace startd::config
