// What a supervisor does for a job beside its program and its worker.
#pragma once

#include <array>
#include <string>

#include "agent/root/supervisor/launcher.h"
#include "agent/root/supervisor/pool_process.h"

namespace startd::root {

// Runs the worker once, as the job's user. With `host`, it does so inside that running job, and finds the id
// of the job's main process in _CONDOR_JOB_PIDS. It gets the affinity `cpus` then.
Result<> fork_helper(const Worker& worker, Fd socket, const PoolUser& user, const guard::GuardedJob* host,
                     const CpuSet& cpus);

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
