#include "agent/root/supervisor/helper_process.h"

#include <pwd.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "agent/guard/guest.h"
#include "agent/guard/process.h"
#include "agent/guard/tree_walk.h"
#include "agent/root/container/lodge.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::root {
namespace {

Result<> join_job(const guard::GuardedJob& job, PoolUser& user, const CpuSet& cpus) {
  TRY(guard::set_affinity(0, cpus));
  if (job.is_contained() || !std::exchange(user.own_ipc, false)) return {};
  const Fd ipc = TRY(open_at(AT_FDCWD, fmt::format("/proc/{}/ns/ipc", job.main_pid()), O_RDONLY));
  if (setns(ipc.get(), CLONE_NEWIPC) != 0) return fail_errno("cannot join the job's IPC namespace");
  return {};
}

Result<> become_guest(const Host& host, PoolUser user, Fd usher) {
  TRY(join_job(host.job, user, host.cpus));
  if (!usher) return leave_supervisor(user, kJobOomScore);
  guard::Lodge& lodge = guard::lodge_of_this_guest().emplace(
      TRY(enter_lodge(host.sandbox, user.account, host.has_mounts, host.job.main_pid())));
  lodge.usher = std::move(usher);
  TRY(leave_supervisor(user, kJobOomScore));
  return furnish_lodge(lodge);
}

}  // namespace

Result<pid_t> fork_helper(const Worker& worker, Fd socket, const PoolUser& user,
                          const std::optional<Host>& host) {
  if (host && host->job.main_pid() == 0) return 0;
  const auto refuse = [&](const Error& why) {
    (void)Channel(std::move(socket)).send(Fields().add("error", why.message));
    return why;
  };
  Result<Fd> usher = host && host->job.is_contained() ? host->job.call_usher() : Fd();
  if (!usher) return refuse(usher.error());
  if (const pid_t pid = TRY(host ? host->job.fork_guest() : guard::fork_into(0)); pid != 0) return pid;
  guard::leave_descriptors_behind({socket.get(), usher->get()});
  guard::set_process_title("startd-helper", "");
  // With a lower score, a hook that eats memory would have every job killed before it.
  const Result<> ready =
      host ? become_guest(*host, user, *std::move(usher)) : leave_supervisor(user, kJobOomScore);
  if (ready) _exit(worker(std::move(socket)));
  (void)refuse(ready.error());
  _exit(EXIT_FAILURE);
}

void remove_ssh_folders(const Sandbox& sandbox) {
  (void)guard::remove_tree(sandbox.parent.get(), lodges_name(sandbox.name));
  for (int number = 1; number <= guard::kMostSshSessions; ++number)
    (void)guard::remove_tree(sandbox.folder.get(), fmt::format("{}{}", guard::kSshFolderPrefix, number));
}

Result<> give_login_shell(const Account& account, const Sandbox& sandbox, const std::string& draft_folder) {
  const std::string alias(guard::kLoginAlias);
  if (getpwnam(alias.c_str()) != nullptr) return {};
  const passwd* entry = getpwnam(account.name.c_str());
  const std::string shell = entry != nullptr ? entry->pw_shell : "";
  if (!guard::refuses_logins(shell) && access(shell.c_str(), X_OK) == 0) return {};

  const std::string path = sandbox.path();
  const bool has_home =
      access(account.home.c_str(), F_OK) == 0 || path.find_first_of(":\n") != std::string::npos;
  const std::string text = fmt::format("{}\n{}:*:{}:{}::{}:/bin/sh\n", trim(TRY(read_file("/etc/passwd"))),
                                       alias, account.uid, account.gid, has_home ? account.home : path);
  std::string draft = draft_folder + "/.passwd-XXXXXX";
  const Fd file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return fail_errno("cannot create {}", draft);
  Result<> done = write_all(file.get(), text);
  if (done &&
      (fchmod(file.get(), 0444) != 0 || mount(draft.c_str(), "/etc/passwd", nullptr, MS_BIND, nullptr) != 0))
    done = fail_errno("cannot give the account {} a login shell", account.name);
  unlink(draft.c_str());
  return done;
}

LentStreams::LentStreams(const std::array<Fd, 3>& streams) {
  for (int number = 0; number <= STDERR_FILENO; ++number) {
    if (!streams[number]) continue;
    former_[number] = Fd::copy_of(number);
    dup2(streams[number].get(), number);
  }
}

LentStreams::~LentStreams() {
  for (int number = 0; number <= STDERR_FILENO; ++number) {
    if (former_[number]) dup2(former_[number].get(), number);
  }
}

}  // namespace startd::root
