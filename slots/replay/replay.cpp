#include "slots/replay/replay.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <queue>
#include <tuple>

#include "slots/replay/job_queue.h"

namespace startd::replay {
namespace {

class Replay {
 public:
  Replay(std::span<const Job> jobs, const slots::Layout& layout, CpuRule& rule)
      : jobs_(jobs), rule_(rule), queue_(jobs), judge_(layout) {
    for (const slots::SlotSpec& slot : layout.slots) {
      if (slot.backfill) continue;
      slots_.push_back({&slot, slot.resources});
      outcome_.cpus += slot.resources.cpus;
      outcome_.memory_mib += slot.resources.memory_mib;
    }
    outcome_.slots = std::ssize(slots_);
  }

  Result<Outcome> run() && {
    constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();
    for (std::size_t next = 0; next < jobs_.size() || !ends_.empty();) {
      now_ = std::min(next < jobs_.size() ? jobs_[next].queued_at : kNever,
                      ends_.empty() ? kNever : ends_.top().time);
      for (const std::size_t slot : end_jobs()) {
        while (const std::optional<std::size_t> job = queue_.take_oldest_that_fits(slots_[slot].free))
          TRY(start(*job, slot));
      }
      for (; next < jobs_.size() && jobs_[next].queued_at == now_; ++next) TRY(arrive(next));
      judge_.settle();
      // A job that fits no slot leaves no trace in the other figures.
      if (busy_cpus_ == 0 && (outcome_.timeline.empty() || outcome_.timeline.back().cpus == 0)) continue;
      outcome_.timeline.push_back({now_, static_cast<double>(busy_cpus_), static_cast<double>(queue_.size()),
                                   static_cast<double>(judge_.shared_cores())});
    }
    if (outcome_.jobs > 0) sum_up();
    return std::move(outcome_);
  }

 private:
  struct Slot {
    const slots::SlotSpec* spec = nullptr;
    slots::Resources free;
  };
  struct End {
    std::int64_t time = 0;
    std::size_t job = 0;
    std::size_t slot = 0;

    bool operator<(const End& other) const { return std::tie(other.time, other.job) < std::tie(time, job); }
  };

  // A job has all of a static slot.
  const slots::Resources& held_by(std::size_t job, const Slot& slot) const {
    return slot.spec->partitionable ? jobs_[job].amounts : slot.spec->resources;
  }

  // Returns the slots that have more room now.
  std::vector<std::size_t> end_jobs() {
    std::vector<std::size_t> freed;
    for (; !ends_.empty() && ends_.top().time == now_; ends_.pop()) {
      const End& end = ends_.top();
      slots_[end.slot].free += held_by(end.job, slots_[end.slot]);
      busy_cpus_ -= jobs_[end.job].amounts.cpus;
      judge_.stop(end.job);
      follow(rule_.stop(end.job));
      freed.push_back(end.slot);
    }
    return freed;
  }

  Result<> arrive(std::size_t job) {
    const slots::Resources& wanted = jobs_[job].amounts;
    const auto room_in = [](const Slot& slot) { return std::pair(slot.free.cpus, slot.free.memory_mib); };
    const Slot* best = nullptr;
    for (const Slot& slot : slots_) {
      if (fits(wanted, slot.free) && (best == nullptr || room_in(slot) < room_in(*best))) best = &slot;
    }
    if (best != nullptr) return start(job, best - slots_.data());
    if (std::ranges::any_of(slots_, [&](const Slot& slot) { return fits(wanted, slot.spec->resources); })) {
      queue_.add(job);
    } else {
      ++outcome_.too_large;
    }
    return {};
  }

  Result<> start(std::size_t index, std::size_t slot) {
    const Job& job = jobs_[index];
    const slots::Resources& held = held_by(index, slots_[slot]);
    const std::vector<Seating> seatings = TRY(rule_.start(index, job, *slots_[slot].spec, now_));
    judge_.start(index, held.cpus, seatings.front().cpus);
    follow(std::span(seatings).subspan(1));
    slots_[slot].free -= held;
    busy_cpus_ += job.amounts.cpus;
    ends_.push({now_ + job.seconds, index, slot});

    ++outcome_.jobs;
    waits_.push_back(now_ - job.queued_at);
    if (held.cpus > 1) wide_waits_ += static_cast<double>(waits_.back());
    cpu_seconds_ += static_cast<double>(job.amounts.cpus) * static_cast<double>(job.seconds);
    mib_seconds_ += static_cast<double>(job.amounts.memory_mib) * static_cast<double>(job.seconds);
    last_end_without_waiting_ = std::max(last_end_without_waiting_, job.queued_at + job.seconds);
    return {};
  }

  void follow(std::span<const Seating> moves) {
    for (const Seating& move : moves) {
      judge_.move(move.job, move.cpus);
      ++outcome_.moves;
      if (move.crosses) ++outcome_.crossings;
    }
  }

  void sum_up() {
    const auto mean = [](double sum, std::int64_t count) {
      return count > 0 ? sum / static_cast<double>(count) : 0;
    };
    const std::int64_t first = outcome_.timeline.front().time;
    outcome_.seconds = outcome_.timeline.back().time - first;
    outcome_.cpu_use = mean(mean(cpu_seconds_, outcome_.seconds), outcome_.cpus);
    outcome_.memory_use = mean(mean(mib_seconds_, outcome_.seconds), outcome_.memory_mib);
    outcome_.cpu_demand = mean(mean(cpu_seconds_, last_end_without_waiting_ - first), outcome_.cpus);
    outcome_.memory_demand = mean(mean(mib_seconds_, last_end_without_waiting_ - first), outcome_.memory_mib);
    outcome_.locality = judge_.counts();
    std::ranges::sort(waits_);
    outcome_.waits = {.jobs = waits_.end() - std::ranges::upper_bound(waits_, 0),
                      .mean = mean(std::accumulate(waits_.begin(), waits_.end(), 0.0), outcome_.jobs),
                      .wide_mean = mean(wide_waits_, outcome_.locality.wide),
                      .median = waits_[waits_.size() / 2],
                      .p95 = waits_[waits_.size() * 95 / 100],
                      .longest = waits_.back()};
  }

  std::span<const Job> jobs_;
  CpuRule& rule_;
  JobQueue queue_;
  LocalityJudge judge_;
  std::vector<Slot> slots_;
  std::priority_queue<End> ends_;  // the earliest on top
  std::int64_t now_ = 0;
  std::int64_t busy_cpus_ = 0;

  Outcome outcome_;
  std::vector<std::int64_t> waits_;
  double wide_waits_ = 0;
  double cpu_seconds_ = 0;
  double mib_seconds_ = 0;
  std::int64_t last_end_without_waiting_ = 0;
};

}  // namespace

Result<Outcome> replay(std::span<const Job> jobs, const slots::Layout& layout, CpuRule& rule) {
  return Replay(jobs, layout, rule).run();
}

std::vector<Moment> resampled(std::span<const Moment> timeline, std::int64_t start, std::int64_t end,
                              int count) {
  const double width = static_cast<double>(std::max<std::int64_t>(end - start, 1)) / count;
  std::vector<Moment> parts(count);
  for (int part = 0; part < count; ++part) parts[part].time = start + static_cast<std::int64_t>(part * width);
  for (std::size_t i = 0; i + 1 < timeline.size(); ++i) {
    // Both in parts.
    const double from = static_cast<double>(timeline[i].time - start) / width;
    const double to = static_cast<double>(timeline[i + 1].time - start) / width;
    for (auto part = static_cast<int>(from); part < count && part < to; ++part) {
      const double weight = std::min<double>(to, part + 1) - std::max<double>(from, part);
      parts[part].cpus += weight * timeline[i].cpus;
      parts[part].waiting_jobs += weight * timeline[i].waiting_jobs;
      parts[part].shared_cores += weight * timeline[i].shared_cores;
    }
  }
  return parts;
}

}  // namespace startd::replay
