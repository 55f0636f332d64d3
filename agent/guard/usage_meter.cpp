#include "agent/guard/usage_meter.h"

#include <algorithm>

namespace startd::guard {
namespace {

constexpr double kShortestInterval = 0.05;
constexpr double kLongestBusyInterval = 5;
constexpr double kLongestIdleInterval = 15;
// Reading a thread's state takes about 10 microseconds, so this keeps sampling under 1% of a CPU.
constexpr double kIntervalPerThread = 0.002;
// A burst of processes at the start of a script is no reason for advice.
constexpr double kShortestJudgedAge = 0.5;
constexpr double kIdleCpus = 0.01;

int weighted_median(const std::map<int, double>& weights) {
  double total = 0;
  for (const auto& entry : weights) total += entry.second;
  double below = 0;
  for (const auto& [value, weight] : weights) {
    below += weight;
    if (below >= total / 2) return value;
  }
  return 0;
}

}  // namespace

void UsageMeter::add(const Sample& sample, int cpus) {
  const double interval = sample.age - last_.age;
  if (interval <= 0) return;
  const double limit = rule_.factor * cpus;
  thread_seconds_ += sample.runnable_threads * interval;
  allowed_thread_seconds_ += limit * interval;
  if (sample.runnable_threads > limit) {
    seconds_over_limit_[sample.runnable_threads] += interval;
    usage_.busy_threads = weighted_median(seconds_over_limit_);
  }
  follow_streak(sample, limit);
  usage_.recent_cpus = std::max(0.0, sample.cpu.total() - last_.cpu.total()) / interval;
  last_ = sample;
  account_cpu(sample.age, sample.cpu);
  usage_.processes = sample.processes;
  usage_.memory_bytes = sample.memory_bytes;
  usage_.peak_memory_bytes = std::max(usage_.peak_memory_bytes, sample.memory_bytes);
}

void UsageMeter::finish(double age, CpuTime cpu, std::int64_t peak_memory_bytes) {
  account_cpu(age, cpu);
  usage_.recent_cpus = 0;
  usage_.processes = 0;
  usage_.peak_memory_bytes = std::max(usage_.peak_memory_bytes, peak_memory_bytes);
}

void UsageMeter::account_cpu(double age, CpuTime cpu) {
  usage_.wall_seconds = age;
  usage_.user_seconds = std::max(usage_.user_seconds, cpu.user);
  usage_.system_seconds = std::max(usage_.system_seconds, cpu.system);
  usage_.cpus = age > 0 ? (usage_.user_seconds + usage_.system_seconds) / age : 0;
  // A running thread is runnable, even if no sample caught it.
  usage_.threads = std::max(usage_.cpus, last_.age > 0 ? thread_seconds_ / last_.age : 0);
}

// A streak survives one low sample, such as threads at a barrier, as long as its mean stays too high.
void UsageMeter::follow_streak(const Sample& sample, double limit) {
  const bool over = sample.runnable_threads > limit;
  if (over && !streak_start_) {
    streak_start_ = sample.age;
    streak_excess_ = 0;
  }
  streak_excess_ += (sample.runnable_threads - limit) * (sample.age - last_.age);
  if (!over && (!last_was_over_ || streak_excess_ <= 0)) streak_start_.reset();
  last_was_over_ = over;
  if (over && sample.age - *streak_start_ >= rule_.grace_seconds) past_grace_ = true;
}

bool UsageMeter::oversubscribed() const {
  return past_grace_ || (last_.age >= kShortestJudgedAge && thread_seconds_ > allowed_thread_seconds_);
}

double UsageMeter::next_interval(double longest_when_busy) const {
  const bool busy = last_.runnable_threads > 0 || usage_.recent_cpus > kIdleCpus;
  const double wanted = busy ? std::min({last_.age / 4, kLongestBusyInterval, longest_when_busy})
                             : std::min(last_.age / 2, kLongestIdleInterval);
  return std::max(
      {std::min(wanted, rule_.grace_seconds / 4), kShortestInterval, last_.threads * kIntervalPerThread});
}

}  // namespace startd::guard
