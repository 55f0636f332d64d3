// A job's guard, spec and status as they travel between our processes.
//
// A supervisor may be of an older release than the daemon. Fields can be added freely, since unknown ones are
// ignored; kLaunchProtocol rises only when the meaning of one changes.
#pragma once

#include "agent/guard/job_spec.h"
#include "agent/guard/job_status.h"
#include "probes/base/field_list.h"

namespace startd::guard {

inline constexpr std::int64_t kLaunchProtocol = 1;

template <typename Value, typename List>
Fields write_message(const Value& value, List list) {
  Fields fields = write_fields(value, list);
  fields.add_integer("protocol", kLaunchProtocol);
  return fields;
}

template <typename Value, typename List>
Result<Value> read_message(const Fields& fields, List list) {
  if (fields.integer("protocol") == kLaunchProtocol) return read_fields<Value>(fields, list);
  return fail("a message is in launch protocol \"{}\", not {}", printable(fields.text("protocol")),
              kLaunchProtocol);
}

inline constexpr auto kBindFields = [](auto& bind, auto& field) {
  field("outside", bind.outside);
  field("inside", bind.inside);
};

inline constexpr auto kViewFields = [](auto& view, auto& field) {
  field.nested("sandbox", view.sandbox, kBindFields);
  field("scratch_mount", view.scratch_mounts);
  field.nested("bind", view.others, kBindFields);
};

Fields encode(const CpuAssignment& cpus);
Result<CpuAssignment> decode_cpus(const Fields& fields);

Fields encode(const Guard& guard);
Result<Guard> decode_guard(const Fields& fields);

Fields encode(const JobSpec& spec);
Result<JobSpec> decode_spec(const Fields& fields);

Fields encode(const JobStatus& status);
Result<JobStatus> decode_status(const Fields& fields);

}  // namespace startd::guard
