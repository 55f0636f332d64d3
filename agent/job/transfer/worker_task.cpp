#include "agent/job/transfer/worker_task.h"

#include <sys/wait.h>

#include <algorithm>
#include <array>

#include "agent/job/credential_names.h"
#include "agent/job/transfer/cache_rules.h"
#include "agent/job/transfer/manifest_folder.h"
#include "agent/job/transfer/output_files.h"
#include "agent/job/transfer/plugin_request.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"

namespace startd::job {
namespace {

constexpr std::string_view kTransferAttributes =
    "CheckpointDestination GlobalJobId TransferCheckpoint "
    "ClusterId Cmd Env EnvDelim Environment Err FailureFiles Iwd JobSuccessExitBySignal JobSuccessExitCode "
    "JobSuccessExitSignal LowSpeedLimit LowSpeedTime ManifestDesired ManifestDir Out OutputDestination "
    "PreserveRelativePaths ProcId SpoolOnEvict StreamErr StreamOut TransferInputRemaps TransferIntermediate "
    "TransferOutput TransferOutputRemaps TransferPlugins WhenToTransferOutput";
// Those of them through which an output can go to a URL.
constexpr std::array kOutputUrlAttributes = {
    "CheckpointDestination", "Err", "FailureFiles", "Out", "OutputDestination", "TransferOutput",
    "TransferOutputRemaps"};

// Evaluated here, so that a worker has little to parse.
classad::Ad transfer_attributes(const classad::Ad& job) {
  static const std::vector<std::string> kNames = split(kTransferAttributes);
  std::vector<classad::Attribute> kept;
  for (const std::string& name : kNames) {
    if (job.contains(name)) kept.push_back({name, classad::Expr(job.evaluate(name))});
  }
  if (CredentialNames::of(job).any()) {
    for (const std::string_view name : kCredentialAttributes)
      kept.push_back({std::string(name), classad::Expr(job.evaluate(name))});
  }
  for (const classad::Attribute& attribute : job) {
    if (is_plugin_data(attribute.name)) kept.push_back(attribute);
  }
  return classad::Ad(std::move(kept));
}

std::int64_t requested_disk_bytes(const classad::Ad& job, const classad::Ad& slot) {
  return std::clamp<std::int64_t>(job.integer("RequestDisk", &slot).value_or(0), 0, INT64_MAX / kKiB) * kKiB;
}

// The shadow may add the common files to the input.
bool may_fetch_urls(const classad::Ad& job) {
  const auto has_url = [&](std::string_view list) {
    const classad::Value names = job.evaluate(list);
    return names.text() && lists_cached_scheme(*names.text());
  };
  return has_url("TransferInput") || has_url("CommonInputFiles") || job.contains("CommonInputCatalogs");
}

}  // namespace

WorkerTask refresh_ads_task(const classad::Ad& job, const classad::Ad& slot, const JobSite& site) {
  return {.kind = WorkerTask::Kind::refresh_ads,
          .site = site,
          .job_ad_text = classad::to_long_form(visible_job_ad(job, site)),
          .machine_ad_text = classad::to_long_form_without(slot, is_secret_attribute)};
}

WorkerTask input_task(const classad::Ad& job, const classad::Ad& slot, const JobSite& site,
                      const TransferPeer& peer, const TransferOptions& options) {
  WorkerTask task = refresh_ads_task(job, slot, site);
  task.kind = WorkerTask::Kind::input;
  task.requested_disk_bytes = requested_disk_bytes(job, slot);
  if (site.transfers_files) {
    task.job = transfer_attributes(job);
    task.peer = peer;
    task.options = options;
    // A program of the job's own is not to run beside a download that other jobs will trust.
    if (may_fetch_urls(job) && !task.may_run_own_plugin()) task.cache_owner = job.string("User").value_or("");
  }
  return task;
}

WorkerTask stage_task(const classad::Ad& job, const classad::Ad& slot, JobSite site, const TransferPeer& peer,
                      const TransferOptions& options) {
  site.transfers_files = true;
  WorkerTask task = input_task(job, slot, site, peer, options);
  task.kind = WorkerTask::Kind::stage;
  task.cache_owner.clear();
  // These come with each job's own input.
  for (const char* name : {"Cmd", "TransferInputRemaps", "TransferPlugins", "x509userproxy"})
    task.job.erase(name);
  return task;
}

WorkerTask map_task(const classad::Ad& job, const classad::Ad& slot, const JobSite& site,
                    const WorkerReport& staged) {
  return {.kind = WorkerTask::Kind::map,
          .site = site,
          .manifest = staged.manifest,
          .requested_disk_bytes = requested_disk_bytes(job, slot),
          .pack = staged.pack};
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

bool may_send_to_urls(const classad::Ad& job) {
  return std::ranges::any_of(kOutputUrlAttributes, [&](const char* name) {
    return job.string(name).value_or("").find("://") != std::string::npos;
  });
}

bool needs_output_task(const classad::Ad& job, const JobSite& site, const JobEnd& end,
                       const TransferOptions& options) {
  if (end.cause == JobEnd::Cause::exited && (options.has_wrapper || end.dumped_core())) return true;
  if (!transfers_output(job, site, end)) return false;
  const std::optional<std::vector<std::string>> names = listed_outputs(job, site, end);
  return end.cause == JobEnd::Cause::checkpointed || !names || !names->empty() ||
         !manifest_folder(job).empty();
}

bool JobEnd::dumped_core() const { return WIFSIGNALED(wait_status) && WCOREDUMP(wait_status); }

}  // namespace startd::job
