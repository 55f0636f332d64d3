// The folder in a sandbox through which a job enters its container: it has the container's first process
// (init/main.cpp), and the socket to which that connects. The job's user can read it, and not write.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/guard/guarded_job.h"
#include "agent/root/container/init_protocol.h"
#include "agent/root/supervisor/sandbox.h"

namespace startd::root {

using guard::kDoorFolder;
inline constexpr const char* kInitName = "init";
// Its bytes. Empty on a processor that it is not made for.
std::string_view init_program();

class Door {
 public:
  // In place of anything of that name.
  static Result<Door> make(const Sandbox& sandbox, const Account& account);

  int folder() const { return folder_.get(); }
  const std::string& path() const { return path_; }
  // A new folder inside, for the job's user to write to.
  Result<Fd> make_users_folder(const std::string& name) const;

  // The process that is to become the job. Nothing if the child `runtime` ends first; it is not reaped.
  std::optional<pid_t> await_job(pid_t runtime);

  struct Admission {
    std::vector<std::string> arguments;
    guard::Environment environment;
    std::vector<int> streams;  // the last few: the others stay the runtime's
    bool filters_affinity = false;
  };
  // Lets that process go on. Gives the listener of its affinity filter, or why there is none.
  Result<Fd> admit(const guard::JobSpec& spec, const Admission& admission);
  // After admit(). Nothing if the job has started.
  std::optional<guard::StartFailure> await_exec(const guard::JobSpec& spec, const std::string& program);
  // Has the running container start an usher (init/visits.h), which then waits for admit() as the job did.
  Result<pid_t> call_usher();
  // Ends that process, unless it has been admitted.
  void dismiss() { job_.reset(); }
  // Readable once await_end() would not wait.
  int end_fd() const { return init_.get(); }
  // Nothing if the container has gone without a word.
  std::optional<init::End> await_end();

 private:
  Door(Fd folder, std::string path, Account account)
      : folder_(std::move(folder)), path_(std::move(path)), account_(std::move(account)) {}
  Fd accept_from_user(pid_t runtime, pid_t& peer) const;

  Fd folder_;
  std::string path_;
  Account account_;
  Fd listener_;
  Fd init_;
  Fd job_;  // or an usher
};

// Follows no link. `path` is relative, whatever it begins with.
Result<Fd> open_folder_below(int folder, const std::string& path);
// Without reaping it.
bool has_exited(pid_t child);

}  // namespace startd::root
