#include "agent/node/node.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <set>

#include "probes/base/arguments.h"
#include "probes/base/log.h"
#include "probes/base/user_name.h"
#include "probes/gpu/survey.h"
#include "probes/host/privileges.h"
#include "probes/probe.h"
#include "slots/classad/ad_text.h"
#include "slots/config/load.h"
#include "slots/config/program_output.h"
#include "slots/settings/check.h"
#include "slots/settings/gpu_options.h"
#include "slots/sizing/gpus.h"
#include "slots/sizing/inventory.h"

namespace startd::node {
namespace {

probes::MachineSource machine_source(const NodeSource& source) {
  return {.topology = source.topology, .cpuid = source.cpuid, .cpuinfo = source.cpuinfo};
}

void add_account_facts(config::HostFacts& facts) {
  facts.is_root = privileges().switches_users;
  facts.uid = getuid();
  facts.gid = getgid();
  facts.pid = getpid();
  facts.parent_pid = getppid();
  facts.user = [uid = privileges().uid] { return user_name(uid).value_or(""); };
  facts.condor_home = [] {
    const passwd* condor = getpwnam("condor");
    return condor != nullptr ? condor->pw_dir : "";
  };
}

config::HardwareFacts hardware_of(const probes::Machine& machine) {
  config::HardwareFacts facts{.threads = machine.topology.cpus.size(),
                              .cores = std::ssize(machine.topology.cores),
                              .memory_mib = machine.memory_bytes / kMiB};
  if (machine.cpu_quota)
    facts.cpu_limit = std::max<std::int64_t>(1, std::llround(std::floor(*machine.cpu_quota)));
  return facts;
}

config::HostFacts facts_of(const probes::Machine& machine) {
  config::HostFacts facts{.hardware = hardware_of(machine),
                          .is_described = machine.described,
                          .arch = machine.arch,
                          .opsys_name = machine.os.name,
                          .opsys_short_name = machine.os.short_name,
                          .opsys_long_name = machine.os.long_name,
                          .opsys_and_version = machine.os.and_version,
                          .opsys_major_version = machine.os.major_version,
                          .opsys_version = machine.os.version,
                          .uname_arch = machine.utsname.machine,
                          .kernel_release = machine.utsname.release,
                          .kernel_version = machine.utsname.version,
                          .full_hostname = machine.host.full_name,
                          .ipv4_address = machine.host.ipv4_address,
                          .ipv6_address = machine.host.ipv6_address};
  add_account_facts(facts);
  return facts;
}

Result<config::Config> load_with_facts(const NodeSource& source, const config::HostFacts& facts) {
  return config::load(
      facts,
      {.root_file = source.config_file, .environment = current_environment(), .overrides = source.overrides});
}

Result<Configured> configure(probes::Machine machine, config::Config config) {
  std::vector<config::Finding> warnings;
  Result<config::Settings> settings = config::compile_with_warnings(std::move(config), warnings);
  log_warnings(warnings);
  return Configured{std::move(machine), TRY(std::move(settings))};
}

std::vector<probes::Gpu> find_gpus(const probes::Machine& machine, const config::Settings& settings,
                                   probes::SurveyDepth depth) {
  if (machine.described) return machine.gpus;
  Result<probes::GpuSurvey> survey = probes::survey_gpus(
      machine.topology.cpus, std::chrono::seconds(settings.hardware.gpu_driver_timeout), depth);
  if (const std::string problem = survey ? survey->problem : survey.error().message; !problem.empty())
    log::warning("looking for GPUs: {}", problem);
  return survey ? std::move(survey->gpus) : std::vector<probes::Gpu>();
}

// Nothing if it is missing or finds no GPU, as it does when one of several is broken.
std::optional<classad::Ad> ask_discovery_program(const config::MachineResource& resource) {
  if (resource.discovery_program.empty() || access(resource.discovery_program.c_str(), X_OK) != 0)
    return std::nullopt;
  std::vector<std::string> words = resource.discovery_options;
  words.insert(words.begin(), resource.discovery_program);
  const Result<std::string> output = config::program_output(words, current_environment());
  Result<classad::Ad> ad = output ? in_context("its output", classad::parse_ad(*output)) : output.error();
  if (!ad)
    log::warning("{}: {}; the built-in search stands in", resource.discovery_program, ad.error().message);
  if (!ad ||
      (ad->string("DetectedGPUs").value_or("").empty() && ad->integer("DetectedGPUs").value_or(0) == 0))
    return std::nullopt;
  return *std::move(ad);
}

// A script that cannot be started is a fault of the configuration. One that runs and fails may only have met
// a broken device, which should not keep the rest of the machine from working.
Result<classad::Ad> ask_inventory_script(const config::MachineResource& resource) {
  const Result<std::string> output =
      config::program_output(TRY(split_arguments(resource.inventory_command)), current_environment());
  if (!output && output.error().code != 0) return output.error();
  Result<classad::Ad> ad = output ? in_context("its output", classad::parse_ad(*output)) : output.error();
  if (ad && !ad->contains("Detected" + resource.name))
    ad = fail("its output has no Detected{}", resource.name);
  if (!ad) {
    log::warning("{}: MACHINE_RESOURCE_INVENTORY_{}: {}; offering none", resource.origin.describe(),
                 resource.name, ad.error().message);
  }
  return std::move(ad).value_or({});
}

Result<> add_configured(slots::Inventory& inventory, const config::MachineResource& resource) {
  if (resource.inventory_command.empty()) return slots::add_listed_resource(inventory, resource);
  return slots::add_scripted_resource(inventory, resource, TRY(ask_inventory_script(resource)));
}

Result<> add_gpus(slots::Inventory& inventory, const config::MachineResource& resource,
                  const probes::Machine& machine, const config::Settings& settings, Gpus gpus) {
  inventory.gpus = find_gpus(machine, settings,
                             gpus == Gpus::tried ? probes::SurveyDepth::tried : probes::SurveyDepth::listed);
  // The program starts CUDA too, but it may count GPUs that we do not, on which slots depend.
  const bool knows_enough = gpus == Gpus::only_listed &&
                            std::ranges::any_of(inventory.gpus, &probes::Gpu::is_ours) &&
                            config::GpuOptions::parse(resource.discovery_options).unknown.empty();
  if (!settings.hardware.detect_gpus) {
    TRY(add_configured(inventory, resource));
  } else if (std::optional<classad::Ad> listed =
                 machine.described || knows_enough ? std::nullopt : ask_discovery_program(resource)) {
    TRY(slots::add_scripted_resource(inventory, resource, *std::move(listed)));
  } else {
    return slots::add_detected_gpus(inventory, resource);
  }
  slots::recognise_gpus(inventory);
  return {};
}

}  // namespace

Result<Node> load_node(const NodeSource& source) { return load_slots(TRY(load_settings(source))); }

Result<Configured> load_settings(const NodeSource& source) {
  probes::Machine machine = TRY(probe(source));
  config::Config config = TRY(load_config(source, machine));
  return configure(std::move(machine), std::move(config));
}

Result<Unprobed> load_unprobed(const NodeSource& source) {
  const probes::Machine system = probes::probe_system();
  const auto probed = std::make_shared<std::optional<Result<probes::Machine>>>();
  const auto machine = [system, probed]() -> const Result<probes::Machine>& {
    return *probed ? **probed : probed->emplace(probes::probe_hardware(system));
  };
  config::HostFacts facts = facts_of(system);
  facts.hardware = [machine] { return machine() ? hardware_of(*machine()) : config::HardwareFacts(); };
  Result<config::Config> config = load_with_facts(source, facts);
  if (*probed && !**probed) return (*probed)->error();
  return Unprobed{TRY(std::move(config)), machine};
}

Result<Configured> compile_settings(Unprobed unprobed) {
  return configure(TRY(unprobed.machine()), std::move(unprobed.config));
}

Result<Node> load_slots(Configured configured, Gpus gpus) {
  slots::Inventory inventory = TRY(take_inventory(configured.machine, configured.settings, gpus));
  Node node =
      TRY(make_node(std::move(configured.machine), std::move(configured.settings), std::move(inventory)));
  std::vector<config::Finding> warnings = node.layout->findings;
  std::erase_if(warnings,
                [](const auto& finding) { return finding.severity == config::Finding::Severity::note; });
  log_warnings(warnings);
  return node;
}

Result<probes::Machine> probe(const NodeSource& source) {
  return probes::probe_machine(machine_source(source));
}

Result<config::Config> load_config(const NodeSource& source, const probes::Machine& machine) {
  return load_with_facts(source, facts_of(machine));
}

void log_warnings(const std::vector<config::Finding>& findings) {
  for (const config::Finding& finding : findings) {
    if (finding.severity == config::Finding::Severity::note) {
      log::info("note: {}", finding.placed_message());
    } else {
      log::warning("{}", finding.placed_message());
    }
  }
}

Result<slots::Inventory> take_inventory(const probes::Machine& machine, const config::Settings& settings,
                                        Gpus gpus) {
  slots::Inventory inventory;
  for (const config::MachineResource& resource : settings.sizing.resources) {
    TRY(in_context(fmt::format("{}: the resource {}", resource.origin.describe(), resource.name),
                   resource.name == slots::kGpus ? add_gpus(inventory, resource, machine, settings, gpus)
                                                 : add_configured(inventory, resource)));
    for (const std::string& fault : inventory.find(resource.name)->faults())
      log::warning("not offering {}", fault);
  }
  // GPUs that are not on offer are hidden all the same.
  if (inventory.find(slots::kGpus) == nullptr && !machine.described)
    inventory.gpus = find_gpus(machine, settings, probes::SurveyDepth::cards);
  return inventory;
}

std::vector<std::string> execute_folders(const config::Settings& settings) {
  std::set<std::string> folders = {settings.any_slot.execute};
  for (const auto& [name, macro] : settings.config->macros()) {
    if (!ends_with_nocase(name, "_EXECUTE")) continue;
    const std::string knob = name.substr(name.rfind('.') + 1);
    if (!starts_with_nocase(knob, "SLOT") && !starts_with_nocase(knob, "VM")) continue;
    const std::string folder(trim(settings.config->value(knob).value_or("")));
    if (!folder.empty()) folders.insert(folder);
  }
  return {folders.begin(), folders.end()};
}

std::vector<std::string> scratch_mounts(const config::Settings& settings) {
  std::vector<std::string> folders;
  for (const auto& [type_id, own] : settings.of_starters)
    std::ranges::move(scratch_mounts(*own), std::back_inserter(folders));
  if (!settings.jobs.mount_under_scratch) return folders;
  const std::vector<std::string> words = split(settings.jobs.mount_under_scratch->to_string(), "\", \t");
  std::ranges::copy_if(words, std::back_inserter(folders),
                       [](const std::string& word) { return word.starts_with('/'); });
  return folders;
}

slots::Volumes measure_volumes(const config::Settings& settings) {
  slots::Volumes volumes;
  for (const std::string& folder : execute_folders(settings)) {
    const probes::DiskSpace space = probes::read_disk_space(folder).value_or({});
    volumes[folder] = {std::to_string(space.device), space.free_bytes / kKiB};
  }
  return volumes;
}

slots::Hardware survey(const probes::Machine& machine, const config::Settings& settings,
                       slots::Inventory inventory, std::optional<slots::Volumes> volumes) {
  return {.topology = machine.topology,
          .memory_mib = machine.memory_bytes / kMiB,
          .swap_kib = (machine.memory_bytes + machine.swap_bytes) / kKiB,
          .volumes = volumes ? *std::move(volumes) : measure_volumes(settings),
          .inventory = std::move(inventory)};
}

Result<Node> make_node(probes::Machine machine, config::Settings settings, slots::Inventory inventory,
                       std::optional<slots::Volumes> volumes) {
  auto layout = std::make_shared<const slots::Layout>(
      TRY(slots::size_slots(survey(machine, settings, std::move(inventory), std::move(volumes)), settings)));
  return Node{std::move(machine), std::move(settings), std::move(layout)};
}

slots::Readings take_readings(const Node& node, probes::IdleWatch& idle) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const probes::IdleSeconds seconds = idle.read(now);
  slots::Readings readings{.now = now,
                           .clock_day = local.tm_wday,
                           .clock_minute = local.tm_hour * 60 + local.tm_min,
                           .start_time = now,
                           .keyboard_idle = seconds.keyboard,
                           .console_idle = seconds.console};
  // This host's load says nothing about a described machine, which is idle.
  if (node.machine.described) {
    readings.load = 0;
  } else if (const Result<double> load = probes::read_load_average()) {
    readings.load = *load;
  }
  return readings;
}

}  // namespace startd::node
