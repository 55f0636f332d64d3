#include "agent/job/transfer/worker_task.h"

#include <sys/wait.h>

#include <algorithm>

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

// Evaluated here, so that a worker has little to parse.
classad::Ad transfer_attributes(const classad::Ad& job) {
  static const std::vector<std::string> kNames = split(kTransferAttributes);
  std::vector<classad::Attribute> kept;
  for (const std::string& name : kNames) {
    if (job.contains(name)) kept.push_back({name, classad::Expr(job.evaluate(name))});
  }
  for (const classad::Attribute& attribute : job) {
    if (is_plugin_data(attribute.name)) kept.push_back(attribute);
  }
  return classad::Ad(std::move(kept));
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
  task.requested_disk_bytes =
      std::clamp<std::int64_t>(job.integer("RequestDisk", &slot).value_or(0), 0, INT64_MAX / kKiB) * kKiB;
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
  return end.cause == JobEnd::Cause::checkpointed || !names || !names->empty() ||
         !manifest_folder(job).empty();
}

bool JobEnd::dumped_core() const { return WIFSIGNALED(wait_status) && WCOREDUMP(wait_status); }

}  // namespace startd::job
