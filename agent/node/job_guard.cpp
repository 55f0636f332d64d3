#include "agent/node/job_guard.h"

#include "agent/guard/page_migration.h"
#include "agent/guard/process.h"
#include "probes/host/allowance.h"
#include "slots/sizing/gpus.h"
#include "slots/sizing/job_environment.h"

namespace startd::node {
namespace {

// A knob that is not a boolean for this job counts as its default, which is true.
bool holds_for_job(const classad::Expr& knob, const classad::Ad& job) {
  return classad::evaluate(knob, &job).boolean().value_or(true);
}

}  // namespace

guard::CgroupOptions cgroup_options(const config::Settings& settings) {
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

std::int64_t unmeasured_portable_mib() {
  static const bool can_migrate = guard::can_migrate_pages_of(0);
  return can_migrate ? slots::kUnmeasuredMib : 0;
}

slots::CrossingFacts crossing_facts(const Node& node) {
  return {.now = static_cast<std::int64_t>(guard::monotonic_seconds()),
          .available_mib = node.machine.described ? nullptr : probes::read_available_memory};
}

guard::Guard make_guard(const Node& node, const slots::Allocation& slot, const classad::Ad& job,
                        bool is_safe) {
  const config::CpuSettings& cpus = node.settings.for_jobs_of(slot.type_id).cpus;
  const config::JobSettings& jobs = node.settings.for_jobs_of(slot.type_id).jobs;
  const std::int64_t memory = slot.resources.memory_mib * kMiB;
  // A job's cgroup may well have more CPUs than the agent. A described machine's need not exist.
  const bool keeps_to_layout =
      !node.machine.described || node.layout->topology.cpus != node.layout->online_cpus;
  static const probes::TableSizes tables = probes::read_table_sizes();
  return {
      .cpus = {.own = slot.cpus, .numa_node = slots::home_node(*node.layout, slot)},
      .cpu_count = static_cast<int>(slot.resources.cpus),
      .pin = holds_for_job(cpus.assign_affinity, job),
      .unpinned_cpus = keeps_to_layout ? node.layout->topology.cpus : CpuSet(),
      .movable = (slot.movable && slot.resources.cpus == 1) || may_borrow(node.settings, job, is_safe),
      .hide_other_cpus = holds_for_job(cpus.hide_others, job),
      .memory_limit_bytes = jobs.memory_limit_policy == config::MemoryLimitPolicy::hard ? memory : 0,
      .memory_soft_limit_bytes = jobs.memory_limit_policy == config::MemoryLimitPolicy::soft ? memory : 0,
      .allow_swap = !jobs.disable_swap,
      .process_limit = jobs.max_processes >= 0 ? jobs.max_processes : tables.tasks * 3 / 4,
      .hidden_devices = jobs.hide_gpu_devices
                            ? slots::foreign_gpu_nodes(node.layout->inventory, slot.resources, slot.devices)
                            : std::vector<std::uint64_t>(),
      .variables_if_hidden = slots::variables_if_gpus_are_hidden(node.layout->inventory, slot.devices),
      .oversubscription = {.factor = cpus.oversubscription_factor,
                           .grace_seconds = static_cast<double>(cpus.oversubscription_grace),
                           .ends_job = cpus.oversubscription_policy == config::OversubscriptionPolicy::hold},
      .account_process_limit = jobs.max_processes != 0 ? tables.account_tasks * 7 / 8 : 0,
      .task_table = jobs.max_processes < 0 ? tables.soft_tasks : 0,
      .open_file_limit = tables.open_files / 4,
  };
}

}  // namespace startd::node
