#include "agent/daemon/claims/disk_guard.h"

#include <algorithm>
#include <set>

#include "agent/guard/file_store.h"
#include "probes/host/readings.h"

namespace startd::daemon {
namespace {

// A supervisor that takes longer is judged when it answers, and the others without it.
constexpr std::chrono::seconds kLongestSurvey{30};
// A job that fails this soon after the disk was full has likely failed for that.
constexpr std::chrono::seconds kFullDiskAftermath{60};
constexpr double kPauseWithoutReading = 10;
constexpr double kPauseAfterDenial = 0.1;
constexpr double kPauseWhileWishesWait = 0.05;
// By then a granted call has taken its room, or is as slow as a writer.
constexpr std::chrono::seconds kTimeToAllocate{1};
constexpr std::chrono::seconds kShortJob{1};
constexpr const char* kSurveyCommand = "survey_disk";

void add_room(guard::Room& sum, const guard::Room& more) {
  sum = {sum.bytes + more.bytes, sum.inodes + more.inodes};
}

double seconds_between(loop::Clock::time_point from, loop::Clock::time_point to) {
  return std::chrono::duration<double>(to - from).count();
}

}  // namespace

job::DiskUser DiskGuard::Entry::user() const {
  using Stage = job::DiskUser::Stage;
  if (job.supervision == nullptr || is_discarded) return {0, taken_at_last, Stage::leaving};
  const guard::JobStatus& status = job.supervision->status();
  if (job.supervision->is_gone() || was_denied) return {0, status.disk_taken, Stage::leaving};
  // A supervisor of 0.1.0 knows only the files' apparent sizes, and cannot be made to look again.
  return {job.promised_bytes,
          status.disk_taken,
          job.has_ended() ? Stage::finishing : Stage::growing,
          job.supervision->obeys(kSurveyCommand),
          status.disk_shared_bytes,
          wish().bytes};
}

guard::DiskWish DiskGuard::Entry::wish() const {
  if (job.supervision == nullptr || job.supervision->is_gone() || is_discarded) return {};
  const guard::DiskWish& wish = job.supervision->status().disk_wish;
  return wish.bytes > 0 && wish.number != grant.wish.number ? wish : guard::DiskWish();
}

DiskGuard::DiskGuard(Services& services)
    : services_(services),
      timer_(services.loop, {}, [this] { read(); }),
      follow_surveys_(services.loop, [this] {
        for (const auto& [device, volume] : volumes_) follow_survey(device);
      }) {}

std::vector<DiskGuard::Entry*> DiskGuard::entries_on(Device device) {
  std::vector<Entry*> found;
  for (Entry& entry : entries_) {
    if (const auto known = devices_.find(entry.job.folder);
        known != devices_.end() && known->second == device)
      found.push_back(&entry);
  }
  return found;
}

job::DiskState DiskGuard::state_of(const job::DiskReading& reading, const std::vector<Entry*>& entries,
                                   const guard::Room& denied) {
  job::DiskState state{.reading = reading, .denied = denied};
  for (const Entry* entry : entries) state.users.push_back(entry->user());
  return state;
}

DiskGuard::Volume* DiskGuard::volume_of(const Entry& entry) {
  const auto known = devices_.find(entry.job.folder);
  return known != devices_.end() ? &volumes_.at(known->second) : nullptr;
}

// Only before a reading that shows their room as free. A supervisor's record goes after its sandbox.
void DiskGuard::forget_the_gone() {
  if (std::ranges::any_of(volumes_, [](const auto& volume) { return volume.second.is_surveyed(); })) return;
  for (Entry& entry : entries_) {
    if (entry.is_discarded && entry.job.supervision &&
        entry.job.supervision->status().disk_taken == guard::Room())
      entry.taken_at_last = {};
  }
  const auto has_left = [](const Entry& entry) { return entry.job.supervision == nullptr; };
  if (std::ranges::none_of(entries_, has_left)) return;
  const std::vector<std::string> alive = root::list_supervisors(services_.jobs_folder);
  std::erase_if(entries_, [&](const Entry& entry) {
    return has_left(entry) && std::ranges::count(alive, entry.supervisor) == 0;
  });
}

void DiskGuard::plan_reading() {
  if (is_reading_ || entries_.empty()) return;
  const Time now = loop::Clock::now();
  double pause = denied_.empty() ? kPauseWithoutReading : kPauseAfterDenial;
  for (const auto& [device, volume] : volumes_) {
    pause = std::min(pause,
                     job::seconds_to_next_reading(state_of(volume.reading, entries_on(device), volume.denied),
                                                  seconds_between(volume.at_rest_since, now)));
  }
  for (const Entry& entry : entries_) {
    if (const guard::DiskWish wish = entry.wish(); wish.bytes > 0)
      pause = std::min(pause, wish.number == entry.wish_seen ? kPauseWhileWishesWait : 0);
  }
  Time due = asked_at_ + std::chrono::ceil<loop::Duration>(std::chrono::duration<double>(pause));
  // Where there is no hurry, a short job is gone before it costs a thread.
  if (pause >= kPauseWithoutReading && !volumes_.empty()) due = std::max(due, now + kShortJob);
  if (due_ && *due_ <= due) return;
  due_ = due;
  timer_.restart(std::max(std::chrono::ceil<loop::Duration>(due - now), loop::Duration()));
}

// Away from the loop, since a file system may hang.
void DiskGuard::read() {
  due_.reset();
  forget_the_gone();
  if (entries_.empty()) denied_.clear();
  if (entries_.empty() || std::exchange(is_reading_, true)) return;
  asked_at_ = loop::Clock::now();
  std::set<std::string> folders;
  for (Entry& entry : entries_) {
    folders.insert(entry.job.folder);
    entry.wish_seen = entry.wish().number;
  }
  const auto ask = [folders] {
    Readings readings;
    for (const std::string& folder : folders) {
      if (const Result<probes::DiskSpace> space = probes::read_disk_space(folder)) {
        readings[folder] = {space->device,
                            {{space->free_bytes, space->free_inodes},
                             {space->total_bytes, space->total_inodes},
                             guard::FileStore::bytes_in(folder + "/" + guard::kFileCacheFolder)}};
      }
    }
    return readings;
  };
  question_ = loop::in_background(services_.loop, ask, [this](const Readings& readings) {
    std::map<Device, job::DiskReading> by_device;
    for (const auto& [folder, found] : readings) {
      devices_[folder] = found.first;
      volumes_.try_emplace(found.first);
      by_device.insert(found);
      if (const auto denied = denied_.find(folder); denied != denied_.end())
        add_room(volumes_.at(found.first).denied, denied->second);
    }
    denied_.clear();
    for (const auto& [device, reading] : by_device) on_reading(device, reading);
    is_reading_ = false;
    plan_reading();
  });
}

void DiskGuard::on_reading(Device device, const job::DiskReading& reading) {
  const Time now = loop::Clock::now();
  Volume& volume = volumes_.at(device);
  const guard::Room earlier = std::exchange(volume.reading, reading).free;
  const double interval = seconds_between(std::exchange(volume.read_at, now), now);
  const std::vector<Entry*> entries = entries_on(device);
  if (reading.is_full() && entries.size() > 1) volume.full_at = now;

  if (job::has_moved(volume.free_at_rest, reading.free)) {
    volume.free_at_rest = reading.free;
    volume.at_rest_since = now;
  }

  const job::DiskState state = state_of(reading, entries, volume.denied);
  if (!volume.is_surveyed()) {
    volume.denied = {};
    const bool wishes_need_survey = answer_wishes(entries, state);
    if (!wishes_need_survey && job::is_roomy(state)) return volume.survey.reset();
    std::optional<job::DiskSurvey> last;
    if (volume.survey) {
      const auto was_asked = [&](const Entry* entry) { return entry->survey == volume.survey->number; };
      last = {volume.survey->reading.free, seconds_between(volume.survey->began, now),
              std::ranges::all_of(entries, was_asked), volume.survey->duration};
    }
    if (!wishes_need_survey && !job::survey_is_due(state, last)) return;
    begin_survey(volume, entries, state);
  }
  if (job::fills_too_fast(state, earlier, interval, volume.survey->duration)) {
    for (Entry* entry : entries) {
      if (entry->user().stage == job::DiskUser::Stage::growing && entry->job.supervision->obeys("pause") &&
          !std::exchange(entry->is_paused, true))
        entry->job.supervision->command().set_paused(true);
    }
  }
  follow_survey(device);
}

bool DiskGuard::answer_wishes(const std::vector<Entry*>& entries, const job::DiskState& state) {
  const std::int64_t free = state.reading.free.bytes;
  std::int64_t just_granted = 0;
  std::vector<std::size_t> waiting;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (const Grant& grant = entries[i]->grant; asked_at_ < grant.given_at + kTimeToAllocate)
      just_granted += std::clamp<std::int64_t>(free - grant.free_once_taken, 0, grant.wish.bytes);
    if (entries[i]->wish().bytes > 0) waiting.push_back(i);
  }
  const auto is_surveyed = [&](std::size_t i) {
    return entries[i]->wish().number == entries[i]->wish_surveyed;
  };
  // What a survey has found holds only until other wishes are granted.
  std::ranges::sort(waiting, {},
                    [&](std::size_t i) { return std::pair(!is_surveyed(i), entries[i]->wish().bytes); });
  for (const std::size_t i : waiting) {
    const job::WishAnswer answer = job::answer_to_wish(state, i, just_granted, is_surveyed(i));
    if (answer == job::WishAnswer::survey) {
      for (Entry* entry : entries) entry->wish_surveyed = entry->wish().number;
      return true;
    }
    if (answer == job::WishAnswer::wait) continue;
    const guard::DiskWish wish = entries[i]->wish();
    just_granted += wish.bytes;
    entries[i]->grant = {wish, free - just_granted, loop::Clock::now()};
    entries[i]->job.supervision->command().grant_disk(wish.number);
  }
  return false;
}

void DiskGuard::begin_survey(Volume& volume, const std::vector<Entry*>& entries,
                             const job::DiskState& state) {
  const Time now = loop::Clock::now();
  // No earlier daemon has used this number.
  const std::int64_t number = now.time_since_epoch().count();
  volume.survey =
      Volume::Survey{number, now, volume.reading, state.denied, volume.survey ? volume.survey->duration : 0};
  const std::int64_t keep_free = job::bytes_to_keep_free(state);
  for (Entry* entry : entries) {
    entry->survey = number;
    const job::DiskUser user = entry->user();
    entry->owes_survey = user.stage == job::DiskUser::Stage::growing && user.is_measured;
    if (entry->owes_survey) entry->job.supervision->command().survey_disk(number, keep_free);
  }
}

void DiskGuard::follow_survey(Device device) {
  Volume& volume = volumes_.at(device);
  std::optional<Volume::Survey>& survey = volume.survey;
  if (!survey || survey->is_complete) return;
  const std::vector<Entry*> entries = entries_on(device);
  const auto let_go = [](Entry* entry) {
    if (std::exchange(entry->is_paused, false)) entry->job.supervision->command().set_paused(false);
  };
  job::DiskState state = state_of(survey->reading, entries, survey->denied);
  bool is_complete = true;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    job::DiskUser& user = state.users[i];
    if (entries[i]->wish().number != entries[i]->wish_surveyed) user.wished_bytes = 0;  // it has come since
    if (user.stage == job::DiskUser::Stage::growing && entries[i]->owes_survey &&
        entries[i]->job.supervision->status().disk_survey != survey->number) {
      is_complete = user.is_measured = false;
    } else if (!job::is_past_promise(user, survey->reading)) {
      let_go(entries[i]);
    }
  }
  if (!is_complete && (survey->is_over || loop::Clock::now() < survey->began + kLongestSurvey)) return;
  survey->is_over = true;
  survey->is_complete = is_complete;
  survey->duration = seconds_between(survey->began, loop::Clock::now());

  // Room may have come back during a long one.
  state.reading.free = {std::max(state.reading.free.bytes, volume.reading.free.bytes),
                        std::max(state.reading.free.inodes, volume.reading.free.inodes)};
  // The supervisors have trimmed the cache since that reading.
  for (const Entry* entry : entries) {
    if (const Supervision* supervision = entry->job.supervision;
        supervision != nullptr && supervision->status().disk_survey == survey->number)
      state.reading.free.bytes =
          std::max(state.reading.free.bytes, supervision->status().disk_free_after_trim);
  }
  state = job::with_wishes_granted(std::move(state));
  std::vector<std::pair<std::function<void(job::Hold)>, job::Hold>> holds;
  while (std::optional<job::DiskCulprit> culprit = job::find_culprit(state)) {
    Entry& entry = *entries[culprit->user];
    state.users[culprit->user].stage = job::DiskUser::Stage::leaving;
    entry.taken_at_last = entry.user().taken;
    entry.is_discarded = true;
    entry.is_paused = false;
    holds.emplace_back(entry.job.hold, std::move(culprit->hold));
  }
  std::ranges::for_each(entries, let_go);
  for (auto& [hold, why] : holds) hold(std::move(why));
}

DiskGuard::Watch::Watch(DiskGuard& guard, Job job) : guard_(guard) {
  std::string supervisor = job.supervision->id();
  entry_ = guard_.entries_.insert(guard_.entries_.end(), {std::move(job), std::move(supervisor)});
  if (Volume* volume = guard_.volume_of(*entry_)) volume->at_rest_since = began_;
  guard_.plan_reading();
}

DiskGuard::Watch::~Watch() {
  const Volume* volume = guard_.volume_of(*entry_);
  entry_->taken_at_last = entry_->user().taken;
  entry_->job = {.folder = std::move(entry_->job.folder)};
  entry_->is_paused = false;
  if (volume != nullptr && volume->survey && !volume->survey->is_complete) guard_.follow_surveys_.schedule();
  // Jobs may end by the hundred between two readings.
  constexpr guard::Room kNotWorthAwaiting{kMiB, 100};
  if (entry_->taken_at_last.bytes < kNotWorthAwaiting.bytes &&
      entry_->taken_at_last.inodes < kNotWorthAwaiting.inodes)
    guard_.entries_.erase(entry_);
}

void DiskGuard::Watch::on_status() {
  const Volume* volume = guard_.volume_of(*entry_);
  if (volume != nullptr && volume->survey && !volume->survey->is_complete) guard_.follow_surveys_.schedule();
  if (entry_->wish().bytes > 0) guard_.plan_reading();
}

std::optional<job::Verdict> DiskGuard::Watch::blame_for(const guard::JobStatus& ended) {
  if (ended.wait_status == 0) return std::nullopt;
  // A new daemon may hear of the end before its first reading.
  const Volume* volume = guard_.volume_of(*entry_);
  const bool was_full = volume != nullptr && volume->full_at && *volume->full_at >= began_ &&
                        loop::Clock::now() < *volume->full_at + kFullDiskAftermath;
  if (!ended.found_disk_full && !was_full) return std::nullopt;
  const job::DiskUser user = entry_->user();
  job::Verdict verdict =
      job::blame_for_full_disk(user, volume != nullptr ? volume->reading : job::DiskReading());
  // It was too quick for us. The room that it gives back must not spare the job that has taken the rest.
  if (verdict.party == job::Party::node && ended.found_disk_full) {
    entry_->was_denied = true;
    add_room(guard_.denied_[entry_->job.folder], user.taken);
    guard_.plan_reading();
  }
  return verdict;
}

}  // namespace startd::daemon
