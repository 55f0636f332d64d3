// From a job's ad to the process that HTCondor's starter would create. Pure.
#pragma once

#include <csignal>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "agent/job/hold.h"
#include "agent/job/job_ad.h"
#include "probes/base/arguments.h"
#include "slots/classad/ad.h"

namespace startd::job {

// The environment is built in this order, and later values win: `site_environment`, the job's own,
// `default_environment` where a variable is still unset or empty, HTCondor's variables, `forced_environment`.
struct CommandOptions {
  std::string wrapper;              // USER_JOB_WRAPPER
  Environment site_environment;     // STARTER_JOB_ENVIRONMENT, over anything that jobs inherit
  Environment default_environment;  // thread counts such as OMP_NUM_THREADS
  Environment forced_environment;   // GPUs, AGENT_CPUS, HOME
};

struct KillSignals {
  int vacate = SIGTERM;  // KillSig
  int remove = SIGTERM;  // RemoveKillSig
  int hold = SIGTERM;    // HoldKillSig
};

struct JobCommand {
  std::string executable;              // for execve(); never searched for
  std::vector<std::string> arguments;  // with argv[0]
  Environment environment;
  std::string working_folder;
  // Absolute paths or /dev/null, to be opened as the job's user in this order. The last two may be the same
  // file: open both with O_WRONLY | O_CREAT | O_APPEND and mode 0666, and O_TRUNC unless `append_output`.
  std::string input;
  std::string output;
  std::string error;
  bool append_output = false;
  KillSignals signals;
  std::int64_t core_size = 0;  // RLIMIT_CORE in bytes; negative for no limit
};

// `slot` is the ad of the slot that the job runs in. Its Name gives _CONDOR_SLOT, and each Assigned<tag> of
// its MachineResources gives _CONDOR_Assigned<tag>.
std::variant<JobCommand, Hold> make_job_command(const classad::Ad& job, const classad::Ad& slot,
                                                const JobSite& site, const CommandOptions& options);

KillSignals kill_signals(const classad::Ad& job);

enum class StartStep { input, output, error, working_folder, exec };

// The hold for a command that could not be started; `error_number` is the step's errno.
Hold start_failure(const JobCommand& command, StartStep step, int error_number);

}  // namespace startd::job
