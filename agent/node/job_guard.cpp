#include "agent/node/job_guard.h"

#include <pwd.h>

#include "slots/sizing/job_environment.h"

namespace startd::node {
namespace {

// A knob that is not a boolean for this job counts as its default, which is true.
bool holds_for_job(const classad::Expr& knob, const classad::Ad& job) {
  return classad::evaluate(knob, &job).boolean().value_or(true);
}

// HTCondor's "new" syntax: single quotes group words, and a doubled one stands for itself.
std::string quote_arguments(const std::vector<std::string>& command) {
  std::vector<std::string> words(command.begin() + 1, command.end());
  for (std::string& word : words) {
    if (!word.empty() && word.find_first_of(" \t\r\n'") == std::string::npos) continue;
    std::string quoted = "'";
    for (const char c : word) quoted.append(c == '\'' ? 2 : 1, c);
    word = quoted + "'";
  }
  return join(words, " ");
}

std::int64_t requested_mib(const RunRequest& request) {
  return (request.memory_bytes.value_or(0) + kMiB - 1) / kMiB;
}

}  // namespace

launch::CgroupOptions cgroup_options(const config::Settings& settings) {
  const std::string& base = settings.jobs.base_cgroup;
  return {.enabled = !base.empty(), .base = base.starts_with('/') ? base : ""};
}

bool may_be_moved(const config::Settings& settings, const classad::Ad& job, bool is_safe) {
  return holds_for_job(settings.cpus.rebalance, job) &&
         (is_safe || !holds_for_job(settings.cpus.assign_affinity, job));
}

bool may_borrow(const config::Settings& settings, const classad::Ad& job, bool is_safe) {
  return settings.cpus.lend_idle && is_safe && holds_for_job(settings.cpus.assign_affinity, job);
}

launch::Guard make_guard(const Node& node, const slots::Allocation& slot, const classad::Ad& job,
                         bool is_safe) {
  const config::CpuSettings& cpus = node.settings.cpus;
  const config::JobSettings& jobs = node.settings.jobs;
  const std::int64_t memory = slot.resources.memory_mib * kMiB;
  const bool has_reserved_cpus = node.layout->topology.cpus != node.layout->online_cpus;
  return {
      .cpus = {.own = slot.cpus},
      .cpu_count = static_cast<int>(slot.resources.cpus),
      .pin = holds_for_job(cpus.assign_affinity, job),
      .unpinned_cpus = has_reserved_cpus ? node.layout->topology.cpus : CpuSet(),
      .movable = (slot.movable && slot.resources.cpus == 1) || may_borrow(node.settings, job, is_safe),
      .hide_other_cpus = holds_for_job(cpus.hide_others, job),
      .memory_limit_bytes = jobs.memory_limit_policy == config::MemoryLimitPolicy::hard ? memory : 0,
      .memory_soft_limit_bytes = jobs.memory_limit_policy == config::MemoryLimitPolicy::soft ? memory : 0,
      .allow_swap = !jobs.disable_swap,
      .process_limit = jobs.max_processes,
      .oversubscription = {.factor = cpus.oversubscription_factor,
                           .grace_seconds = static_cast<double>(cpus.oversubscription_grace),
                           .ends_job = cpus.oversubscription_policy == config::OversubscriptionPolicy::hold},
  };
}

classad::Ad local_job_ad(const RunRequest& request) {
  classad::Ad ad;
  ad.set("MyType", "Job");
  ad.set("Cmd", request.command.front());
  ad.set("Arguments", quote_arguments(request.command));
  if (const passwd* owner = getpwuid(request.uid)) ad.set("Owner", owner->pw_name);
  ad.set("RequestCpus", request.cpus);
  if (request.memory_bytes) ad.set("RequestMemory", requested_mib(request));
  if (request.gpus > 0) ad.set("RequestGPUs", request.gpus);
  return ad;
}

slots::Request local_slot_request(const config::Settings& settings, const RunRequest& request) {
  slots::Request wanted{.amounts = {.cpus = request.cpus, .memory_mib = requested_mib(request)},
                        .movable = may_be_moved(settings, local_job_ad(request), request.can_be_movable)};
  if (request.gpus > 0) wanted.amounts.custom.emplace(slots::kGpus, request.gpus);
  return wanted;
}

SlotGrant local_slot_grant(const Node& node, const slots::SlotManager& manager, const slots::Allocation& slot,
                           const RunRequest& request) {
  SlotGrant grant{.slot_name = slot.name,
                  .guard = make_guard(node, slot, local_job_ad(request), request.can_be_movable),
                  .cgroups = cgroup_options(node.settings),
                  .thread_variables = node.settings.jobs.thread_count_variables,
                  .numa_nodes = manager.numa_nodes_of(slot.cpus)};
  for (const auto& [name, value] : slots::device_environment(node.layout->inventory, slot.devices)) {
    launch::set_variable(grant.environment, name, value);
  }
  if (const auto gpus = slot.devices.find(slots::kGpus); gpus != slot.devices.end())
    grant.gpus = gpus->second;
  return grant;
}

}  // namespace startd::node
