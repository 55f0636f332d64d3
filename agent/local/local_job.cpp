#include "agent/local/local_job.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <optional>

#include "agent/guard/cleanup.h"
#include "agent/guard/job_messages.h"
#include "agent/guard/process.h"
#include "agent/guard/process_tree.h"
#include "agent/local/local_watcher.h"
#include "probes/gpu/driver_process.h"
#include "probes/host/privileges.h"

namespace startd::local {
namespace {

constexpr int kWitnessTimeoutMilliseconds = 2000;
constexpr double kStopTimeoutSeconds = 2;
constexpr int kStopCheckMilliseconds = 2;
constexpr std::chrono::seconds kGpuMeterPatience{2};

// Tells a signal to our whole process group, such as Ctrl-C, from one to us alone. The job has got the first
// kind already. Nothing in a signal shows which it is, so we keep a second process in the group and ask it.
class GroupWitness {
 public:
  GroupWitness() {
    Result<std::pair<Fd, Fd>> ends = make_socket_pair();
    pid_ = ends ? fork() : -1;
    if (pid_ == 0) answer_questions(Channel(std::move(ends->second)));
    if (pid_ > 0) channel_.emplace(std::move(ends->first));
  }

  ~GroupWitness() {
    if (pid_ > 0 && kill(pid_, SIGKILL) == 0) guard::wait_for_child(pid_);
  }

  GroupWitness(const GroupWitness&) = delete;
  GroupWitness& operator=(const GroupWitness&) = delete;

  // The kernel signals the newest member of a group first, so the witness has it before we can ask.
  bool saw(int number) {
    if (!channel_ || !channel_->send_blocking(Fields().add_integer("signal", number))) return false;
    const Result<ChannelMessage> answer = channel_->receive_blocking(kWitnessTimeoutMilliseconds);
    if (!answer) channel_.reset();
    return answer && answer->fields.flag("seen");
  }

 private:
  [[noreturn]] static void answer_questions(Channel caller) {
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    guard::close_all_except({caller.fd()});
    guard::set_process_title("startd-signals", "");
    while (const Result<ChannelMessage> question = caller.receive_blocking()) {
      sigemptyset(&signals);
      sigaddset(&signals, static_cast<int>(question->fields.integer("signal").value_or(0)));
      const timespec no_wait{};
      (void)caller.send_blocking(Fields().add_flag("seen", sigtimedwait(&signals, nullptr, &no_wait) > 0));
    }
    _exit(EXIT_SUCCESS);
  }

  pid_t pid_ = -1;
  std::optional<Channel> channel_;
};

Result<LocalOutcome> decode_outcome(const Fields& fields) {
  return LocalOutcome{TRY(guard::decode_status(TRY(Fields::decode(fields.text("status"))))),
                      TRY(guard::decode_cpus(TRY(Fields::decode(fields.text("cpus")))))};
}

// The caller's side: passes signals on until the watcher tells how the job ended.
class SignalRelay {
 public:
  SignalRelay(Channel watcher, Fd signals, Fd stop_requests)
      : watcher_(std::move(watcher)),
        signals_(std::move(signals)),
        stop_requests_(std::move(stop_requests)) {}

  Result<LocalOutcome> run(const std::function<void()>& on_start) {
    Fields last_cleanup;
    while (const Result<std::optional<ChannelMessage>> message = watcher_.receive()) {
      if (!*message) {
        relay_signals();
        continue;
      }
      const Fields& fields = (*message)->fields;
      if (fields.has("status")) return decode_outcome(fields);
      if (fields.has("traces")) last_cleanup = fields;
      if (fields.has("started")) {
        job_ = static_cast<pid_t>(fields.integer("started").value_or(0));
        // Any earlier, it would see signals that the job missed.
        witness_.emplace();
        on_start();
      }
    }
    TRY(guard::clean_up_job(Fields::decode(last_cleanup.text("traces")).value_or({})));
    guard::leave_own_leaf(last_cleanup.text("leaf"));
    return fail("the process that watched the job was killed, so the job was ended");
  }

 private:
  void relay_signals() {
    std::array fds{pollfd{watcher_.fd(), POLLIN, 0}, pollfd{signals_.get(), POLLIN, 0},
                   pollfd{stop_deadline_ ? -1 : stop_requests_.get(), POLLIN, 0}};
    poll(fds.data(), fds.size(), stop_deadline_ ? kStopCheckMilliseconds : -1);
    while (const int number = guard::next_signal(signals_.get())) {
      relay(number);
      if (number == SIGCONT) stop_deadline_.reset();
    }
    if (is_readable(stop_requests_.get())) stop_after_job();
  }

  void relay(int number) {
    Fields order = Fields().add_integer("signal", number);
    if (witness_ && witness_->saw(number)) order.add_integer("sent_to_group", getpgrp());
    (void)watcher_.send_blocking(order);
  }

  // The shell takes the terminal once we stop, so the job must be done with it first. SIGTSTP stays pending
  // meanwhile, which lets a SIGCONT cancel it.
  void stop_after_job() {
    if (!stop_deadline_) {
      relay(SIGTSTP);
      stop_deadline_ = guard::monotonic_seconds() + kStopTimeoutSeconds;
    }
    if (guard::state_of(job_) != 'T' && guard::monotonic_seconds() < *stop_deadline_) return;
    stop_deadline_.reset();
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, nullptr);
    sigprocmask(SIG_BLOCK, &stop, nullptr);
  }

  Channel watcher_;
  Fd signals_;
  Fd stop_requests_;
  std::optional<GroupWitness> witness_;
  pid_t job_ = 0;
  std::optional<double> stop_deadline_;  // set while we wait for the job to stop
};

}  // namespace

Result<LocalOutcome> run_local_job(const LocalJob& job, std::unique_ptr<SlotHold> hold) {
  CallerSignals original{};
  sigprocmask(SIG_BLOCK, nullptr, &original.mask);
  // With SIGCHLD ignored, the kernel would discard the job's exit status.
  const struct sigaction by_default {};
  sigaction(SIGCHLD, &by_default, &original.on_child);
  // These stay blocked, so that a late one cannot cost the caller that status either.
  Fd signals =
      TRY(guard::watch_signals({SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGCONT}));
  Fd stop_requests = TRY(guard::watch_signals({SIGTSTP}));

  auto [ours, theirs] = TRY(make_socket_pair());
  const pid_t pid = TRY(guard::fork_into(0));
  if (pid == 0) {
    ours.reset();
    watch_local_job(job, *hold, Channel(std::move(theirs)), original);
  }
  theirs.reset();
  hold.reset();
  // Not before the job has its cgroup: a third process in ours could keep the watcher from making one.
  probes::GpuDriver meter(kGpuMeterPatience);
  const auto start_meter = [&] {
    if (!job.gpu_handles.empty()) meter.send(probes::meter_request(job.gpu_handles));
  };
  Result<LocalOutcome> outcome =
      SignalRelay(Channel(std::move(ours)), std::move(signals), std::move(stop_requests)).run(start_meter);
  guard::wait_for_child(pid);
  if (outcome && meter.receive()) {
    for (const probes::GpuUse& use : probes::uses_in(meter.ask(probes::meter_request({})).value_or({})))
      outcome->use.add(use);
  }
  return outcome;
}

bool can_be_movable(bool needs_setuid) {
  return guard::can_filter_affinity_calls() && (privileges().mounts || !needs_setuid);
}

}  // namespace startd::local
