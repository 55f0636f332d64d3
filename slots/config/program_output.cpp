#include "slots/config/program_output.h"

#include "probes/base/program.h"
#include "slots/config/limits.h"

namespace startd::config {

Result<std::string> program_output(const std::vector<std::string>& arguments,
                                   const Environment& environment) {
  if (arguments.empty()) return fail("the command is empty");
  ProgramEnd end = TRY(run_program({.arguments = arguments,
                                    .search_path = true,
                                    .environment = environment,
                                    .time_limit = std::chrono::seconds(kCommandTimeoutSeconds),
                                    .errors = Program::Errors::inherited,
                                    .output_limit = kMaxSourceBytes,
                                    .stop_past_output_limit = true}));
  if (end.passed_output_limit) {
    return fail("the command {} printed more than {}", arguments.front(), format_size(kMaxSourceBytes));
  }
  if (!end.succeeded()) return fail("the command {} {}", arguments.front(), end.describe());
  return std::move(end.output);
}

}  // namespace startd::config
