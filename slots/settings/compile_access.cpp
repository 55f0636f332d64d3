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
  if (const std::optional<Setting> own = security_setting(reader, "CLIENT", "AUTHENTICATION_METHODS")) {
    security.use_idtokens = lists_method(own->text, kIdtokensSpellings);
    security.use_password = lists_method(own->text, "PASSWORD");
    // SSL is in the default list, so something else has to show that the site means to use it.
    const TlsSide& tls = security.tls_client;
    security.may_request_token = security.use_idtokens && lists_method(own->text, "SSL") &&
                                 ((own->origin.is_set() && own->origin.used_template.empty()) ||
                                  !tls.ca_files.empty() || !tls.ca_folder.empty());
    if (!lists_method(own->text, "SSL")) security.tls_client.certificates.clear();
    if (!lists_method(own->text, "SCITOKENS SCITOKEN")) security.scitokens_file.clear();
  }
  security.allow_password = true;
  const std::optional<Setting> readers = security_setting(reader, "READ", "AUTHENTICATION");
  security.read_needs_authentication = readers && matches_any("REQUIRED YES TRUE", readers->text);

  // One session serves every level, so a method must be good enough for all that can change something.
  for (const std::string_view level : {"WRITE", "ADMINISTRATOR", "DAEMON", "NEGOTIATOR"}) {
    const std::optional<Setting> methods = security_setting(reader, level, "AUTHENTICATION_METHODS");
    security.allow_password = security.allow_password && methods && lists_method(methods->text, "PASSWORD");
    if (!methods) continue;
    if (!lists_method(methods->text, "SSL")) security.tls_server.certificates.clear();
    security.allow_idtokens = security.allow_idtokens && lists_method(methods->text, kIdtokensSpellings);
    security.allow_fs = security.allow_fs && lists_method(methods->text, "FS");
  }
}

}  // namespace startd::config
