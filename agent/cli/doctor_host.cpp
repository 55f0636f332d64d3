#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "agent/cli/doctor_checks.h"
#include "agent/node/job_guard.h"
#include "agent/root/keeper/folders.h"
#include "probes/base/paths.h"
#include "probes/host/privileges.h"

namespace startd::cli {
namespace {

constexpr std::int64_t kScarceExecuteBytes = 100 * kMiB;

std::string cgroup_remedy(const config::Settings& settings) {
  const guard::CgroupOptions options = node::cgroup_options(settings);
  if (!options.enabled) return "Remove the empty BASE_CGROUP setting.";
  if (!privileges().switches_users)
    return "Run the daemon as root: only root can make cgroups that a job cannot leave.";
  if (!options.base.empty())
    return fmt::format("Delegate the cpuset controller to {}, or remove BASE_CGROUP.", options.base);
  return "Give the agent a writable /sys/fs/cgroup with the cpuset controller; in a container, delegate one.";
}

Diagnosis examine_enforcement(const config::Settings& settings, const RunningDaemon& running) {
  std::string kind(guard::to_string(guard::probe_enforcement(node::cgroup_options(settings))));
  if (running && !running->slots.empty())
    kind = running->slots.front().string("CpuEnforcement").value_or(kind);
  if (kind == guard::to_string(guard::Enforcement::affinity)) {
    return {Diagnosis::Verdict::warning, "enforcement",
            "affinity: jobs are pinned, but no cgroup holds them to their CPUs and memory",
            cgroup_remedy(settings)};
  }
  if (!guard::can_filter_affinity_calls()) {
    return {Diagnosis::Verdict::warning, "enforcement",
            kind + ", but without a seccomp listener no job can be moved or bind to CPUs outside its slot",
            "Use Linux 5.5 or later with CONFIG_SECCOMP_FILTER, and let a container call seccomp()."};
  }
  return {.subject = "enforcement", .finding = kind + ": the kernel holds jobs to their CPUs"};
}

Diagnosis examine_account(const config::Settings& settings, const Result<root::ServiceAccount>& account) {
  if (!account) return {Diagnosis::Verdict::fault, "account", account.error().message};
  if (!privileges().switches_users) {
    return {settings.pool.collectors.empty() ? Diagnosis::Verdict::ok : Diagnosis::Verdict::warning,
            "account", "not root: a daemon that you start runs every job as you",
            "To check the system's service, run 'sudo agent doctor'."};
  }
  return {.subject = "account",
          .finding =
              fmt::format("the daemon runs as {} ({}.{})",
                          account->name.empty() ? "CONDOR_IDS" : account->name, account->uid, account->gid)};
}

// The first folder, from this one up, that an account without special rights cannot pass through.
std::optional<std::string> closed_folder(std::string path) {
  for (; path != "/" && path != "."; path = folder_of(path)) {
    struct stat info {};
    if (stat(path.c_str(), &info) == 0 && (info.st_mode & S_IXOTH) == 0) return path;
  }
  return std::nullopt;
}

Diagnosis examine_folder(const std::string& knob, const std::string& path) {
  const auto problem = [&](Diagnosis::Verdict verdict, const std::string& what, std::string_view mend) {
    return Diagnosis{verdict, knob, what, fmt::format("{}, or set {} to another folder.", mend, knob)};
  };
  constexpr auto kFault = Diagnosis::Verdict::fault;
  std::string existing = path;
  struct stat info {};
  while (stat(existing.c_str(), &info) != 0 && existing != folder_of(existing))
    existing = folder_of(existing);
  if (!S_ISDIR(info.st_mode)) return problem(kFault, existing + " is not a folder", "Move it away");
  struct statvfs disk {};
  if (access(existing.c_str(), W_OK | X_OK) != 0 || statvfs(existing.c_str(), &disk) != 0)
    return problem(kFault, fail_errno("cannot write in {}", existing).message, "Make it writable");
  const auto free_bytes = static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize);
  if (disk.f_blocks > 0 && free_bytes == 0) return problem(kFault, path + " is on a full disk", "Make room");

  if (knob == "EXECUTE") {
    if ((disk.f_flag & ST_NOEXEC) != 0)
      return problem(kFault, path + " is mounted noexec, so no transferred program can run", "Remount it");
    if (const auto closed = closed_folder(existing); closed && privileges().switches_users) {
      return problem(Diagnosis::Verdict::warning, fmt::format("jobs' users may not pass through {}", *closed),
                     fmt::format("Run 'chmod o+x {}'", *closed));
    }
    if (free_bytes < kScarceExecuteBytes) {
      return problem(Diagnosis::Verdict::warning,
                     fmt::format("{} has only {} free", path, format_size(free_bytes)), "Make room");
    }
  }
  return {.subject = knob,
          .finding = fmt::format("{}{}, {} free", path, existing == path ? "" : " (made at the start)",
                                 format_size(free_bytes))};
}

void examine_records(const std::string& run, const root::ServiceAccount& account, Diagnoses& out) {
  const std::string records = run + "/claims";
  struct stat info {};
  if (stat(records.c_str(), &info) != 0 || info.st_uid == account.uid) return;
  out.push_back({Diagnosis::Verdict::fault, "RUN", records + " belongs to another account than the daemon's",
                 fmt::format("Run 'chown -R {} {}'.", account.uid, records)});
}

}  // namespace

void examine_host(const config::Settings& settings, const RunningDaemon& running, Diagnoses& out) {
  const Result<root::ServiceAccount> account = root::find_service_account(settings);
  out.push_back(examine_enforcement(settings, running));
  out.push_back(examine_account(settings, account));
  // The folders of a daemon that runs may be another user's.
  if (running && !privileges().switches_users) return;
  for (const std::string& folder : node::execute_folders(settings))
    out.push_back(examine_folder("EXECUTE", folder));
  out.push_back(examine_folder("LOG", settings.daemon.log.path));
  out.push_back(examine_folder("SPOOL", settings.daemon.spool.path));
  out.push_back(examine_folder("RUN", settings.daemon.run.path));
  if (account) examine_records(settings.daemon.run.path, *account, out);
}

}  // namespace startd::cli
