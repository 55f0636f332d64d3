#include "agent/root/keeper/earlier_run.h"

#include <sys/stat.h>

#include <algorithm>

#include "agent/root/supervisor/supervisor_link.h"
#include "probes/base/fields.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

constexpr std::int64_t kRunNoteVersion = 1;

// Nodes of different names may share a SPOOL.
std::string run_note_path(const config::Settings& settings, const std::string& spool) {
  return fmt::format("{}/.agent-run-{}", spool, join(split(settings.sizing.startd_name, "/"), "_"));
}

// The daemon's account can write to SPOOL, and must not send root to a folder of its choice.
Result<Fields> read_own_note(const std::string& path) {
  const Fd file = TRY(open_at(AT_FDCWD, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
  struct stat info {};
  if (fstat(file.get(), &info) != 0 || info.st_uid != privileges().uid || !S_ISREG(info.st_mode) ||
      (info.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return fail("{} is not ours", path);
  }
  return Fields::decode(TRY(read_all(file.get())));
}

bool is_in_use(const std::string& run) {
  // A claim's record has its slot's name.
  const auto matters = [](const std::string& name) { return name == "drain" || is_digit(name.back()); };
  return !list_supervisors(run + "/jobs").empty() ||
         std::ranges::any_of(list_folder(run + "/claims").value_or({}), matters);
}

}  // namespace

std::optional<std::string> earlier_run_folder(const config::Settings& settings, const std::string& spool) {
  const Fields note = read_own_note(run_note_path(settings, spool)).value_or({});
  const std::string folder = note.text("run");
  const bool is_other = note.integer("version") == kRunNoteVersion && folder != settings.daemon.run.path;
  return is_other && is_in_use(folder) ? std::optional(folder) : std::nullopt;
}

void note_run_folder(const config::Settings& settings, const std::string& spool, const std::string& folder) {
  const std::string path = run_note_path(settings, spool);
  const std::string note = Fields().add_integer("version", kRunNoteVersion).add("run", folder).encode();
  if (const Result<Fields> old = read_own_note(path); old && old->encode() == note) return;
  if (const Result<> written = replace_file(path, note, 0644); !written)
    log::warning("a start with another RUN would not find this one's jobs: {}", written.error().message);
}

}  // namespace startd::root
