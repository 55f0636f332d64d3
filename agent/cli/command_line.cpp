#include "agent/cli/command_line.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cstdio>

#include "agent/cli/as_master.h"
#include "agent/cli/commands.h"
#include "agent/job/features/list.h"
#include "probes/base/log.h"
#include "probes/base/text.h"
#include "probes/base/version.h"
#include "probes/gpu/driver_process.h"

namespace startd::cli {
namespace {

CLI::Option* add_argument(CLI::App& app, const Argument& argument) {
  if (bool* const* flag = std::get_if<bool*>(&argument.target)) {
    return app.add_flag_callback(
        argument.name, [target = *flag] { *target = true; }, argument.help);
  }
  CLI::Option* option = app.add_option(
      argument.name,
      [target = argument.target](const CLI::results_t& values) {
        if (auto* const* list = std::get_if<std::vector<std::string>*>(&target)) {
          (*list)->insert((*list)->end(), values.begin(), values.end());
        } else {
          *std::get<std::optional<std::string>*>(target) = values.back();
        }
        return true;
      },
      argument.help);
  if (std::holds_alternative<std::vector<std::string>*>(argument.target)) option->take_all();
  return option->type_name(argument.value_name)->required(argument.required);
}

std::vector<Argument> other_machine_arguments(node::NodeSource& source) {
  return {
      {"--topology", &source.topology, "Another machine: an hwloc XML file or synthetic description",
       "TOPOLOGY"},
      {"--cpuid", &source.cpuid, "Another machine's processor: a libcpuid raw dump", "FILE"},
      {"--cpuinfo", &source.cpuinfo, "Another machine's processor: a copy of its /proc/cpuinfo", "FILE"},
  };
}

// The list that takes a command's words, if it has one. CLI11 would read "[a, b]" there as two words and
// "-x" as an option, so these words are picked out before it sees them.
const Argument* word_list(const Command& command) {
  const auto found = std::ranges::find_if(command.arguments, [](const Argument& argument) {
    return !argument.name.starts_with('-') &&
           std::holds_alternative<std::vector<std::string>*>(argument.target);
  });
  return found == command.arguments.end() ? nullptr : &*found;
}

void describe(CLI::App& app, const Command& command, node::NodeSource& source) {
  for (const Argument& argument : command.arguments) {
    CLI::Option* option = add_argument(app, argument);
    if (&argument == word_list(command)) option->required(false)->expected(0, -1);
  }
  if (command.reads_configuration) {
    add_argument(app, {"--config", &source.config_file, "The root configuration file", "FILE"});
    add_argument(app, {"-D", &source.overrides, "Set a knob, over the files; may be repeated", "KNOB=VALUE"});
  }
  if (command.accepts_other_machine) {
    for (const Argument& argument : other_machine_arguments(source)) add_argument(app, argument);
  }
  app.footer("Examples:\n" + command.examples);
}

bool takes_value(const CLI::App& app, const std::string& word) {
  const CLI::Option* option = word.starts_with('-') ? app.get_option_no_throw(word) : nullptr;
  return option != nullptr && option->get_items_expected_min() > 0;
}

bool is_option(const std::string& word, const Command& command) {
  if (command.wraps_program) return word.starts_with('-') && word.size() > 1;
  return word == "-h" || word.starts_with("-D") ||
         (word.starts_with("--") && word.size() > 2 && is_letter(word[2]));
}

struct Invocation {
  std::optional<Command> command;
  std::vector<std::string> for_parser;
};

Result<Command> command_named(const std::string& name) {
  for (Command& command : all_commands()) {
    if (command.name == name) return std::move(command);
  }
  return fail("there is no command '{}'; see 'agent --help'", name);
}

// Finds the subcommand among the words, tells the parser of it and hands it its word list. Telling the parser
// of all of them would take a tenth of a short command's time.
Result<Invocation> find_command(CLI::App& app, node::NodeSource& source,
                                const std::vector<std::string>& words) {
  Invocation invocation;
  const CLI::App* scope = &app;
  const Argument* list = nullptr;
  bool options_ended = false;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (list != nullptr && !options_ended && word == "--") {
      options_ended = true;
      continue;
    }
    if (list != nullptr && (options_ended || !is_option(word, *invocation.command))) {
      std::get<std::vector<std::string>*>(list->target)->push_back(word);
      options_ended = options_ended || invocation.command->wraps_program;
      continue;
    }
    invocation.for_parser.push_back(word);
    if (takes_value(*scope, word) && i + 1 < words.size()) {
      invocation.for_parser.push_back(words[++i]);
    } else if (!invocation.command && !word.starts_with('-')) {
      const Command& command = invocation.command.emplace(TRY(command_named(word)));
      CLI::App* subcommand = app.add_subcommand(word, command.summary)->excludes(app.get_option("--dump-ad"));
      describe(*subcommand, command, source);
      scope = subcommand;
      list = word_list(command);
    }
  }
  return invocation;
}

// For the program's own help.
void list_commands(CLI::App& app) {
  for (const Command& command : all_commands()) app.add_subcommand(command.name, command.summary);
}

Result<> check_usage(const Command& command, const node::NodeSource& source) {
  const Argument* list = word_list(command);
  if (list != nullptr && list->required && std::get<std::vector<std::string>*>(list->target)->empty()) {
    return fail("{} is missing; see 'agent {} --help'", list->name, command.name);
  }
  if (source.describes_other_machine() && !command.accepts_other_machine) {
    return fail("'agent {}' works on this machine only, so it takes no --topology, --cpuid or --cpuinfo",
                command.name);
  }
  if (!command.reads_configuration && (source.config_file || !source.overrides.empty()))
    return fail("'agent {}' reads no configuration, so it takes no --config or -D", command.name);
  for (const std::string& setting : source.overrides) {
    if (setting.find('=') == std::string::npos || setting.starts_with('=')) {
      return fail("-D takes KNOB=VALUE, not '{}'", setting);
    }
  }
  return {};
}

int execute(const Command& command, const node::NodeSource& source) {
  if (const Result<> usage = check_usage(command, source); !usage) return usage_error(usage.error());
  Result<int> status = command.run(source);
  if (status && (std::fflush(stdout) != 0 || std::ferror(stdout) != 0))
    status = fail_errno("cannot write the output");
  if (status) return *status;
  for (const std::string_view line : split_lines(status.error().message)) log::error("{}", line);
  return command.failure_status;
}

int parse_and_execute(const std::vector<std::string>& words) {
  node::NodeSource source;
  const Command dump_ad = dump_ad_command();

  CLI::App app("An execute node for HTCondor pools that knows its hardware.", "agent");
  app.set_version_flag("--version", fmt::format("startd-agent {}", version()));
  app.require_subcommand(0, 1);
  CLI::Option* dump_flag = app.add_flag("--dump-ad", dump_ad.summary);
  describe(app, dump_ad, source);
  for (const Argument& argument : dump_ad.arguments) app.get_option(argument.name)->needs(dump_flag);

  Result<Invocation> invocation = find_command(app, source, words);
  if (!invocation) return usage_error(invocation.error());
  const std::optional<Command>& command = invocation->command;
  try {
    std::ranges::reverse(invocation->for_parser);  // as CLI11 wants them
    app.parse(invocation->for_parser);
  } catch (const CLI::Success& request) {
    if (!command) list_commands(app);
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return usage_error(fail("{}; see 'agent {}--help'", error.what(), command ? command->name + " " : ""));
  }
  if (command) return execute(*command, source);
  if (dump_flag->count() > 0) return execute(dump_ad, source);
  list_commands(app);
  std::fputs(app.help().c_str(), stderr);
  return kExitUsage;
}

}  // namespace

int run_command_line(int argc, char** argv) {
  try {
    if (argc == 2 && argv[1] == probes::kDriverProcessFlag) return probes::serve_as_driver_process();
    job::declare_feature_knobs();
    Result<std::vector<std::string>> words = std::vector<std::string>(argv + std::min(argc, 1), argv + argc);
    if (argc > 0 && fmt::format("/{}", argv[0]).ends_with("/condor_master")) words = start_as_master(*words);
    return words ? parse_and_execute(*words) : usage_error(words.error());
  } catch (const std::exception& error) {  // out of memory, or fmt failing to write
    log::error("{}", error.what());
    return kExitFailure;
  }
}

}  // namespace startd::cli
