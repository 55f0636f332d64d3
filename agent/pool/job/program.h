// Runs a helper program, such as a plugin, to its end. There is no shell, and nothing is searched for.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

#include "probes/base/arguments.h"
#include "probes/base/result.h"

namespace startd::job {

inline constexpr std::size_t kMaxProgramOutput = std::size_t{64} << 10;

struct Program {
  std::vector<std::string> arguments;  // the first is the path
  Environment environment;
  std::chrono::milliseconds time_limit{};
  std::string input;
  bool capture_errors = true;  // otherwise standard error is dropped
  int cancel_fd = -1;          // ends the program once it is readable or closed; SIGIO waits for that
};

struct ProgramEnd {
  bool succeeded() const { return wait_status == 0 && !timed_out; }
  // "exited with status 1"
  std::string describe() const;

  int wait_status = 0;
  bool timed_out = false;
  std::string output;  // its first kMaxProgramOutput bytes
};

// Fails if the program could not be started. Whatever is left of its process group is killed.
Result<ProgramEnd> run_program(const Program& program);

}  // namespace startd::job
