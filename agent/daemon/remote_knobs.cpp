#include "agent/daemon/remote_knobs.h"

#include <unistd.h>

#include <algorithm>

#include "probes/base/files.h"
#include "probes/base/log.h"
#include "slots/config/load.h"
#include "slots/config/macro_call.h"
#include "slots/config/names.h"

namespace startd::daemon {
namespace {

constexpr std::string_view kRemoteKnobsHeading = "# Set by condor_config_val. Version 1\n";
constexpr std::string_view kKeepersKnobs =
    "CONDOR_IDS *EXECUTE SPOOL LOG RUN ETC LOCAL_DIR *LOCAL_CONFIG_* USER_CONFIG_FILE AUTO_USE_* SEC_* "
    "BASE_CGROUP "
    "MOUNT_* USE_PID_NAMESPACES DISABLE_SETUID NETWORK_HOSTNAME DEFAULT_DOMAIN_NAME COUNT_HYPERTHREAD_CPUS";

Result<> check_permission(const config::Settings& settings, const pool::KnobChange& change) {
  if (!(change.is_persistent ? settings.security.persistent_config : settings.security.runtime_config))
    return fail("ENABLE_{}_CONFIG is not true", change.is_persistent ? "PERSISTENT" : "RUNTIME");
  if (!config::is_macro_name(change.name)) return fail("that is not a knob's name");
  const auto allows = [&](const std::string& level) {
    const std::string listed = settings.config->value("SETTABLE_ATTRS_" + level).value_or("");
    return config::matches_any(join(split(listed), " "), change.name);
  };
  if (std::ranges::none_of(change.levels, allows))
    return fail("it is not in SETTABLE_ATTRS_{}", join(change.levels, " or SETTABLE_ATTRS_"));
  if (config::matches_any(kKeepersKnobs, change.name.substr(change.name.rfind('.') + 1)))
    return fail("it can be set only in the configuration's files");
  if (change.value && change.value->find_first_of("\r\n") != std::string::npos)
    return fail("the value has several lines");
  return {};
}

}  // namespace

RemoteKnobs::RemoteKnobs(const config::Settings& settings, const std::string& spool)
    : path_(spool + "/knobs") {
  const std::string& folder = settings.security.persistent_config_folder;
  if (access(path_.c_str(), F_OK) == 0 || folder.empty()) {
    read_lines(path_);
    return;
  }
  // One file lists the names, and each name has a file of its own.
  read_lines(folder + "/.config.STARTD");
  for (const std::string& name : split(std::exchange(persistent_, {})["RUNTIME_CONFIG_ADMIN"]))
    read_lines(fmt::format("{}/.config.STARTD.{}", folder, name));
}

void RemoteKnobs::read_lines(const std::string& path) {
  const Result<std::string> text = read_file(path);
  if (!text && text.error().code != ENOENT)
    log::error("{}; what condor_config_val has set there is not in force", text.error().message);
  for (const std::string& line : split(text.value_or(""), "\n")) {
    const std::size_t equals = line.find('=');
    if (equals != std::string::npos && !line.starts_with('#'))
      persistent_[std::string(trim(line.substr(0, equals)))] =
          trim(std::string_view(line).substr(equals + 1));
  }
}

Result<> RemoteKnobs::change(const config::Settings& settings, const pool::KnobChange& change) {
  TRY(check_permission(settings, change));
  RemoteKnobs changed = *this;
  Values& values = change.is_persistent ? changed.persistent_ : changed.runtime_;
  values.erase(change.name);
  if (change.value) values[change.name] = *change.value;
  TRY(changed.try_on(settings));
  if (change.is_persistent) {
    std::string text(kRemoteKnobsHeading);
    for (const auto& [name, value] : values) text += fmt::format("{} = {}\n", name, value);
    TRY(replace_file(path_, text, 0600));
  }
  *this = std::move(changed);
  return {};
}

Result<config::Settings> RemoteKnobs::try_on(const config::Settings& settings) const {
  std::vector<config::Macro> definitions;
  for (const auto& [enabled, values] : {std::pair(settings.security.persistent_config, &persistent_),
                                        std::pair(settings.security.runtime_config, &runtime_)}) {
    for (const auto& [name, value] : *values) {
      if (enabled) definitions.push_back({name, value, {config::Origin::Kind::remote}});
    }
  }
  if (definitions.empty()) return settings;
  return config::compile(TRY(config::with_definitions(*settings.config, definitions)));
}

config::Settings RemoteKnobs::applied_to(config::Settings settings) const {
  Result<config::Settings> changed = try_on(settings);
  if (changed) return *std::move(changed);
  log::error("{}; nothing that condor_config_val has set is in force", changed.error().message);
  return settings;
}

}  // namespace startd::daemon
