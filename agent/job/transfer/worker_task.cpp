#include "agent/job/transfer/worker_task.h"

#include <sys/wait.h>

#include <algorithm>
#include <array>

#include "agent/job/transfer/output_files.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"

namespace startd::job {
namespace {

// In the order of their enumerations.
constexpr std::array<std::string_view, 3> kTaskKinds = {"input", "refresh_ads", "output"};
constexpr std::array<std::string_view, 4> kOutcomes = {"done", "hold", "try_again", "node_fault"};

// Evaluated here, so that a worker has little to parse.
classad::Ad transfer_attributes(const classad::Ad& job) {
  classad::Ad ad;
  for (const std::string_view name : {"ClusterId",
                                      "Cmd",
                                      "Err",
                                      "FailureFiles",
                                      "Iwd",
                                      "JobSuccessExitBySignal",
                                      "JobSuccessExitCode",
                                      "JobSuccessExitSignal",
                                      "Out",
                                      "OutputDestination",
                                      "PreserveRelativePaths",
                                      "ProcId",
                                      "SpoolOnEvict",
                                      "StreamErr",
                                      "StreamOut",
                                      "TransferInputRemaps",
                                      "TransferIntermediate",
                                      "TransferOutput",
                                      "TransferOutputRemaps",
                                      "TransferPlugins",
                                      "WhenToTransferOutput"}) {
    if (job.contains(name)) ad.set(name, job.evaluate(name));
  }
  return ad;
}

template <typename Enum, std::size_t Size>
Result<Enum> enum_field(const Fields& fields, std::string_view name,
                        const std::array<std::string_view, Size>& words) {
  const std::string word = fields.text(name);
  const auto found = std::find(words.begin(), words.end(), word);
  if (found == words.end()) return fail("unknown {} '{}'", name, printable(word.substr(0, 40)));
  return static_cast<Enum>(found - words.begin());
}

int int_field(const Fields& fields, std::string_view name) {
  return static_cast<int>(fields.integer(name).value_or(0));
}

void add_transfer_options(Fields& fields, const TransferOptions& options) {
  fields.add("plugins", options.plugins.to_fields().encode())
      .add_flag("allow_urls", options.allow_urls)
      .add_list("plugin_environment", to_assignments(options.plugin_environment))
      .add_integer("plugin_time_limit", options.plugin_time_limit.count())
      .add_integer("timeout", options.timeout.count())
      .add("private_network", options.private_network)
      .add_flag("has_wrapper", options.has_wrapper);
}

Result<TransferOptions> read_transfer_options(const Fields& fields) {
  TransferOptions options;
  options.plugins = Plugins::from_fields(TRY(Fields::decode(fields.text("plugins"))));
  options.allow_urls = fields.flag("allow_urls");
  for (const std::string& assignment : fields.list("plugin_environment")) {
    const std::size_t equals = assignment.find('=');
    options.plugin_environment[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
  options.plugin_time_limit = std::chrono::seconds(int_field(fields, "plugin_time_limit"));
  options.timeout = std::chrono::seconds(int_field(fields, "timeout"));
  options.private_network = fields.text("private_network");
  options.has_wrapper = fields.flag("has_wrapper");
  return options;
}

Result<WorkerReport> read_report(const Fields& fields) {
  WorkerReport report;
  report.outcome = TRY(enum_field<WorkerReport::Outcome>(fields, "outcome", kOutcomes));
  report.failure = {int_field(fields, "code"), int_field(fields, "subcode"),
                    printable(fields.text("reason"))};
  report.connected = fields.flag("connected");
  report.manifest = fields.text("manifest");
  // Named one by one: a worker may not set just any attribute of the job.
  if (fields.has("spooled_files")) report.update.set("SpooledOutputFiles", fields.text("spooled_files"));
  if (fields.flag("core_dumped")) report.update.set("JobCoreDumped", true);
  report.notes = fields.list("note");
  report.files = fields.integer("files").value_or(0);
  report.bytes = fields.integer("bytes").value_or(0);
  return report;
}

}  // namespace

Result<WorkerTask> WorkerTask::from_fields(const Fields& fields) {
  WorkerTask task;
  task.kind = TRY(enum_field<Kind>(fields, "task", kTaskKinds));
  task.site = {fields.text("sandbox"), fields.flag("transfers_files")};
  task.job_ad_text = fields.text("job_ad");
  task.machine_ad_text = fields.text("machine_ad");
  task.job = TRY(classad::parse_ad(fields.text("job")));
  task.peer = {fields.text("address"), fields.text("key"), {fields.text("session"), fields.text("secret")}};
  task.options = TRY(read_transfer_options(fields));
  task.end = {fields.flag("evicted") ? JobEnd::Cause::evicted : JobEnd::Cause::exited,
              int_field(fields, "wait_status"), int_field(fields, "pid")};
  task.manifest = fields.text("manifest");
  return task;
}

Fields WorkerTask::to_fields() const {
  Fields fields;
  fields.add("task", std::string(kTaskKinds[static_cast<std::size_t>(kind)]))
      .add("sandbox", site.sandbox)
      .add_flag("transfers_files", site.transfers_files)
      .add("job_ad", job_ad_text)
      .add("machine_ad", machine_ad_text)
      .add("job", classad::to_new_syntax(job))
      .add("address", peer.address)
      .add("key", peer.key)
      .add("session", peer.session.id)
      .add("secret", peer.session.secret)
      .add_flag("evicted", end.cause == JobEnd::Cause::evicted)
      .add_integer("wait_status", end.wait_status)
      .add_integer("pid", end.pid)
      .add("manifest", manifest);
  add_transfer_options(fields, options);
  return fields;
}

WorkerTask refresh_ads_task(const classad::Ad& job, const classad::Ad& slot, const JobSite& site) {
  return {.kind = WorkerTask::Kind::refresh_ads,
          .site = site,
          .job_ad_text = classad::to_long_form(visible_job_ad(job, site)),
          .machine_ad_text = classad::to_long_form(without_secrets(slot))};
}

WorkerTask input_task(const classad::Ad& job, const classad::Ad& slot, const JobSite& site,
                      const TransferPeer& peer, const TransferOptions& options) {
  WorkerTask task = refresh_ads_task(job, slot, site);
  task.kind = WorkerTask::Kind::input;
  if (site.transfers_files) {
    task.job = transfer_attributes(job);
    task.peer = peer;
    task.options = options;
  }
  return task;
}

WorkerTask output_task(const classad::Ad& job, const JobSite& site, const JobEnd& end, std::string manifest,
                       const TransferPeer& peer, const TransferOptions& options) {
  return {.kind = WorkerTask::Kind::output,
          .site = site,
          .job = transfer_attributes(job),
          .peer = peer,
          .options = options,
          .end = end,
          .manifest = std::move(manifest)};
}

bool needs_output_task(const classad::Ad& job, const JobSite& site, const JobEnd& end,
                       const TransferOptions& options) {
  if (end.cause == JobEnd::Cause::exited && (options.has_wrapper || end.dumped_core())) return true;
  if (!transfers_output(job, site, end)) return false;
  const std::optional<std::vector<std::string>> names = listed_outputs(job, site, end);
  return !names || !names->empty();
}

bool JobEnd::dumped_core() const { return WIFSIGNALED(wait_status) && WCOREDUMP(wait_status); }

Fields to_fields(const WorkerMessage& message) {
  Fields fields;
  if (const auto* progress = std::get_if<WorkerProgress>(&message)) {
    fields.add_flag("progress", true).add_flag("queued", progress->queued);
    fields.add_integer("files", progress->files).add_integer("bytes", progress->bytes);
    return fields;
  }
  const auto& report = std::get<WorkerReport>(message);
  fields.add("outcome", std::string(kOutcomes[static_cast<std::size_t>(report.outcome)]))
      .add_integer("code", report.failure.code)
      .add_integer("subcode", report.failure.subcode)
      .add("reason", report.failure.reason)
      .add_flag("connected", report.connected)
      .add("manifest", report.manifest)
      .add_flag("core_dumped", report.update.contains("JobCoreDumped"))
      .add_list("note", report.notes)
      .add_integer("files", report.files)
      .add_integer("bytes", report.bytes);
  if (auto spooled = report.update.string("SpooledOutputFiles"))
    fields.add("spooled_files", *std::move(spooled));
  return fields;
}

Result<WorkerMessage> parse_worker_message(const Fields& fields) {
  if (!fields.flag("progress")) return TRY(in_context("a worker's report", read_report(fields)));
  return WorkerProgress{fields.flag("queued"), fields.integer("files").value_or(0),
                        fields.integer("bytes").value_or(0)};
}

}  // namespace startd::job
