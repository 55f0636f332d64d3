#include "agent/daemon/control/control_protocol.h"

#include <algorithm>

#include "agent/guard/job_messages.h"
#include "slots/classad/ad_fields.h"

template <>
struct startd::FieldForm<startd::guard::Guard> {
  static std::string write(const guard::Guard& value) { return guard::encode(value).encode(); }
  static Result<guard::Guard> read(const std::string& bytes) {
    return guard::decode_guard(TRY(Fields::decode(bytes)));
  }
};

namespace startd::daemon::control {
namespace {

constexpr auto kRunFields = [](auto& request, auto& field) {
  field("cpus", request.cpus);
  field("gpus", request.gpus);
  field.flag("wait", request.wait);
  field.flag("can_be_movable", request.can_be_movable);
  field("memory", request.memory_bytes);
  field("word", request.command);
};

constexpr auto kGrantFields = [](auto& grant, auto& field) {
  field("slot", grant.slot_name);
  field("guard", grant.guard);
  field.flag("cgroups", grant.cgroups.enabled);
  field("cgroup_base", grant.cgroups.base);
  field("thread_variable", grant.thread_variables);
  field("variable", grant.environment);
  field("numa_nodes", grant.numa_nodes);
  field("gpu", grant.gpus);
  field("gpu_handle", grant.gpu_handles);
};

constexpr auto kDaemonStatusFields = [](auto& status, auto& field) {
  field("ad", status.slots);
  field.nested("link", status.links, [](auto& link, auto& part) {
    part("role", link.role);
    part("peer", link.peer);
    part("connected", link.connected);
    part("message", link.message);
  });
  field("stopping", status.stopping);
  field("waiting", status.waiting_runs);
  field("stopping_because", status.stopping_because);
  field.nested("script", status.scripts, [](auto& script, auto& part) {
    part("name", script.script);
    part("attribute", script.attributes);
    part("problem", script.problem);
    part("last_words", script.last_words);
    part("steady_problem", script.steady_problem);
    part("steady_words", script.steady_words);
  });
  field("awaits_scripts", status.awaits_scripts);
  field.nested("ends", status.ends, [](auto& ends, auto& part) {
    part("outcome", ends.outcome);
    part("cause", ends.cause);
    part("count", ends.count);
  });
  field("input_bytes", status.input_bytes);
  field("output_bytes", status.output_bytes);
  field("mishap", status.mishaps);
  field("refusal", status.refusals);
};

constexpr auto kOrderReportFields = [](auto& report, auto& field) {
  field("done", report.done);
  field("note", report.note);
  field.nested("awaited", report.awaited, [](auto& job, auto& part) {
    part("slot", job.slot);
    part("job", job.id);
    part("owner", job.owner);
    part("evicted", job.is_evicted);
    part("gone_by", job.gone_by);
  });
};

}  // namespace

Fields message(std::string_view kind, Fields fields) { return fields.add("message", std::string(kind)); }

std::string kind_of(const Fields& message) { return message.text("message"); }

Fields encode(local::RunRequest request) {
  // The words only label the job, and a command line can be megabytes long.
  constexpr std::size_t kLabelWords = 16;
  constexpr std::size_t kLabelWordBytes = 256;
  request.command.resize(std::min(request.command.size(), kLabelWords));
  for (std::string& word : request.command) word.resize(std::min(word.size(), kLabelWordBytes));
  return write_fields(request, kRunFields).add("command", "run");
}

Result<local::RunRequest> decode_run_request(const Fields& fields) {
  local::RunRequest request = TRY(read_fields(fields, kRunFields, local::RunRequest{.cpus = 0}));
  const std::int64_t memory = request.memory_bytes.value_or(1);
  if (request.cpus < 1 || request.gpus < 0 || memory < 1 || memory > INT64_MAX / 2 || request.command.empty())
    return fail("the request is not valid");
  return request;
}

Fields encode(const local::SlotGrant& grant) { return write_fields(grant, kGrantFields); }

Result<local::SlotGrant> decode_grant(const Fields& fields) {
  return read_fields<local::SlotGrant>(fields, kGrantFields);
}

Fields encode(const DaemonStatus& status) { return write_fields(status, kDaemonStatusFields); }

Result<DaemonStatus> decode_daemon_status(const Fields& fields) {
  return read_fields<DaemonStatus>(fields, kDaemonStatusFields);
}

Fields encode(const OrderReport& report) { return write_fields(report, kOrderReportFields); }

Result<OrderReport> decode_order_report(const Fields& fields) {
  return read_fields<OrderReport>(fields, kOrderReportFields);
}

Fields with_status(Fields fields, const guard::JobStatus& status) {
  return fields.add("status", guard::encode(status).encode());
}

Result<guard::JobStatus> status_in(const Fields& fields) {
  if (!fields.has("status")) return fail("the message has no status");
  return guard::decode_status(TRY(Fields::decode(fields.text("status"))));
}

}  // namespace startd::daemon::control
