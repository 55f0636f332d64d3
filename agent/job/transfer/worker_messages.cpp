// The fields of tasks and reports. A running job keeps the worker of its release, so they keep their meaning.
#include <algorithm>
#include <array>

#include "agent/job/transfer/url_results.h"
#include "agent/job/transfer/worker_task.h"
#include "probes/base/field_list.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"

namespace startd::job {
namespace {

// A value that is sent in another form. `read` takes that form, and changes the value or fails.
template <typename Field, typename Value, typename Write, typename Read>
void converted_field(Field& field, std::string_view name, Value& value, Write write, Read read) {
  if constexpr (std::is_const_v<Value>) {
    field(name, write(value));
  } else {
    decltype(write(value)) sent{};
    field(name, sent);
    if (const Result<> taken = read(std::move(sent), value); !taken) field.outcome = taken;
  }
}

// `words` are in the order of the enumeration.
template <typename Enum, std::size_t Size>
void word_field(auto& field, std::string_view name, Enum& value,
                const std::array<std::string_view, Size>& words) {
  using Plain = std::remove_const_t<Enum>;
  converted_field(
      field, name, value, [&](Plain which) { return std::string(words[static_cast<std::size_t>(which)]); },
      [&](const std::string& word, Plain& which) -> Result<> {
        const auto found = std::find(words.begin(), words.end(), word);
        if (found == words.end()) return fail("unknown {} '{}'", name, printable(word.substr(0, 40)));
        which = static_cast<Plain>(found - words.begin());
        return {};
      });
}

// Whether an enumeration has one of its values.
template <typename Enum>
void flag_field(auto& field, std::string_view name, Enum& value, std::remove_const_t<Enum> meant) {
  using Plain = std::remove_const_t<Enum>;
  converted_field(
      field, name, value, [&](Plain which) { return which == meant; },
      [&](bool is_set, Plain& which) {
        if (is_set) which = meant;
        return Result<>();
      });
}

void seconds_field(auto& field, std::string_view name, auto& value) {
  converted_field(
      field, name, value, [](std::chrono::seconds time) { return static_cast<int>(time.count()); },
      [](int count, std::chrono::seconds& time) {
        time = std::chrono::seconds(count);
        return Result<>();
      });
}

Result<> read_assignments(const std::vector<std::string>& assignments, Environment& environment) {
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    environment[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  return {};
}

Result<> read_transfer_attributes(const std::string& text, classad::Ad& job) {
  job = TRY(classad::parse_ad(text));
  return {};
}

// Named one by one, with their types: a worker may not set just any attribute of the job.
template <typename Sent>
void update_field(auto& field, std::string_view name, auto& update, std::string_view attribute,
                  std::optional<Sent> (*write)(const classad::Expr&),
                  std::optional<classad::Expr> (*read)(const Sent&)) {
  converted_field(
      field, name, update,
      [&](const classad::Ad& ad) {
        return ad.contains(attribute) ? write(*ad.find(attribute)) : std::nullopt;
      },
      [&](const std::optional<Sent>& sent, classad::Ad& ad) {
        if (const auto value = sent ? read(*sent) : std::nullopt) ad.set(attribute, *value);
        return Result<>();
      });
}

std::optional<std::string> write_update_text(const classad::Expr& text) {
  return text.literal().value_or(classad::Value()).string();
}
std::optional<classad::Expr> read_update_text(const std::string& text) { return classad::Expr(text); }

std::optional<bool> write_update_flag(const classad::Expr& /*flag*/) { return true; }
std::optional<classad::Expr> read_update_flag(const bool& flag) {
  return flag ? std::optional(classad::Expr(true)) : std::nullopt;
}

std::optional<std::string> write_update_ads(const classad::Expr& list) {
  return list.to_string(classad::Syntax::new_style);
}
std::optional<classad::Expr> read_update_ads(const std::string& text) {
  if (text.size() > 2 * UrlResults::kMaxListBytes) return std::nullopt;
  const Result<classad::Expr> list = classad::parse_expr(text, classad::Syntax::new_style);
  const auto is_ad = [](const classad::Expr& item) { return item.ad() != nullptr; };
  if (!list || list->list() == nullptr || !std::ranges::all_of(*list->list(), is_ad)) return std::nullopt;
  return *list;
}

constexpr std::array<std::string_view, 5> kTaskKinds = {"input", "refresh_ads", "output", "stage", "map"};
constexpr std::array<std::string_view, 4> kOutcomes = {"done", "hold", "try_again", "node_fault"};

constexpr auto kPluginFields = [](auto& plugin, auto& field) {
  field("path", plugin.path);
  field("method", plugin.methods);
  flag_field(field, "single_file", plugin.interface, Plugin::Interface::single_file);
  flag_field(field, "curl", plugin.interface, Plugin::Interface::curl);
  field("protocol_version", plugin.protocol_version);
};

// The rest of Plugins is for the daemon.
constexpr auto kPluginsFields = [](auto& plugins, auto& field) {
  field.nested("plugin", plugins.list, kPluginFields);
};

std::string write_addresses(const std::vector<wire::Ip>& addresses) {
  std::string text;
  for (const wire::Ip& address : addresses) text += address.text() + " ";
  return text;
}

Result<> read_addresses(const std::string& text, std::vector<wire::Ip>& addresses) {
  for (const std::string& word : split(text)) {
    const std::optional<wire::Ip> address = wire::Ip::parse(word);
    if (!address) return fail("{} is no IP address", printable(word));
    addresses.push_back(*address);
  }
  return {};
}

constexpr auto kTransferOptionFields = [](auto& options, auto& field) {
  field.nested("plugins", options.plugins, kPluginsFields);
  field("allow_urls", options.allow_urls);
  converted_field(field, "plugin_environment", options.plugin_environment, to_assignments, read_assignments);
  seconds_field(field, "plugin_time_limit", options.plugin_time_limit);
  field("plugins_take_data", options.plugins_take_data);
  seconds_field(field, "timeout", options.timeout);
  field("private_network", options.private_network);
  converted_field(field, "source_addresses", options.source.addresses, write_addresses, read_addresses);
  field("lowest_port", options.source.lowest_port);
  field("highest_port", options.source.highest_port);
  field("has_wrapper", options.has_wrapper);
};

constexpr auto kTaskFields = [](auto& task, auto& field) {
  word_field(field, "task", task.kind, kTaskKinds);
  field("sandbox", task.site.sandbox);
  field("transfers_files", task.site.transfers_files);
  field("job_ad", task.job_ad_text);
  field("machine_ad", task.machine_ad_text);
  field("chirp_config", task.chirp_config);
  converted_field(field, "job", task.job, classad::to_new_syntax, read_transfer_attributes);
  field("requested_disk", task.requested_disk_bytes);
  field("address", task.peer.address);
  field("key", task.peer.key);
  field("session", task.peer.session.id);
  field("secret", task.peer.session.secret);
  flag_field(field, "evicted", task.end.cause, JobEnd::Cause::evicted);
  flag_field(field, "checkpointed", task.end.cause, JobEnd::Cause::checkpointed);
  field("checkpoint_number", task.end.checkpoint_number);
  field("wait_status", task.end.wait_status);
  field("pid", task.end.pid);
  field("manifest", task.manifest);
  kTransferOptionFields(task.options, field);
};

constexpr auto kProgressFields = [](auto& progress, auto& field) {
  field("queued", progress.queued);
  field("files", progress.files);
  field("bytes", progress.bytes);
};

constexpr auto kReportFields = [](auto& report, auto& field) {
  word_field(field, "outcome", report.outcome, kOutcomes);
  field("code", report.failure.code);
  field("subcode", report.failure.subcode);
  field("reason", report.failure.reason);
  field("connected", report.connected);
  field("manifest", report.manifest);
  update_field(field, "spooled_files", report.update, "SpooledOutputFiles", write_update_text,
               read_update_text);
  update_field(field, "core_dumped", report.update, "JobCoreDumped", write_update_flag, read_update_flag);
  update_field(field, "input_results", report.update, kInputResults, write_update_ads, read_update_ads);
  update_field(field, "output_results", report.update, kOutputResults, write_update_ads, read_update_ads);
  field("note", report.notes);
  field("files", report.files);
  field("bytes", report.bytes);
  field("cache_hits", report.cache.hits);
  field("cache_misses", report.cache.misses);
  field("cache_hit_bytes", report.cache.hit_bytes);
};

}  // namespace

Result<WorkerTask> WorkerTask::from_fields(const Fields& fields) {
  return read_fields<WorkerTask>(fields, kTaskFields);
}

Fields WorkerTask::to_fields() const { return write_fields(*this, kTaskFields); }

Fields to_fields(const WorkerMessage& message) {
  if (const auto* report = std::get_if<WorkerReport>(&message)) return write_fields(*report, kReportFields);
  return write_fields(std::get<WorkerProgress>(message), kProgressFields).add_flag("progress", true);
}

Result<WorkerMessage> parse_worker_message(const Fields& fields) {
  if (fields.flag("progress")) return TRY(read_fields<WorkerProgress>(fields, kProgressFields));
  WorkerReport report =
      TRY(in_context("a worker's report", read_fields<WorkerReport>(fields, kReportFields)));
  report.failure.reason = printable(report.failure.reason);
  return report;
}

}  // namespace startd::job
