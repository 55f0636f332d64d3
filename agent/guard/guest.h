// What a supervisor tells a process that it starts inside a running job.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "probes/base/fd.h"

namespace startd::guard {

// In its environment: the id of the job's main process.
inline constexpr const char* kJobPidVariable = "_CONDOR_JOB_PIDS";
// Where the job's account cannot log in, a second name for it that can.
inline constexpr std::string_view kLoginAlias = "startd-job";

// Each ssh session has a folder in the sandbox, named by this and a number. condor_submit -i relies on the
// first.
inline constexpr std::string_view kSshFolderPrefix = ".condor_ssh_to_job_";
inline constexpr int kMostSshSessions = 64;

// The guest of a job in a container stays outside that. It has this to run programs inside.
struct Lodge {
  static constexpr const char* kVisitor = "visitor";  // the program of root/container/init/visits.h
  static constexpr const char* kSocket = "socket";    // to which that connects

  std::string folder;  // which the container does not have
  Fd usher;            // to be sent the listener, and then kept open
  bool has_jobs_network = false;
};

inline std::optional<Lodge>& lodge_of_this_guest() {
  static std::optional<Lodge> lodge;
  return lodge;
}

inline bool refuses_logins(std::string_view shell) {
  return shell.ends_with("/nologin") || shell.ends_with("/false");
}

}  // namespace startd::guard
