#include "agent/daemon/control/control_protocol.h"

#include "agent/root/supervisor/protocol.h"

namespace startd::daemon::control {

Fields message(std::string_view kind, Fields fields) { return fields.add("message", std::string(kind)); }

std::string kind_of(const Fields& message) { return message.text("message"); }

Fields encode(const local::RunRequest& request) {
  // The words only label the job, and a command line can be megabytes long.
  constexpr std::size_t kLabelWords = 16;
  constexpr std::size_t kLabelWordBytes = 256;
  Fields fields;
  fields.add("command", "run").add_integer("cpus", request.cpus).add_integer("gpus", request.gpus);
  fields.add_flag("wait", request.wait).add_flag("can_be_movable", request.can_be_movable);
  if (request.memory_bytes) fields.add_integer("memory", *request.memory_bytes);
  for (std::size_t i = 0; i < std::min(request.command.size(), kLabelWords); ++i) {
    fields.add("word", request.command[i].substr(0, kLabelWordBytes));
  }
  return fields;
}

Result<local::RunRequest> decode_run_request(const Fields& fields) {
  const std::int64_t cpus = fields.integer("cpus").value_or(0);
  const std::int64_t gpus = fields.integer("gpus").value_or(0);
  const std::int64_t memory = fields.integer("memory").value_or(1);
  if (cpus < 1 || cpus > INT32_MAX || gpus < 0 || gpus > INT32_MAX || memory < 1 || memory > INT64_MAX / 2 ||
      !fields.has("word")) {
    return fail("the request is not valid");
  }
  return local::RunRequest{.cpus = static_cast<int>(cpus),
                           .memory_bytes = fields.integer("memory"),
                           .gpus = static_cast<int>(gpus),
                           .command = fields.list("word"),
                           .wait = fields.flag("wait"),
                           .can_be_movable = fields.flag("can_be_movable")};
}

Fields encode(const local::SlotGrant& grant) {
  Fields fields;
  fields.add("slot", grant.slot_name).add("guard", guard::encode(grant.guard).encode());
  fields.add_flag("cgroups", grant.cgroups.enabled).add("cgroup_base", grant.cgroups.base);
  fields.add_list("thread_variable", grant.thread_variables).add_list("variable", grant.environment);
  fields.add("numa_nodes", grant.numa_nodes.to_string()).add_list("gpu", grant.gpus);
  return fields;
}

Result<local::SlotGrant> decode_grant(const Fields& fields) {
  local::SlotGrant grant{.slot_name = fields.text("slot"),
                         .cgroups = {fields.flag("cgroups"), fields.text("cgroup_base")},
                         .thread_variables = fields.list("thread_variable"),
                         .environment = fields.list("variable"),
                         .gpus = fields.list("gpu")};
  grant.guard = TRY(guard::decode_guard(TRY(Fields::decode(fields.text("guard")))));
  grant.numa_nodes = TRY(CpuSet::parse(fields.text("numa_nodes")));
  return grant;
}

Fields with_status(Fields fields, const guard::JobStatus& status) {
  return fields.add("status", guard::encode(status).encode());
}

Result<guard::JobStatus> status_in(const Fields& fields) {
  if (!fields.has("status")) return fail("the message has no status");
  return guard::decode_status(TRY(Fields::decode(fields.text("status"))));
}

}  // namespace startd::daemon::control
