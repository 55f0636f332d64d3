#include "agent/daemon/claims/claim_record.h"

#include <algorithm>

#include "slots/classad/ad_fields.h"

namespace startd::daemon {
namespace {

// Version 1 leaves out a flag that is false, so each flag here is false by default.
constexpr auto kActivationFields = [](auto& record, auto& field) {
  field("supervisor", record.supervisor);
  field("sandbox", record.site.sandbox);
  field("transfers_files", record.site.transfers_files);
  field("manifest", record.manifest);
  field("stop", record.fate.stop);
  field("stop_reason", record.fate.stopped_because.reason);
  field("stop_cause", record.fate.stopped_because.cause);
  field("final_output", record.fate.wants_final_output);
  field("may_reconnect", record.fate.may_reconnect);
  field.group("failure", record.fate.failure, [](auto& failure, auto& part) {
    part("failure", failure.reason);
    part("failure_code", failure.code);
    part("failure_subcode", failure.subcode);
  });
  field("hook_keyword", record.hook_keyword);
  field("runtimes", record.runtimes);
  field("starts_at", record.course.starts_at);
  field("program", record.course.program);
  field("attempt", record.course.attempt);
  field("has_post", record.course.has_post);
  field("scripts_leave_container", record.course.scripts_leave_container);
  field("owes_checkpoint", record.course.owes_checkpoint);
  field("main_wait_status", record.course.main_wait_status);
  field("main_pid", record.course.main_pid);
  field("start_time", record.course.start_time);
  field("wall_seconds", record.course.wall_seconds);
  field("user_seconds", record.course.user_seconds);
  field("system_seconds", record.course.system_seconds);
  field("peak_memory", record.course.peak_memory_bytes);
};

constexpr auto kClaimFields = [](auto& record, auto& field) {
  field("claim", record.claim);
  field("schedd", record.schedd);
  field("alive_interval", record.alive_interval);
  field("rank", record.rank);
  field("claimant", record.claimant);
  field("job", record.job);
  field.nested("activation", record.activation, kActivationFields);
};

}  // namespace

Result<ClaimRecord> ClaimRecord::from_fields(const Fields& fields) {
  ClaimRecord record = TRY(read_fields<ClaimRecord>(fields, kClaimFields));
  if (record.activation) {
    job::Fate& fate = record.activation->fate;
    fate.stop = std::clamp(fate.stop, job::Stop::none, job::Stop::kill);
    fate.stopped_because.cause = policy::stored_cause(static_cast<int>(fate.stopped_because.cause));
  }
  return record;
}

Fields ClaimRecord::to_fields(Fields slot) const {
  FieldWriter writer{std::move(slot.add("kind", "claim"))};
  kClaimFields(*this, writer);
  return std::move(writer.fields);
}

}  // namespace startd::daemon
