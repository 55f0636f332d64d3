#include "agent/guard/guarded_job.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <tuple>

#include "agent/guard/affinity_filter.h"
#include "agent/guard/cleanup.h"
#include "agent/guard/open_files.h"
#include "agent/guard/page_migration.h"
#include "agent/guard/process.h"
#include "agent/guard/task_table.h"
#include "probes/base/text.h"
#include "probes/host/allowance.h"

namespace startd::guard {
namespace {

constexpr std::size_t kMaxNotes = 32;
constexpr double kPolledLimitInterval = 0.2;
constexpr double kWitnessInterval = 0.5;
constexpr double kWitnessIntervalPerThread = 0.002;
constexpr double kLongestEndingPause = 1;

double to_seconds(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

// In the child, on the parent's `order`. False if the parent has gone.
bool hand_affinity_calls_to(Channel& parent, const Fields& order) {
  Result<Fd> listener = filter_affinity_calls(order.flag("may_disable_setuid"));
  if (listener) {
    std::vector<Fd> fds;
    fds.push_back(*std::move(listener));
    return static_cast<bool>(parent.send_blocking(Fields().add_flag("listener", true), std::move(fds)));
  }
  if (!order.flag("moves_need_filter")) return true;
  return parent.send_blocking(Fields().add("unfiltered", listener.error().message)) &&
         parent.receive_blocking();
}

}  // namespace

void report_failure(Channel& parent, const StartFailure& failure) {
  Fields report;
  report.add_integer("step", static_cast<int>(failure.step)).add("message", failure.error.message);
  (void)parent.send_blocking(report.add_integer("errno", failure.error.code));
}

void cap_limits(const Guard& guard, const Cgroup* cgroup) {
  if (cgroup == nullptr || !cgroup->limits_processes()) cap_processes_of_account(guard.account_process_limit);
  cap_limit(RLIMIT_NOFILE, guard.open_file_limit);
}

std::vector<char*> exec_array(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void add_note(JobStatus& status, std::string note) {
  std::vector<std::string>& notes = status.notes;
  if (notes.size() < kMaxNotes && std::find(notes.begin(), notes.end(), note) == notes.end()) {
    notes.push_back(std::move(note));
  }
}

GuardedJob::GuardedJob(Guard guard, JobStatus& status)
    : guard_(std::move(guard)), status_(status), deadline_(HUGE_VAL), meter_(guard_.oversubscription) {
  status_.phase = Phase::ready;
  status_.pid = status_.wait_status = 0;
  status_.exit_time = 0;
  status_.overrun = Overrun::none;
  status_.oversubscribed = false;
  status_.host_ports.clear();
  status_.portable_mib = 0;
  status_.enforcement = Enforcement::affinity;
  guard_.pin = guard_.pin && !guard_.cpus.own.empty();
  status_.movable = guard_.pin && guard_.movable;
}

Result<> GuardedJob::make_cgroup(const CgroupBase& base, const std::string& tag) {
  tag_ = tag;
  status_.hides_devices = false;
  if (base.kind == Enforcement::affinity) return {};
  cgroup_ = TRY(Cgroup::create(base, tag, guard_));
  status_.enforcement = base.kind;
  status_.hides_devices = !guard_.hidden_devices.empty() && cgroup_->hiding();
  if (!cgroup_->hiding())
    add_note(status_, "the job can open other GPUs: " + cgroup_->hiding().error().message);
  return {};
}

void GuardedJob::hide_other_cpus(std::optional<CpuView>& view, std::string_view cached_cpuinfo) {
  if (view && !view->show(guard_.cpus.own)) std::exchange(view, std::nullopt)->unmount();
  if (!view) {
    Result<CpuView> mounted = CpuView::mount(guard_.cpus.own, cached_cpuinfo);
    if (!mounted) return add_note(status_, "the job sees all CPUs: " + mounted.error().message);
    view = *std::move(mounted);
  }
  view_ = &*view;
}

Result<pid_t> GuardedJob::fork_paused(const BecomeJob& become) {
  auto [ours, theirs] = TRY(make_socket_pair());
  Channel parent(std::move(theirs));
  const auto refused = [&](const Error& why) {
    report_failure(parent,
                   {StartStep::confine, {"the job cannot enter its cgroup: " + why.message, why.code}});
  };
  const pid_t pid = TRY(!cgroup_         ? fork_into(0)
                        : inherited_cpu_ ? cgroup_->fork_guest(refused)
                                         : cgroup_->fork_inside(refused));
  if (pid == 0) {
    ours.reset();
    run_child(std::move(parent), become);
  }
  starting_.emplace(std::move(ours));
  begin(pid);
  return pid;
}

// The filter comes before `become` gives up root, so that setuid programs keep working.
void GuardedJob::run_child(Channel parent, const BecomeJob& become) const {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (survival_.of_all) become_elder();
  const Result<ChannelMessage> order = parent.receive_blocking();
  if (!order || (guard_.pin && !hand_affinity_calls_to(parent, order->fields))) _exit(EXIT_FAILURE);
  cap_limits(guard_, cgroup_ ? &*cgroup_ : nullptr);
  report_failure(parent, become(more_variables(order->fields.flag("hides_devices")), parent.fd()));
  _exit(EXIT_FAILURE);
}

Environment GuardedJob::more_variables(bool hides_devices) const {
  Environment variables = hides_devices ? guard_.variables_if_hidden : Environment();
  if (!cgroup_) set_variable(variables, kTagVariable, tag_);
  return variables;
}

void GuardedJob::begin(pid_t pid) {
  pid_ = status_.pid = pid;
  status_.start_time = seconds_since_1970();
  started_at_ = monotonic_seconds();
  if (!cgroup_ || !cgroup_->has_memory()) witness_.emplace(probes::count_oom_kills(), pid);
  deadline_ = started_at_ + meter_.next_interval(HUGE_VAL);
}

void GuardedJob::hand_over(bool hides_devices) {
  status_.hides_devices = hides_devices;
  guard_ = {.cpus = guard_.cpus, .cpu_count = guard_.cpu_count, .pin = false};
  handed_over_ = true;
  witness_.reset();
}

// Only a cpuset makes the kernel refuse a CPU that the job has lost.
void GuardedJob::let_go() {
  Fields order;
  order.add_flag("may_disable_setuid", may_disable_setuid_).add_flag("hides_devices", status_.hides_devices);
  (void)starting_->send(order.add_flag("moves_need_filter", status_.movable && has_cpuset()));
}

Result<> GuardedJob::adopt(pid_t pid, Fd pidfd) {
  if (!cgroup_) return startd::fail("this agent has no cgroups to offer");
  TRY(cgroup_->attach(pid));
  adopted_ = std::move(pidfd);
  begin(pid);
  TRY(pin());
  status_.phase = Phase::running;
  return {};
}

void GuardedJob::fail(StartFailure failure) {
  if (!failure_) failure_ = std::move(failure);
  kill();
}

void GuardedJob::read_start_reports() {
  while (starting_ || (contained_ && contained_->driver)) {
    Result<std::optional<ChannelMessage>> report = (starting_ ? starting_ : contained_->driver)->receive();
    if (!report) {
      // By exec, or by its end.
      if (starting_ && !failure_) status_.phase = Phase::running;
      starting_.reset();
      if (contained_) contained_->driver.reset();
      return;
    }
    if (!*report) return;
    take_report(**report);
  }
}

void GuardedJob::take_report(ChannelMessage& report) {
  const Fields& fields = report.fields;
  if (fields.has("step")) {
    // A driver is bound to miss a container that we are killing.
    if (contained_ && ending_) return;
    fail({static_cast<StartStep>(fields.integer("step").value_or(0)),
          {fields.text("message"), static_cast<int>(fields.integer("errno").value_or(0))}});
  } else if (fields.has("listener") && report.fds.size() == 1) {
    listeners_.emplace_back(std::move(report.fds.front()));
  } else if (fields.has("unfiltered")) {
    add_note(status_, "the job cannot be moved: " + fields.text("unfiltered"));
    status_.movable = false;
    set_cpus(guard_.cpus);
    let_go();
  } else if (contained_) {
    take_driver_report(report);
  }
}

void GuardedJob::signal(int number) {
  if (pid_ == 0) return;
  if (contained_ && starting_) return kill();  // there is no job yet to take it
  const Fd& process = contained_ ? contained_->process : adopted_;
  const pid_t pid = contained_ ? contained_->pid : pid_;
  if (process) {
    syscall(SYS_pidfd_send_signal, process.get(), number, nullptr, 0);
  } else if (pid > 0) {
    ::kill(pid, number);
  }
}

void GuardedJob::set_suspended(bool suspended) {
  if (starting_) suspend_once_started_ = suspended;
  if (ending_ || status_.phase != (suspended ? Phase::running : Phase::suspended)) return;
  status_.phase = suspended ? Phase::suspended : Phase::running;
  paused_ = false;
  freeze(suspended);
}

void GuardedJob::set_paused(bool paused) {
  if (!ending_ && status_.phase == Phase::running && std::exchange(paused_, paused) != paused) freeze(paused);
}

void GuardedJob::freeze(bool frozen) const {
  if (cgroup_ && cgroup_->freeze(frozen)) return;
  // A second round catches children that were born during the first.
  for (int round = 0; round < 2; ++round) {
    for (const pid_t pid : processes()) ::kill(pid, frozen ? SIGSTOP : SIGCONT);
  }
}

void GuardedJob::kill() {
  if (std::exchange(survivors_, Survivors::none) == Survivors::none && ending_) return;
  if (contained_) contained_->killed_at = monotonic_seconds();
  ending_ = true;
  deadline_ = 0;
}

std::vector<pid_t> GuardedJob::processes() const {
  std::vector<pid_t> members = cgroup_ ? cgroup_->processes() : descendants(spared_);
  std::erase(members, migration_);
  return members;
}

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
  if (!slept || sample.runnable_threads > 0) {
    const std::vector<pid_t> members = processes();
    const std::vector<pid_t> threads = cgroup_ ? cgroup_->threads() : threads_of(members);
    if (!cgroup_ && guard_.pin) bring_back_strays(threads);
    sample.runnable_threads = count_runnable(threads);
    // The threads of a runtime that is starting are not the job's.
    if (contained_ && starting_) sample.runnable_threads = std::min(sample.runnable_threads, 1);
    sample.threads = static_cast<int>(threads.size());
    sample.processes = static_cast<int>(members.size());
    sample.memory_bytes = measure_memory(members);
    if (may_cross()) memory_can_follow_ = memory_can_follow(members, sample.memory_bytes);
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
  if (witness_->lost_a_process(now, probes::count_oom_kills(), sizes_of(processes())))
    return end_for(Overrun::shortage);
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

void GuardedJob::end_for(Overrun overrun) {
  if (overrun == Overrun::none || status_.overrun != Overrun::none) return;
  status_.overrun = overrun;
  kill();
}

std::vector<pollfd> GuardedJob::watched() const {
  if (!has_processes()) return {};
  const std::optional<Channel>& child = starting_ || !contained_ ? starting_ : contained_->driver;
  std::vector<pollfd> fds = {{child ? child->fd() : -1, POLLIN, 0},
                             {cgroup_ && !ending_ ? cgroup_->alarm_fd() : -1, POLLIN, 0},
                             {pid_ != 0 ? adopted_.get() : -1, POLLIN, 0}};
  for (const AffinityListener& listener : listeners_) fds.push_back({listener.fd(), POLLIN, 0});
  return fds;
}

void GuardedJob::child_ended(const EndedChild& child) {
  if (!has_processes()) return;
  const pid_t pid = child.pid;
  if (pid == migration_) return migration_ended(child.wait_status);
  const rusage& usage = child.usage;
  reaped_cpu_.user += to_seconds(usage.ru_utime);
  reaped_cpu_.system += to_seconds(usage.ru_stime);
  // A driver's figure is that of the largest program that it has run, such as the one that converts images.
  if (!contained_ || pid != pid_)
    largest_process_bytes_ = std::max(largest_process_bytes_, usage.ru_maxrss * kKiB);
  if (ending_) deadline_ = 0;
  if (pid != pid_) return;
  pid_ = 0;
  const int wait_status = status_.wait_status = contained_ ? contained_wait_status() : child.wait_status;
  if (witness_ && !ending_ &&
      witness_->ended_it(monotonic_seconds(), probes::count_oom_kills(), wait_status,
                         largest_process_bytes_)) {
    const std::int64_t limit = guard_.memory_limit_bytes;
    end_for(limit > 0 && largest_process_bytes_ - most_cache_bytes_ > limit ? Overrun::memory
                                                                            : Overrun::shortage);
  }
  // While its other processes still show how many it had.
  if (wait_status != 0 && !ending_ && cgroup_ && cgroup_->has_hit_process_limit())
    end_for(Overrun::processes);
  read_start_reports();
  ending_ ? kill() : choose_survivors(wait_status);
}

// False if none is left. A job that runs as root can leave its cgroup, but stays our descendant.
bool GuardedJob::kill_processes() const {
  if (survivors_ != Survivors::none) return kill_all_but_survivors();
  const bool in_cgroup = cgroup_ && cgroup_->kill();
  if (!has_children()) return in_cgroup;
  if (awaits_runtime()) {
    if (pid_ != 0) ::kill(pid_, SIGKILL);
    return true;
  }
  if (!cgroup_ && status_.overrun == Overrun::processes) stop_descendants(spared_);
  const std::vector<pid_t> below = descendants(spared_);
  for (const pid_t pid : below) ::kill(pid, SIGKILL);
  // The lists of children can miss a process that is changing its parent, but wait() cannot.
  return in_cgroup || !below.empty() || spared_ == 0;
}

bool GuardedJob::advance() {
  if (!has_processes()) return false;
  const auto summary = [this] {
    return std::tuple(status_.phase, status_.oversubscribed, status_.notes.size(), status_.portable_mib);
  };
  const auto before = summary();
  read_start_reports();
  answer_affinity_call();
  if (!starting_ && std::exchange(suspend_once_started_, false)) set_suspended(true);
  if (pid_ != 0 && is_readable(adopted_.get())) {
    pid_ = 0;
    kill();
  }
  if (cgroup_ && !ending_ && is_readable(cgroup_->alarm_fd())) end_for(cgroup_->overrun());
  if (!ending_ && monotonic_seconds() >= deadline_) sample();
  publish_portability();
  if (ending_ && monotonic_seconds() >= deadline_) {
    if (kill_processes() || pid_ != 0) {
      deadline_ = monotonic_seconds() + ending_pause_;
      ending_pause_ = std::min(ending_pause_ * 2, kLongestEndingPause);
    } else {
      has_survivors_ = survivors_ != Survivors::none && !processes().empty();
      deadline_ = HUGE_VAL;
      if (!over()) conclude();
    }
  }
  return summary() != before;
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

void GuardedJob::conclude() {
  if (cgroup_) end_for(cgroup_->overrun());
  // The kernel's kill for memory may take the runtime with it.
  if (contained_ && status_.overrun != Overrun::none) failure_.reset();
  if (started_at_ > 0) meter_.finish(monotonic_seconds() - started_at_, cpu_time(), unsampled_peak());
  publish_usage();
  if (!has_survivors_) listeners_.clear();
  status_.exit_time = seconds_since_1970();
  status_.phase = failure_ ? Phase::failed : Phase::exited;
  if (failure_) {
    status_.failed_step = failure_->step;
    status_.failure = failure_->error;
  }
  if (!has_survivors_) deadline_ = HUGE_VAL;
}

}  // namespace startd::guard
