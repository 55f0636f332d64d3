#include "agent/root/supervisor/disk_meter.h"

#include <sys/stat.h>

#include <csignal>

#include "agent/guard/open_files.h"
#include "agent/root/supervisor/pacing.h"
#include "agent/root/supervisor/project_quota.h"
#include "probes/host/privileges.h"
#include "probes/host/readings.h"

namespace startd::root {
namespace {

// Commands wait for at most this many entries of a sandbox being measured.
constexpr int kEntriesPerTurn = 1000;
constexpr double kRestsPerWalk = 10;
constexpr double kSecondsBetweenLimitChecks = 1;

bool is_full(int folder) {
  const probes::DiskSpace disk = probes::read_disk_space(folder).value_or({});
  return disk.total_bytes > 0 && (disk.free_bytes < guard::kNoRoom.bytes ||
                                  (disk.total_inodes > 0 && disk.free_inodes < guard::kNoRoom.inodes));
}

}  // namespace

void DiskMeter::refresh() {
  if (!walk_ && guard::monotonic_seconds() >= next_walk_) measure();
}

void DiskMeter::survey(std::int64_t number, std::int64_t keep_free_bytes) {
  if (context_.sandbox() == nullptr) return;
  status_.disk_free_after_trim = context_.make_room_for_jobs(keep_free_bytes);
  const bool is_under_way = walk_ && (owed_survey_ || privileges().switches_users);
  owed_survey_ = number;
  if (!is_under_way) measure();  // a slow one would never end
}

void DiskMeter::job_ended() {
  const Sandbox* sandbox = context_.sandbox();
  if (sandbox == nullptr) return;
  status_.found_disk_full = status_.wait_status != 0 && is_full(sandbox->parent.get());
  if (const std::optional<JobDisk>& disk = context_.disk();
      disk && status_.overrun == guard::Overrun::none && content_ == Content::kept) {
    if (is_past_limit()) {
      status_.overrun = guard::Overrun::disk;
    } else if (disk->volume() && !disk->volume()->is_intact()) {
      status_.overrun = guard::Overrun::lost_writes;
    }
  }
  measure();
}

void DiskMeter::discard() {
  content_ = Content::doomed;
  walk_.reset();
  status_.usage.disk_bytes = std::max(status_.usage.disk_bytes, status_.disk_taken.bytes);
}

void DiskMeter::measure() {
  const Sandbox* sandbox = context_.sandbox();
  if (sandbox == nullptr || content_ != Content::kept) return;
  const std::optional<JobDisk>& disk = context_.disk();
  if (!disk) {
    guard::TreeWalk::HoldStill hold;
    if (!privileges().switches_users && (owed_survey_ || status_.found_disk_full))
      hold = [this](bool still) { hold_still(still); };
    walk_.emplace(sandbox->parent.get(), sandbox->name, guard::TreeWalk::Purpose::measure, std::move(hold));
    walk_began_ = guard::monotonic_seconds();
    return;
  }
  const guard::Room use = disk->use(*sandbox);
  // Until the limit is known to be passed, the excess may be what XFS has allocated ahead.
  const bool is_within_limit = disk->limit_bytes() > 0 && status_.overrun != guard::Overrun::disk;
  conclude(is_within_limit ? std::min(use.bytes, disk->limit_bytes()) : use.bytes,
           {use.bytes, disk->volume() ? 1 : use.inodes}, use.inodes);
}

// A transfer must not see a changed mode either. A pause that the daemon has asked for goes on.
void DiskMeter::hold_still(bool still) {
  if (const pid_t worker = context_.worker().pid(); worker != 0) kill(-worker, still ? SIGSTOP : SIGCONT);
  if (still) has_paused_job_ = job_ && !job_->is_paused();
  if (has_paused_job_) job_->set_paused(still);
}

void DiskMeter::conclude(std::int64_t apparent_bytes, guard::Room taken, std::int64_t files) {
  // The daemon may not yet have judged by what the last survey found in closed folders.
  if (const guard::Room& known = status_.disk_taken;
      walk_ && !owed_survey_ && !walk_->outcome() && walk_->outcome().error().code == EACCES)
    taken = {std::max(taken.bytes, known.bytes), std::max(taken.inodes, known.inodes)};
  if (struct stat info{};
      walk_ && owed_survey_ && job_is_alive() && fstat(context_.sandbox()->parent.get(), &info) == 0) {
    const guard::Room deleted = guard::deleted_files_of(job_->processes(), info.st_dev);
    taken = {taken.bytes + deleted.bytes, taken.inodes + deleted.inodes};
  }
  status_.disk_survey = std::exchange(owed_survey_, std::nullopt).value_or(status_.disk_survey);
  status_.disk_taken = taken;
  status_.disk_shared_bytes = walk_ ? walk_->shared_bytes() : 0;
  status_.usage.disk_bytes = apparent_bytes;
  status_.usage.disk_files = files;
  if (const double now = guard::monotonic_seconds(); walk_)
    next_walk_ = now + std::max(pause_after_measuring(status_.usage.wall_seconds, files),
                                kRestsPerWalk * (now - walk_began_));
  walk_.reset();
  changed_ = true;
}

bool DiskMeter::is_past_limit() {
  const JobDisk& disk = *context_.disk();
  const Sandbox& sandbox = *context_.sandbox();
  if (!disk.is_past_limit(sandbox)) return false;
  if (disk.volume()) return true;
  // Or its next write would allocate ahead again.
  job_->set_paused(true);
  trim_project(sandbox.folder.get(), disk.project());
  const bool is_past = disk.is_past_limit(sandbox);
  job_->set_paused(false);
  return is_past;
}

void DiskMeter::check_limit() {
  const double now = guard::monotonic_seconds();
  if (!job_is_alive()) {
    limit_check_ = HUGE_VAL;
  } else if (now >= limit_check_ || std::isinf(limit_check_)) {
    limit_check_ = now + kSecondsBetweenLimitChecks;
    if (is_past_limit()) job_->end_for(guard::Overrun::disk);
  }
}

bool DiskMeter::advance() {
  if (context_.sandbox() == nullptr) return false;
  if (context_.disk()) check_limit();
  if (walk_ && walk_->advance(kEntriesPerTurn))
    conclude(walk_->bytes(), {walk_->allocated_bytes(), walk_->files()}, walk_->files());
  if (content_ == Content::doomed && !job_is_alive()) {
    guard::empty_folder(context_.sandbox()->folder.get());
    content_ = Content::discarded;
    status_.disk_taken = {};
    changed_ = true;
  }
  return std::exchange(changed_, false);
}

}  // namespace startd::root
