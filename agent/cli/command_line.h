#pragma once

namespace startd::cli {

// Parses the command line, runs the command and returns the exit status.
int run_command_line(int argc, char** argv);

}  // namespace startd::cli
