// What an activation tells `agent status`, `agent why` and the history.
#include <algorithm>

#include "agent/daemon/claims/activation.h"
#include "agent/daemon/claims/job_report.h"

namespace startd::daemon {
namespace {

// A worker runs as the job's user, and can say anything.
constexpr std::int64_t kMostTransferredBytes = std::int64_t{1} << 50;

// Empty while the job simply runs.
std::string_view stage_word(const job::Life& life, bool transfers) {
  using Stage = job::Life::Stage;
  if (life.stage == Stage::over) return "Over";
  if (life.shadow == job::Life::Shadow::awaited) return "Unlinked";
  if (life.stage == Stage::running) return "";
  if (!life.was_started) return transfers ? "Input" : "Waiting";
  if (transfers || life.stage == Stage::pausing) return "Output";
  return life.has_exited ? "Ending" : "Starting";
}

}  // namespace

void Activation::count_transfer(job::WorkerTask::Kind kind, std::int64_t bytes) {
  const bool is_input = kind == job::WorkerTask::Kind::input;
  std::int64_t& total = is_input ? input_bytes_ : output_bytes_;
  const std::int64_t more = std::clamp<std::int64_t>(bytes, 0, kMostTransferredBytes - total);
  total += more;
  owner_.table.status().tally.note_transfer(is_input, more);
}

void Activation::describe_transfers(classad::Ad& ad) const {
  if (input_bytes_ > 0) ad.set("InputBytes", input_bytes_);
  if (output_bytes_ > 0) ad.set("OutputBytes", output_bytes_);
}

void Activation::describe(classad::Ad& slot_ad) const {
  if (status_ && !life_.has_exited) slot_ad.update(present_use(*status_));
  describe_transfers(slot_ad);
  const bool transfers = task_->worker && life_.stage != job::Life::Stage::running;
  if (const std::string_view stage = stage_word(life_, transfers); !stage.empty())
    slot_ad.set("JobStage", stage);
  if (!transfers) return;
  const job::WorkerProgress& progress = task_->worker->progress();
  slot_ad.set("TransferQueued", progress.queued);
  slot_ad.set("TransferredFiles", progress.files);
  slot_ad.set("TransferredBytes", std::clamp<std::int64_t>(progress.bytes, 0, kMostTransferredBytes));
  slot_ad.set("TransferSeconds",
              std::chrono::duration<double>(loop::Clock::now() - task_->worker->began()).count());
}

job::Ending Activation::ending() const {
  const std::int64_t success = owner_.job.integer("JobSuccessExitCode").value_or(0);
  return job::ending_of(life_, {status(), blamed_, given_up_, static_cast<int>(success)});
}

}  // namespace startd::daemon
