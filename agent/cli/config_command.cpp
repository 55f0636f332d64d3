// `agent config`: shows knobs and where they were set, and reviews a configuration.
#include <algorithm>
#include <memory>

#include "agent/cli/command.h"
#include "agent/cli/config_host_check.h"
#include "agent/node/node.h"
#include "probes/base/log.h"
#include "slots/settings/check.h"
#include "slots/settings/knob.h"
#include "slots/settings/reference.h"
#include "slots/settings/site_maps.h"

namespace startd::cli {
namespace {

struct ConfigArguments {
  bool check = false;
  bool verbose = false;
  bool reference = false;
  std::vector<std::string> knobs;
};

// Also a default that $(NAME) does not see.
std::optional<config::Macro> macro_in_force(const config::Config& config, const std::string& name) {
  if (std::optional<config::Macro> macro = config.find(name)) return macro;
  const config::Knob* knob = config::find_knob(name);
  if (!knob || knob->initial.text.empty()) return std::nullopt;
  return config::Macro{std::string(knob->name), std::string(knob->initial.text)};
}

// In the configuration's own syntax.
void print_definition(const config::Macro& macro, const std::string& value, bool verbose) {
  if (value.find('\n') == std::string::npos) {
    fmt::print("{} ={}{}\n", macro.name, value.empty() ? "" : " ", value);
  } else {
    fmt::print("{} @=end\n{}\n@end\n", macro.name, value);
  }
  if (!verbose) return;
  fmt::print("  # from: {}\n", macro.origin.describe());
  if (macro.raw != value) fmt::print("  # written as: {}\n", join(split(macro.raw, "\n"), " "));
  if (const config::Knob* knob = config::find_knob(macro.name)) fmt::print("  # {}\n", knob->help);
}

Result<> print_knob(const config::Config& config, const std::string& name, bool with_name, bool verbose) {
  const std::optional<config::Macro> macro = macro_in_force(config, name);
  if (!macro) return fail("{} is not defined{}", name, config::spelling_hint(config, name));
  const std::string value = config.find(name) ? TRY(config.value(name)) : macro->raw;
  if (with_name || verbose) {
    print_definition(*macro, value, verbose);
  } else {
    fmt::print("{}\n", value);
  }
  return {};
}

// False if one of them has no value. Without names, whatever the administrator set.
bool print_knobs(const config::Config& config, std::vector<std::string> names, bool verbose) {
  const bool all = names.empty();
  if (all) {
    for (const auto& [name, macro] : config.macros()) {
      if (macro.origin.is_set() && config.find_defined(name) == &macro) names.push_back(name);
    }
  }
  if (all && verbose) {
    for (const std::string& file : config.files()) fmt::print("# read: {}\n", printable(file));
  }
  bool complete = true;
  for (const std::string& name : names) {
    const Result<> printed = print_knob(config, name, all, verbose);
    if (!printed) log::error("{}", printed.error().message);
    complete = complete && printed;
  }
  return complete;
}

// Nothing if a value is bad: check() has named it, and the slots cannot be worked out.
std::vector<config::Finding> slot_findings(const probes::Machine& machine, const config::Config& config) {
  const Result<config::Settings> settings = config::compile(config);
  if (!settings) return {};
  Result<slots::Inventory> inventory = node::take_inventory(machine, *settings);
  if (!inventory) return {{.message = inventory.error().message}};
  std::vector<config::Finding> findings =
      slots::check_slots(node::survey(machine, *settings, *std::move(inventory)), *settings);
  if (machine.described) return findings;
  for (config::Finding& finding : check_host_has(*settings)) findings.push_back(std::move(finding));
  return findings;
}

// False if there is an error.
bool print_findings(const probes::Machine& machine, const config::Config& config) {
  using Severity = config::Finding::Severity;
  std::vector<config::Finding> findings = config::check(config);
  for (config::Finding& finding : slot_findings(machine, config)) findings.push_back(std::move(finding));
  for (config::Finding& finding : config::read_site_maps(config).findings)
    findings.push_back(std::move(finding));
  config::sort_findings(config, findings);
  for (const config::Finding& finding : findings) {
    const bool unsafe = finding.kind == config::Finding::Kind::unsafe;
    fmt::print("{}{}\n", finding.describe(), unsafe ? "; 'agent serve' will not start" : "");
  }
  const auto count = [&](Severity severity) {
    return std::count_if(findings.begin(), findings.end(),
                         [&](const auto& f) { return f.severity == severity; });
  };
  std::vector<std::string> totals;
  for (const auto& [severity, noun] :
       {std::pair(Severity::error, "error"), {Severity::warning, "warning"}, {Severity::note, "note"}}) {
    if (count(severity) > 0) totals.push_back(count_of(count(severity), noun));
  }
  fmt::print("Read {}: {}.\n", count_of(std::ssize(config.files()), "file"),
             totals.empty() ? "nothing to report" : join(totals, ", "));
  return count(Severity::error) == 0;
}

Result<int> run_config(const ConfigArguments& arguments, const node::NodeSource& source) {
  if (arguments.reference) {
    fmt::print("{}", config::knob_reference());
    return kExitSuccess;
  }
  const probes::Machine machine = TRY(node::probe(source));
  const config::Config config = TRY(node::load_config(source, machine));
  if (!arguments.check) node::log_warnings(config.warnings());
  const bool wants_values = !arguments.check || !arguments.knobs.empty();
  const bool values_are_good = !wants_values || print_knobs(config, arguments.knobs, arguments.verbose);
  const bool review_is_good = !arguments.check || print_findings(machine, config);
  return values_are_good && review_is_good ? kExitSuccess : kExitFailure;
}

}  // namespace

Command config_command() {
  const auto arguments = std::make_shared<ConfigArguments>();
  return {.name = "config",
          .summary = "Show knobs and where they were set, or check the configuration",
          .examples =
              "  agent config --check --config /etc/condor/condor_config\n"
              "  agent config --verbose NUM_CPUS START\n"
              "  agent config --check --topology 'pack:2 core:32 pu:2'",
          .arguments = {{"--check", &arguments->check, "Report what is wrong, misspelt or not honoured"},
                        {"--verbose", &arguments->verbose, "Say where each value was set"},
                        {"--reference", &arguments->reference, "Describe every knob, in Markdown"},
                        {"KNOB", &arguments->knobs, "The knobs to show; without any, all that are set"}},
          .accepts_other_machine = true,
          .run = [arguments](const node::NodeSource& source) { return run_config(*arguments, source); }};
}

}  // namespace startd::cli
