// What a supervisor does for a job beside its program and its worker.
#pragma once

#include <array>
#include <string>

#include "agent/root/supervisor/launcher.h"
#include "agent/root/supervisor/pool_process.h"

namespace startd::root {

// The running job of which a helper is a guest.
struct Host {
  guard::GuardedJob& job;
  const Sandbox& sandbox;
  bool has_mounts;
  CpuSet cpus;  // the guest's affinity
};

// Runs the worker once, as the job's user. With `host`, it does so inside that job, and is told what
// guard/guest.h lists. Gives its id, or 0 if that job has ended.
Result<pid_t> fork_helper(const Worker& worker, Fd socket, const PoolUser& user,
                          const std::optional<Host>& host);
// Of sessions that were killed.
void remove_ssh_folders(const Sandbox& sandbox);

// Needs a mount namespace. sshd runs every command through the account's shell. If that is one such as
// nologin, this covers /etc/passwd, in the job's mount namespace alone, with a copy that also has
// guard::kLoginAlias.
Result<> give_login_shell(const Account& account, const Sandbox& sandbox, const std::string& draft_folder);

// While it lives, these are our standard streams, for a child to inherit. An empty one stays /dev/null.
class LentStreams {
 public:
  explicit LentStreams(const std::array<Fd, 3>& streams);
  ~LentStreams();
  LentStreams(const LentStreams&) = delete;
  LentStreams& operator=(const LentStreams&) = delete;

 private:
  std::array<Fd, 3> former_;
};

}  // namespace startd::root
