#include "agent/root/keeper/folders.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "agent/node/node.h"
#include "probes/base/files.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

// In a folder that belongs to somebody else.
constexpr std::string_view kOwnSubfolder = "startd-agent";

// With the host's name, since a home may be shared among machines.
std::string personal_folder(const config::Settings& settings, std::string_view knob) {
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* home = std::getenv("HOME");
  // One user may run several pilots on a host, each in a folder of its own.
  const std::string pilot =
      settings.config->is_set("LOCAL_DIR") ? settings.config->value("LOCAL_DIR").value_or("") : "";
  struct stat info {};
  if (!pilot.empty() && (stat(pilot.c_str(), &info) != 0 || access(pilot.c_str(), W_OK) == 0))
    return fmt::format("{}/{}", pilot, to_lower(knob));
  if (state == nullptr && home == nullptr && settings.daemon.log.is_set)
    return fmt::format("{}/{}", settings.daemon.log.path, to_lower(knob));
  const std::string base =
      state != nullptr ? state : fmt::format("{}/.local/state", home != nullptr ? home : "");
  return fmt::format("{}/startd-agent/{}/{}", base, settings.pool.full_hostname, to_lower(knob));
}

std::vector<std::string> places_of(const config::Settings& settings, const config::Folder& folder,
                                   std::string_view knob) {
  if (folder.is_set || privileges().switches_users) return {folder.path};
  return {folder.path, personal_folder(settings, knob)};
}

// True if it is the account's, as it is when this call makes it.
Result<bool> make_folder_for(const ServiceAccount& account, const std::string& path, mode_t mode) {
  const bool is_new = TRY(make_folder(path, mode));
  const Fd folder = TRY(open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | (is_new ? O_NOFOLLOW : 0)));
  if (is_new && fchown(folder.get(), account.uid, account.gid) != 0)
    return fail_errno("cannot give {} to the daemon", path);
  struct stat info {};
  return fstat(folder.get(), &info) == 0 && info.st_uid == account.uid;
}

Result<std::string> writable_folder(const ServiceAccount& account, const std::string& path) {
  if (TRY(make_folder_for(account, path, 0755))) return path;
  const std::string inner = fmt::format("{}/{}", path, kOwnSubfolder);
  TRY(make_folder_for(account, inner, 0755));
  return inner;
}

}  // namespace

std::vector<std::string> personal_folder_settings(const config::Settings& settings) {
  std::vector<std::string> overrides;
  const config::DaemonSettings& daemon = settings.daemon;
  for (const auto& [knob, folder] : {std::pair("EXECUTE", &daemon.execute), std::pair("LOG", &daemon.log),
                                     std::pair("SPOOL", &daemon.spool), std::pair("RUN", &daemon.run)}) {
    if (!privileges().switches_users && !folder->is_set)
      overrides.push_back(fmt::format("{}={}", knob, personal_folder(settings, knob)));
  }
  return overrides;
}

std::vector<std::string> run_folders(const config::Settings& settings) {
  return places_of(settings, settings.daemon.run, "RUN");
}

std::vector<std::string> spool_folders(const config::Settings& settings) {
  std::vector<std::string> folders;
  for (const std::string& place : places_of(settings, settings.daemon.spool, "SPOOL")) {
    folders.insert(folders.end(), {place, fmt::format("{}/{}", place, kOwnSubfolder)});
  }
  return folders;
}

Result<> make_execute_folders(const config::Settings& settings) {
  for (const std::string& folder : node::execute_folders(settings))
    TRY(in_context("EXECUTE", make_folder(folder, 0755)));
  return {};
}

Result<Folders> make_daemon_folders(const config::Settings& settings, const ServiceAccount& account) {
  Folders folders{.records = settings.daemon.run.path + "/claims",
                  .jobs = settings.daemon.run.path + "/jobs"};
  if (!TRY(in_context("RUN", make_folder_for(account, folders.records, 0700)))) {
    return fail(
        "{} belongs to another account than the daemon's, {}; change its owner, or remove it if no job is "
        "running",
        folders.records, account.uid);
  }
  folders.log = TRY(in_context("LOG", writable_folder(account, settings.daemon.log.path)));
  folders.spool = TRY(in_context("SPOOL", writable_folder(account, settings.daemon.spool.path)));
  return folders;
}

}  // namespace startd::root
