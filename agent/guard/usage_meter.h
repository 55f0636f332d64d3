// Turns samples of a job into its usage, judges oversubscription, and says when to sample next. Pure.
#pragma once

#include <map>
#include <optional>

#include "agent/guard/job_spec.h"
#include "agent/guard/job_status.h"
#include "agent/guard/process_tree.h"

namespace startd::guard {

struct Sample {
  double age = 0;  // seconds since the job started
  CpuTime cpu;     // since then
  int runnable_threads = 0;
  int threads = 0;
  int processes = 0;
  std::int64_t memory_bytes = 0;
};

class UsageMeter {
 public:
  explicit UsageMeter(const OversubscriptionRule& rule = {}) : rule_(rule) {}

  // `cpus` is how many the job has at this moment.
  void add(const Sample& sample, int cpus);
  // The last reading, when the threads are gone. `peak_memory_bytes` may be one that no sample saw.
  void finish(double age, CpuTime cpu, std::int64_t peak_memory_bytes);

  const Usage& usage() const { return usage_; }
  const Sample& last() const { return last_; }
  // It has had too many runnable threads for the whole grace period.
  bool past_grace() const { return past_grace_; }
  // That, or too many on average: a job shorter than the grace period gets advice too.
  bool oversubscribed() const;
  // Seconds. Short while the job is young, long while it sleeps. `longest_when_busy` can shorten it.
  double next_interval(double longest_when_busy) const;

 private:
  void account_cpu(double age, CpuTime cpu);
  void follow_streak(const Sample& sample, double limit);

  OversubscriptionRule rule_;
  Usage usage_;
  Sample last_;
  double thread_seconds_ = 0;
  double allowed_thread_seconds_ = 0;
  std::map<int, double> seconds_over_limit_;  // by the number of runnable threads
  std::optional<double> streak_start_;
  double streak_excess_ = 0;
  bool last_was_over_ = false;
  bool past_grace_ = false;
};

}  // namespace startd::guard
