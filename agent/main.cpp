#include "agent/cli/command_line.h"

int main(int argc, char** argv) { return startd::cli::run_command_line(argc, argv); }
