#include "agent/local/local_watcher.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "agent/guard/cleanup.h"
#include "agent/guard/guarded_job.h"
#include "agent/guard/job_messages.h"
#include "agent/guard/process.h"
#include "agent/guard/setuid_programs.h"
#include "probes/base/arguments.h"
#include "probes/base/text.h"
#include "probes/host/privileges.h"

namespace startd::local {
namespace {

guard::StartFailure exec_local_job(const LocalJob& job, const guard::Environment& more_variables,
                                   const CallerSignals& signals) {
  const guard::Environment environment = guard::with_variables(job.environment, more_variables);
  const std::string& name = job.command.front();
  signals.restore();
  execvpe(name.c_str(), exec_array(job.command).data(), exec_array(environment).data());
  const int code = errno;
  if (code == ENOENT && name.find('/') == std::string::npos) {
    return {guard::StartStep::exec, {printable(name) + ": command not found", code}};
  }
  return {guard::StartStep::exec, system_error(code, "cannot run " + printable(name))};
}

class Watcher {
 public:
  Watcher(const LocalJob& spec, SlotHold& hold, Channel caller)
      : spec_(spec), hold_(hold), caller_(std::move(caller)), job_(spec.guard, status_) {}

  void run(const CallerSignals& signals) {
    if (const Result<> started = start(signals); !started)
      job_.fail({guard::StartStep::confine, started.error()});
    while (!job_.over()) {
      wait();
      advance();
    }
    note_failure(guard::remove_job_groups(cleanup_));
    guard::leave_own_leaf(cgroups_.own_leaf);
    hold_.release(status_);
    tell_caller(Fields().add("status", encode(status_).encode()).add("cpus", encode(job_.cpus()).encode()));
  }

 private:
  Result<> start(const CallerSignals& signals) {
    children_ = TRY(guard::watch_signals({SIGCHLD}));
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (const Result<> confined = hold_.offers_adoption() ? use_cgroups({}) : find_cgroups(); !confined) {
      guard::add_note(status_, "the job gets no cgroup: " + confined.error().message);
      note_failure(guard::remove_job_groups(cleanup_));
      TRY(use_cgroups({.own_leaf = cgroups_.own_leaf}));
    }
    // Containers often forbid namespaces. That is no more worth a warning than not being root.
    if (privileges().mounts && job_.wants_hidden_cpus() && guard::enter_view_namespace())
      job_.hide_other_cpus(view_, {});
    // The job is born into the caller's process group and with its settings, so ours change only afterwards.
    const pid_t pid = TRY(job_.fork_paused(
        [&](const guard::Environment& more, int) { return exec_local_job(spec_, more, signals); }));
    // From here on, signals to the caller's group reach the job too.
    tell_caller(Fields().add_integer("started", pid));
    setsid();
    guard::set_process_title("startd-job", spec_.command.front());
    if (privileges().switches_users) guard::set_oom_score(-1000);
    const bool adopted = hold_.offers_adoption() && TRY(hold_.adopt(pid, status_.movable));
    if (adopted) job_.hand_over(hold_.hides_devices());
    if (filter_outweighs_setuid(adopted)) job_.allow_disabling_setuid();
    TRY(job_.pin());
    job_.let_go();
    return {};
  }

  // Borrowing is the user's own choice. In a cpuset, only the filter lets a program name CPUs that it lacks.
  bool filter_outweighs_setuid(bool adopted) const {
    if (spec_.needs_setuid) return false;
    if (!spec_.guard.cpus.borrowed.empty()) return true;
    return adopted && (status_.movable || !guard::has_setuid_container_helpers());
  }

  Result<> find_cgroups() {
    return use_cgroups(TRY(guard::establish_cgroups(spec_.cgroups, {getppid(), getpid()}, getpid())));
  }

  Result<> use_cgroups(guard::CgroupBase base) {
    cgroups_ = std::move(base);
    const std::string tag = fmt::format("run-{}-{:.0f}", getpid(), guard::seconds_since_1970() * 1e6);
    cleanup_ = guard::cleanup_record(cgroups_, tag, !spec_.guard.hidden_devices.empty());
    hold_.keep_cleanup_record(cleanup_);
    tell_caller(Fields().add("traces", cleanup_.encode()).add("leaf", cgroups_.own_leaf));
    return job_.make_cgroup(cgroups_, tag);
  }

  void wait() {
    std::vector<pollfd> fds = job_.watched();
    fds.push_back({children_.get(), POLLIN, 0});
    fds.push_back({caller_ ? caller_->fd() : -1, POLLIN, 0});
    fds.push_back({hold_.fd(), POLLIN, 0});
    poll(fds.data(), fds.size(), guard::milliseconds_until(job_.deadline()));
    if (fds.back().revents != 0)
      note_failure(hold_.read_update([this](const guard::CpuAssignment& cpus) { job_.set_cpus(cpus); }));
  }

  void advance() {
    while (guard::next_signal(children_.get()) != 0) {
    }
    while (const std::optional<guard::EndedChild> child = guard::reap_child()) job_.child_ended(*child);
    read_caller();
    const double sampled_at = status_.usage.wall_seconds;
    job_.advance();
    if (status_.phase == guard::Phase::running && !std::exchange(announced_, true)) hold_.started(status_);
    if (status_.phase == guard::Phase::running && status_.usage.wall_seconds != sampled_at)
      hold_.sampled(status_);
  }

  void read_caller() {
    while (caller_) {
      const Result<std::optional<ChannelMessage>> message = caller_->receive();
      if (!message) {
        // It was killed. Nobody waits for the job any more.
        caller_.reset();
        return job_.kill();
      }
      if (!*message) return;
      pass_on((*message)->fields);
    }
  }

  void pass_on(const Fields& order) {
    const int number = static_cast<int>(order.integer("signal").value_or(0));
    const bool job_has_it = order.integer("sent_to_group") == getpgid(status_.pid);
    // The group's SIGCONT may have overtaken our SIGTSTP, which would leave the job stopped.
    const bool ends_our_stop = number == SIGCONT && std::exchange(passed_on_stop_, false);
    if (job_has_it && !ends_our_stop) return;
    if (number == SIGTSTP) passed_on_stop_ = true;
    job_.signal(number);
  }

  void tell_caller(const Fields& fields) {
    if (caller_) (void)caller_->send_blocking(fields);
  }

  void note_failure(const Result<>& outcome) {
    if (!outcome) guard::add_note(status_, outcome.error().message);
  }

  const LocalJob& spec_;
  SlotHold& hold_;
  std::optional<Channel> caller_;
  guard::JobStatus status_;
  std::optional<guard::CpuView> view_;
  guard::GuardedJob job_;
  guard::CgroupBase cgroups_;
  Fields cleanup_;
  Fd children_;
  bool announced_ = false;
  bool passed_on_stop_ = false;
};

}  // namespace

void CallerSignals::restore() const {
  sigaction(SIGCHLD, &on_child, nullptr);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
}

void watch_local_job(const LocalJob& job, SlotHold& hold, Channel caller, const CallerSignals& signals) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  Watcher watcher(job, hold, std::move(caller));
  watcher.run(signals);
  _exit(EXIT_SUCCESS);
}

}  // namespace startd::local
