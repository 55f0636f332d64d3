// How a command describes itself. Only command_line.cpp sees CLI11, whose header is slow to compile.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "agent/node/node_source.h"
#include "probes/base/result.h"

namespace startd::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

struct Argument {
  std::string name;  // "--json" for an option, "FILE" for a positional argument
  std::variant<bool*, std::optional<std::string>*, std::vector<std::string>*> target;
  std::string help;
  std::string value_name;  // what an option takes, such as "SIZE"
  bool required = false;
};

struct Command {
  std::string name;
  std::string summary;
  std::string examples;
  // Their targets live in state that `run` owns.
  std::vector<Argument> arguments;
  // Takes --topology, --cpuid and --cpuinfo.
  bool accepts_other_machine = false;
  // Takes --config and -D.
  bool reads_configuration = true;
  // The first positional argument ends the options; what follows it is passed on untouched.
  bool wraps_program = false;
  // The exit status for an error that `run` returns.
  int failure_status = kExitFailure;
  // Returns the exit status. An error is printed for it.
  std::function<Result<int>(const node::NodeSource&)> run;
};

// Prints a message about a wrong flag or value, and returns kExitUsage.
int usage_error(const Error& error);

// `agent --dump-ad`: the arguments of this one belong to the program itself.
Command dump_ad_command();

Command config_command();
Command cron_command();
Command doctor_command();
Command drain_command();
Command eval_command();
Command history_command();
Command match_command();
Command metrics_command();
Command plan_command();
Command reconfig_command();
Command resume_command();
Command run_command();
Command serve_command();
Command status_command();
Command stop_command();
Command topology_command();
Command vacate_command();
Command why_command();

}  // namespace startd::cli
