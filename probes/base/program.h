// Runs a helper program, such as a plugin, to its end. There is no shell.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/arguments.h"
#include "probes/base/result.h"

namespace startd {

struct Program {
  enum class Errors { with_output, dropped, inherited };

  std::vector<std::string> arguments;  // the first is the program
  bool search_path = false;            // for a name without a slash, in our own PATH
  Environment environment;
  std::string working_folder;  // empty for ours
  std::chrono::milliseconds time_limit{};
  std::string input;
  Errors errors = Errors::with_output;
  std::size_t output_limit = std::size_t{64} << 10;
  bool stop_past_output_limit = false;  // otherwise the rest is dropped
  int cancel_fd = -1;  // ends the program once it is readable or closed; SIGIO waits for that
  std::function<void(std::string_view)> on_output;  // gets all so far, whenever that grows during the run
};

struct ProgramEnd {
  bool succeeded() const { return wait_status == 0 && !timed_out; }
  // "exited with status 1"
  std::string describe() const;

  int wait_status = 0;
  bool timed_out = false;
  bool passed_output_limit = false;
  std::string output;
};

// Only starts it, in a process group of its own, with these descriptors as its standard input, output and, if
// given, error.
Result<pid_t> spawn_program(const Program& program, int input, int output, int errors = -1);

// Fails if the program could not be started. Whatever is left of its process group is killed.
Result<ProgramEnd> run_program(const Program& program);

}  // namespace startd
