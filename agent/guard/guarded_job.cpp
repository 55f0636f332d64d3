#include "agent/guard/guarded_job.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <tuple>

#include "agent/guard/call_filter.h"
#include "agent/guard/cleanup.h"
#include "agent/guard/page_migration.h"
#include "agent/guard/process.h"
#include "agent/guard/task_table.h"
#include "probes/base/text.h"
#include "probes/host/allowance.h"

namespace startd::guard {
namespace {

constexpr std::size_t kMaxNotes = 32;
constexpr double kLongestEndingPause = 1;

double to_seconds(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

// In the child, on the parent's `order`. False if the parent has gone.
bool hand_calls_to(Channel& parent, const Fields& order) {
  Result<Fd> listener = filter_calls(order.flag("may_disable_setuid"), order.flag("holds_allocations"));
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
  if (!order || (guard_.pin && !hand_calls_to(parent, order->fields))) _exit(EXIT_FAILURE);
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
  order.add_flag("holds_allocations", holds_allocations_);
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
  for (const CallListener& listener : listeners_) fds.push_back({listener.fd(), POLLIN, 0});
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
  answer_calls();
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
