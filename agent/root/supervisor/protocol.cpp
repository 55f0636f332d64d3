#include "agent/root/supervisor/protocol.h"

#include <algorithm>
#include <type_traits>

#include "probes/base/text.h"

namespace startd::launch {
namespace {

template <typename T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

// Each struct lists its fields once, for one of these two.
struct FieldWriter {
  Fields fields;

  void operator()(std::string_view name, const std::string& value) { fields.add(name, value); }
  void operator()(std::string_view name, const std::vector<std::string>& values) {
    fields.add_list(name, values);
  }
  void operator()(std::string_view name, const CpuSet& cpus) { fields.add(name, cpus.to_string()); }
  void operator()(std::string_view name, double value) { fields.add_real(name, value); }
  void operator()(std::string_view name, const std::optional<std::int64_t>& value) {
    if (value) fields.add_integer(name, *value);
  }
  template <Scalar Number>
  void operator()(std::string_view name, const Number& value) {
    fields.add_integer(name, static_cast<std::int64_t>(value));
  }
};

// A field that is absent keeps its default.
struct FieldReader {
  const Fields& fields;
  Result<> outcome;

  void operator()(std::string_view name, std::string& value) const { value = fields.text(name); }
  void operator()(std::string_view name, std::vector<std::string>& values) const {
    values = fields.list(name);
  }
  void operator()(std::string_view name, double& value) const { value = fields.real(name).value_or(value); }
  void operator()(std::string_view name, std::optional<std::int64_t>& value) const {
    value = fields.integer(name);
  }
  void operator()(std::string_view name, CpuSet& cpus) {
    Result<CpuSet> parsed = CpuSet::parse(fields.text(name));
    if (!parsed) outcome = parsed.error();
    cpus = std::move(parsed).value_or({});
  }
  template <Scalar Number>
  void operator()(std::string_view name, Number& value) {
    if (!fields.has(name)) return;
    const std::optional<std::int64_t> number = fields.integer(name);
    value = static_cast<Number>(number.value_or(0));
    if (number != static_cast<std::int64_t>(value)) outcome = fail("the field {} has a bad value", name);
  }
};

constexpr auto kCpuFields = [](auto& cpus, auto& field) {
  field("cpus", cpus.own);
  field("borrowed_cpus", cpus.borrowed);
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
  field("thread_factor", guard.oversubscription.factor);
  field("thread_grace", guard.oversubscription.grace_seconds);
  field("threads_end_job", guard.oversubscription.ends_job);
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
  field("nice", spec.nice);
  field("core_limit", spec.core_limit_bytes);
  field("stack_limit", spec.stack_limit_bytes);
  field("argument", spec.arguments);
  field("variable", spec.environment);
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
  field("enforcement", status.enforcement);
  field("movable", status.movable);
  field("cpus", status.cpus);
  kUsageFields(status.usage, field);
  field("note", status.notes);
};

constexpr auto kRequestFields = [](auto& request, auto& field) {
  field("id", request.id);
  field("account", request.account);
  field("shared_account", request.shared_account);
  field("execute_folder", request.execute_folder);
  field("lease", request.lease_seconds);
  field("series", request.series);
};

constexpr auto kAdoptionFields = [](auto& adoption, auto& field) {
  field("adopt_pid", adoption.pid);
  field("adopt_parent", adoption.parent);
  field("adopt_uid", adoption.uid);
};

template <typename Value, typename List>
Fields write_fields(const Value& value, List list) {
  FieldWriter writer;
  writer("protocol", kLaunchProtocol);
  list(value, writer);
  return std::move(writer.fields);
}

template <typename Value, typename List>
Result<Value> read_fields(const Fields& fields, List list) {
  if (fields.integer("protocol") != kLaunchProtocol) {
    return fail("a message is in launch protocol \"{}\", not {}", printable(fields.text("protocol")),
                kLaunchProtocol);
  }
  Value value;
  FieldReader reader{fields, {}};
  list(value, reader);
  TRY(reader.outcome);
  return value;
}

}  // namespace

bool is_valid_job_id(std::string_view id) {
  const auto is_allowed = [](char c) {
    return is_letter(c) || is_digit(c) || c == '_' || c == '.' || c == '-';
  };
  return !id.empty() && id.size() <= kMaxJobIdLength && id[0] != '.' &&
         std::all_of(id.begin(), id.end(), is_allowed);
}

std::string socket_name(const std::string& id) { return id + ".sock"; }

Fields encode(const LaunchRequest& request) {
  return write_fields(request, [](const LaunchRequest& value, FieldWriter& field) {
    kRequestFields(value, field);
    if (value.adoption) kAdoptionFields(*value.adoption, field);
  });
}

Result<LaunchRequest> decode_request(const Fields& fields) {
  return read_fields<LaunchRequest>(fields, [](LaunchRequest& value, FieldReader& field) {
    kRequestFields(value, field);
    if (field.fields.has("adopt_pid")) kAdoptionFields(value.adoption.emplace(Adoption{}), field);
  });
}

Fields encode(const CpuAssignment& cpus) { return write_fields(cpus, kCpuFields); }

Result<CpuAssignment> decode_cpus(const Fields& fields) {
  return read_fields<CpuAssignment>(fields, kCpuFields);
}

Fields encode(const Guard& guard) { return write_fields(guard, kGuardFields); }

Result<Guard> decode_guard(const Fields& fields) { return read_fields<Guard>(fields, kGuardFields); }

Fields encode(const JobSpec& spec) { return write_fields(spec, kSpecFields); }

Result<JobSpec> decode_spec(const Fields& fields) { return read_fields<JobSpec>(fields, kSpecFields); }

Fields encode(const JobStatus& status) { return write_fields(status, kStatusFields); }

Result<JobStatus> decode_status(const Fields& fields) {
  return read_fields<JobStatus>(fields, kStatusFields);
}

}  // namespace startd::launch
