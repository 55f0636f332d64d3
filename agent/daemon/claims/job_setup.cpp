#include "agent/daemon/claims/job_setup.h"

#include <algorithm>

#include "agent/guard/environment.h"
#include "agent/node/job_guard.h"
#include "slots/config/load.h"
#include "slots/sizing/job_environment.h"

namespace startd::daemon {
namespace {

job::CommandOptions command_options(const node::Node& node, const JobPlace& place) {
  const config::JobSettings& jobs = node.settings.jobs;
  const int cpus = static_cast<int>(place.allocation.resources.cpus);
  job::CommandOptions options{.wrapper = jobs.wrapper};
  if (jobs.inherits_environment) options.site_environment = inheritable_environment();
  add_assignments(options.site_environment, jobs.environment);
  for (const std::string& name : jobs.thread_count_variables)
    options.default_environment[name] = std::to_string(cpus);
  if (!place.home.empty()) options.default_environment["HOME"] = place.home;

  guard::Environment ours;
  guard::set_cpu_variables(ours, {}, cpus, place.allocation.cpus, false);
  add_assignments(options.forced_environment, ours);
  for (auto& [name, value] : slots::device_environment(node.layout->inventory, place.allocation.devices)) {
    options.forced_environment[name] = std::move(value);
  }
  if (std::ranges::count(node::scratch_mounts(node.settings), "/tmp") > 0) {
    for (const char* name : {"TMPDIR", "TMP", "TEMP"}) options.forced_environment[name] = "/tmp";
  }
  return options;
}

}  // namespace

void add_assignments(Environment& environment, const std::vector<std::string>& assignments) {
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    if (equals != std::string::npos)
      environment[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
}

Environment inheritable_environment() {
  Environment environment = config::current_environment();
  std::erase_if(environment, [](const auto& variable) {
    const std::string& name = variable.first;
    return starts_with_nocase(name, "_CONDOR_") || name == "NOTIFY_SOCKET" || name.starts_with("WATCHDOG_");
  });
  return environment;
}

job::AccountOptions account_options(const config::Settings& settings, const slots::Allocation& slot) {
  return {.uid_domain = settings.jobs.uid_domain,
          .trust_uid_domain = settings.jobs.trust_uid_domain,
          .trust_local_uid_domain = settings.jobs.trust_local_uid_domain,
          .allow_run_as_owner = settings.jobs.allow_run_as_owner,
          .slot_user = settings.slot_user(slot.slot_id, slot.dynamic_id)};
}

job::TransferOptions transfer_options(const Services& services) {
  const config::Settings& settings = services.node.settings;
  return {.plugins = services.plugins,
          .allow_urls = settings.jobs.url_transfers,
          .plugin_environment = inheritable_environment(),
          .private_network = settings.pool.private_network_name,
          .has_wrapper = !settings.jobs.wrapper.empty()};
}

std::variant<job::JobCommand, job::Hold> command_of(const node::Node& node, const classad::Ad& job,
                                                    const JobPlace& place) {
  return job::make_job_command(job, place.slot_ad, place.site, command_options(node, place));
}

guard::JobSpec spec_of(const Services& services, const job::JobCommand& command, const classad::Ad& job,
                       const JobPlace& place) {
  guard::JobSpec spec{
      .executable = command.executable,
      .arguments = command.arguments,
      .environment = to_assignments(command.environment),
      .working_folder = command.working_folder,
      .input = command.input,
      .output = command.output,
      .error = command.error,
      .append = command.append_output,
      .guard = node::make_guard(services.node, place.allocation, job, services.jobs_can_be_moved)};
  if (const config::OptionalExpr& increment = services.node.settings.jobs.renice_increment) {
    const std::int64_t nice = classad::evaluate(*increment, &job, &place.slot_ad).integer().value_or(0);
    spec.nice = static_cast<int>(std::clamp<std::int64_t>(nice, 0, 19));
  }
  if (command.core_size >= 0) spec.core_limit_bytes = command.core_size;
  // Programs that run under HTCondor count on a stack without a limit.
  const std::int64_t stack = job.integer("StackSize").value_or(0);
  spec.stack_limit_bytes = stack > 0 ? stack : guard::kNoLimit;
  return spec;
}

}  // namespace startd::daemon
