// The parts of GuardedJob that measure a job, and find the limit that it has passed.
#include <algorithm>
#include <cmath>

#include "agent/guard/guarded_job.h"
#include "agent/guard/open_files.h"
#include "agent/guard/process.h"
#include "agent/guard/task_table.h"
#include "probes/host/allowance.h"

namespace startd::guard {
namespace {

constexpr double kPolledLimitInterval = 0.2;
constexpr double kWitnessInterval = 0.5;
constexpr double kWitnessIntervalPerThread = 0.002;

}  // namespace

CpuTime GuardedJob::cpu_time() const {
  std::optional<CpuTime> counted = cgroup_ ? cgroup_->cpu_time() : std::nullopt;
  if (!counted) {
    const CpuTime living = pid_ == 0 && !has_survivors_ ? CpuTime() : cpu_time_of(processes());
    counted = {reaped_cpu_.user + living.user, reaped_cpu_.system + living.system};
  }
  const CpuTime before = inherited_cpu_.value_or(CpuTime());
  return {counted->user - before.user, counted->system - before.system};
}

std::int64_t GuardedJob::measure_memory(const std::vector<pid_t>& processes) {
  const bool counted = cgroup_ && cgroup_->has_memory();
  const MemoryUse use = counted ? cgroup_->memory() : resident_memory_of(processes);
  most_cache_bytes_ = std::max(most_cache_bytes_, use.cache_bytes);
  // Forked processes share pages. Count those properly before a job is ended for them.
  const bool in_doubt = !counted && guard_.memory_limit_bytes > 0 && use.bytes > guard_.memory_limit_bytes;
  return in_doubt ? proportional_memory_of(processes) : use.bytes;
}

void GuardedJob::sample() {
  if (ending_ || pid_ == 0) return;
  if (std::exchange(pins_again_, false)) (void)apply_cpus();
  const double now = monotonic_seconds();
  if (contained_ && !contained_->is_launched) {
    deadline_ = HUGE_VAL;  // a pull is not the job's doing
    return;
  }
  Sample sample = meter_.last();
  const CpuTime cpu = cpu_time();
  // A job that used no CPU time has not changed. Only a cgroup counts finely enough to tell.
  const bool slept = cgroup_ && sample.processes > 0 && cpu.total() == sample.cpu.total();
  sample.age = now - started_at_;
  sample.cpu = cpu;
  if (!slept || sample.runnable_threads > 0 || !memory_can_follow_.has_value()) {
    const std::vector<pid_t> members = processes();
    const std::vector<pid_t> threads = cgroup_ ? cgroup_->threads() : threads_of(members);
    if (!cgroup_ && guard_.pin) bring_back_strays(threads);
    sample.runnable_threads = count_runnable(threads);
    // The threads of a runtime that is starting are not the job's.
    if (contained_ && starting_) sample.runnable_threads = std::min(sample.runnable_threads, 1);
    sample.threads = static_cast<int>(threads.size());
    sample.processes = static_cast<int>(members.size());
    sample.memory_bytes = measure_memory(members);
    if (may_cross()) memory_can_follow_ = memory_could_follow(members, sample.memory_bytes);
  }
  meter_.add(sample, std::max(guard_.cpu_count, status_.cpus.size()));
  publish_usage();
  const bool polls_memory = guard_.memory_limit_bytes > 0 && !(cgroup_ && cgroup_->has_memory());
  deadline_ = now + meter_.next_interval(polls_memory ? kPolledLimitInterval : HUGE_VAL);
  if (!slept) end_for(find_overrun());
  if (!ending_ && (!slept || table_full_since_)) look_at_task_table(now);
  if (witness_ && !ending_) look_for_shortage(now);
}

void GuardedJob::look_at_task_table(double now) {
  const double patience = patience_with_full_table(meter_.last().threads, guard_.task_table);
  if (std::isinf(patience) || !task_table_is_full(processes(), status_.uid, guard_.task_table))
    return table_full_since_.reset();
  table_full_since_ = table_full_since_.value_or(now);
  if (now >= *table_full_since_ + patience) end_for(Overrun::processes);
}

void GuardedJob::look_for_shortage(double now) {
  // In this order: the kernel counts its victim, signals it, and only later takes its memory.
  ProcessSizes sizes = sizes_of(processes());
  const std::int64_t kills = probes::count_oom_kills();
  if (witness_->is_news(kills)) std::erase_if(sizes, [](const auto& size) { return is_doomed(size.first); });
  if (witness_->lost_a_process(now, kills, sizes)) return end_for(Overrun::shortage);
  // The longer the pause, the likelier that a child's own end falls together with a neighbour's kill.
  if (witness_->has_large_child())
    deadline_ =
        std::min(deadline_, now + kWitnessInterval + meter_.last().threads * kWitnessIntervalPerThread);
}

void GuardedJob::publish_usage() {
  const Usage before = std::exchange(status_.usage, meter_.usage());
  status_.usage.disk_bytes = before.disk_bytes;
  status_.usage.disk_files = before.disk_files;
  status_.oversubscribed = meter_.oversubscribed();
}

Overrun GuardedJob::find_overrun() const {
  if (const Overrun found = cgroup_ ? cgroup_->overrun() : Overrun::none; found != Overrun::none)
    return found;
  const auto exceeds = [](std::int64_t value, std::int64_t limit) { return limit > 0 && value > limit; };
  if (!(cgroup_ && cgroup_->has_memory()) && exceeds(meter_.last().memory_bytes, guard_.memory_limit_bytes)) {
    return Overrun::memory;
  }
  if (exceeds(meter_.last().threads, guard_.process_limit)) return Overrun::processes;
  if (guard_.open_file_limit > 0 && open_files_run_short() &&
      count_descriptors(processes()) > guard_.open_file_limit)
    return Overrun::open_files;
  return guard_.oversubscription.ends_job && meter_.past_grace() ? Overrun::threads : Overrun::none;
}

// Samples can miss a short peak. The kernel knows two others, but both include file cache.
std::int64_t GuardedJob::unsampled_peak() {
  measure_memory({});
  const std::optional<std::int64_t> charged = cgroup_ ? cgroup_->peak_charge() : std::nullopt;
  // Before it kills a job, the kernel has dropped that job's cache.
  if (cgroup_ && cgroup_->has_memory() && status_.overrun == Overrun::memory) {
    return std::max(charged.value_or(0), guard_.memory_limit_bytes);
  }
  if (charged) return std::min(*charged - most_cache_bytes_, largest_process_bytes_);
  return largest_process_bytes_ - most_cache_bytes_;
}

}  // namespace startd::guard
