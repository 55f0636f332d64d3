#include "agent/guard/job_messages.h"

namespace startd::guard {
namespace {

constexpr auto kCpuFields = [](auto& cpus, auto& field) {
  field("cpus", cpus.own);
  field("borrowed_cpus", cpus.borrowed);
  field("numa_node", cpus.numa_node);
};

constexpr auto kGuardFields = [](auto& guard, auto& field) {
  kCpuFields(guard.cpus, field);
  field("cpu_count", guard.cpu_count);
  field("pin", guard.pin);
  field("unpinned_cpus", guard.unpinned_cpus);
  field("movable", guard.movable);
  field("hide_other_cpus", guard.hide_other_cpus);
  field("memory_nodes", guard.memory_nodes);
  field("memory_limit", guard.memory_limit_bytes);
  field("memory_soft_limit", guard.memory_soft_limit_bytes);
  field("allow_swap", guard.allow_swap);
  field("process_limit", guard.process_limit);
  field("account_process_limit", guard.account_process_limit);
  field("task_table", guard.task_table);
  field("open_file_limit", guard.open_file_limit);
  field("hidden_device", guard.hidden_devices);
  field("variable_if_hidden", guard.variables_if_hidden);
  field("thread_factor", guard.oversubscription.factor);
  field("thread_grace", guard.oversubscription.grace_seconds);
  field("threads_end_job", guard.oversubscription.ends_job);
};

constexpr auto kPortFields = [](auto& port, auto& field) {
  field("service", port.service);
  field("port", port.port);
};

constexpr auto kContainerFields = [](auto& container, auto& field) {
  field("runtime", container.runtime);
  field("image", container.image);
  field("trial", container.trial);
  field("owner", container.owner);
  field.nested("view", container.view, kViewFields);
  field.nested("iwd", container.iwd, kBindFields);
  field("working_folder", container.working_folder);
  auto& apptainer = container.apptainer;
  field("command", apptainer.command);
  field("option", apptainer.options);
  field("bind", apptainer.binds);
  field("skips_missing_targets", apptainer.skips_missing_targets);
  field("variable", apptainer.environment);
  field("wrapper", apptainer.wrapper);
  field("wrapper_failure_file", apptainer.wrapper_failure_file);
  auto& docker = container.docker;
  field("volume", docker.volumes);
  field("network", docker.network);
  field.nested("port", docker.ports, kPortFields);
  field("gpu", docker.gpus);
  field("gpu_node", docker.gpu_nodes);
  field("hostname", docker.hostname);
  field("shared_memory", docker.shared_memory_bytes);
  field("always_pulls", docker.always_pulls);
  field("follows_tag", docker.follows_tag);
  field("overrides_entrypoint", docker.overrides_entrypoint);
  field("keeps_capabilities", docker.keeps_capabilities);
};

constexpr auto kSpecFields = [](auto& spec, auto& field) {
  kGuardFields(spec.guard, field);
  field("attempt", spec.attempt);
  field("executable", spec.executable);
  field("working_folder", spec.working_folder);
  field("input", spec.input);
  field("output", spec.output);
  field("error", spec.error);
  field("append", spec.append);
  field("environment_file", spec.environment_file);
  field("nice", spec.nice);
  field("core_limit", spec.core_limit_bytes);
  field("stack_limit", spec.stack_limit_bytes);
  field("address_space", spec.address_space_bytes);
  field("own_network", spec.own_network);
  field("all_survive", spec.survival.of_all);
  field("all_survive_at", spec.survival.of_all_at_status);
  field("elders_survive", spec.survival.of_elders);
  field("argument", spec.arguments);
  field("variable", spec.environment);
  field.nested("container", spec.container, kContainerFields);
};

constexpr auto kUsageFields = [](auto& usage, auto& field) {
  field("wall_seconds", usage.wall_seconds);
  field("user_seconds", usage.user_seconds);
  field("system_seconds", usage.system_seconds);
  field("mean_cpus", usage.cpus);
  field("recent_cpus", usage.recent_cpus);
  field("mean_threads", usage.threads);
  field("busy_threads", usage.busy_threads);
  field("memory", usage.memory_bytes);
  field("peak_memory", usage.peak_memory_bytes);
  field("disk", usage.disk_bytes);
  field("disk_files", usage.disk_files);
  field("processes", usage.processes);
};

constexpr auto kStatusFields = [](auto& status, auto& field) {
  field("phase", status.phase);
  field("attempt", status.attempt);
  field("failed_step", status.failed_step);
  field("failure", status.failure.message);
  field("errno", status.failure.code);
  field("account", status.account);
  field("uid", status.uid);
  field("gid", status.gid);
  field("home", status.home);
  field("pid", status.pid);
  field("start_time", status.start_time);
  field("exit_time", status.exit_time);
  field("wait_status", status.wait_status);
  field("overrun", status.overrun);
  field("oversubscribed", status.oversubscribed);
  field.flag("told_to_end", status.is_told_to_end);
  field("enforcement", status.enforcement);
  field.flag("hides_devices", status.hides_devices);
  field("movable", status.movable);
  field("cpus", status.cpus);
  field("portable_mib", status.portable_mib);
  kUsageFields(status.usage, field);
  field("taken_bytes", status.disk_taken.bytes);
  field("taken_inodes", status.disk_taken.inodes);
  field.unless_zero("shared_bytes", status.disk_shared_bytes);
  field("disk_survey", status.disk_survey);
  field("free_after_trim", status.disk_free_after_trim);
  field.unless_zero("disk_wish", status.disk_wish.number);
  field.unless_zero("wished_bytes", status.disk_wish.bytes);
  field("found_disk_full", status.found_disk_full);
  field("note", status.notes);
  field.nested("host_port", status.host_ports, kPortFields);
  field("runtime_version", status.runtime_version);
};

}  // namespace

Fields encode(const CpuAssignment& cpus) { return write_message(cpus, kCpuFields); }

Result<CpuAssignment> decode_cpus(const Fields& fields) {
  return read_message<CpuAssignment>(fields, kCpuFields);
}

Fields encode(const Guard& guard) { return write_message(guard, kGuardFields); }

Result<Guard> decode_guard(const Fields& fields) { return read_message<Guard>(fields, kGuardFields); }

Fields encode(const JobSpec& spec) { return write_message(spec, kSpecFields); }

Result<JobSpec> decode_spec(const Fields& fields) { return read_message<JobSpec>(fields, kSpecFields); }

Fields encode(const JobStatus& status) { return write_message(status, kStatusFields); }

Result<JobStatus> decode_status(const Fields& fields) {
  return read_message<JobStatus>(fields, kStatusFields);
}

}  // namespace startd::guard
