#include "agent/launch/local_job.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <optional>

#include "agent/launch/affinity_filter.h"
#include "agent/launch/local_watcher.h"
#include "agent/launch/process.h"
#include "agent/launch/protocol.h"
#include "agent/launch/traces.h"
#include "probes/base/text.h"

namespace startd::launch {
namespace {

constexpr int kWitnessTimeoutMilliseconds = 2000;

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
    if (pid_ > 0 && kill(pid_, SIGKILL) == 0) wait_for_child(pid_);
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
    close_all_except({caller.fd()});
    set_process_title("startd-signals", "");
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
  return LocalOutcome{TRY(decode_status(TRY(Fields::decode(fields.text("status"))))),
                      TRY(decode_cpus(TRY(Fields::decode(fields.text("cpus")))))};
}

Result<LocalOutcome> follow_watcher(Channel& watcher, const Fd& signals) {
  std::optional<GroupWitness> witness;
  Fields last_traces;
  while (const Result<std::optional<ChannelMessage>> message = watcher.receive()) {
    if (*message) {
      const Fields& fields = (*message)->fields;
      if (fields.has("status")) return decode_outcome(fields);
      if (fields.has("traces")) last_traces = fields;
      // Any earlier, it would see signals that the job missed.
      if (fields.has("started")) witness.emplace();
      continue;
    }
    std::array fds{pollfd{watcher.fd(), POLLIN, 0}, pollfd{signals.get(), POLLIN, 0}};
    poll(fds.data(), fds.size(), -1);
    while (const int number = next_signal(signals.get())) {
      Fields order = Fields().add_integer("signal", number);
      if (witness && witness->saw(number)) order.add_integer("sent_to_group", getpgrp());
      (void)watcher.send_blocking(order);
    }
  }
  TRY(end_traced_job(Fields::decode(last_traces.text("traces")).value_or({})));
  leave_own_leaf(last_traces.text("leaf"));
  return fail("the process that watched the job was killed, so the job was ended");
}

std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* path = std::getenv("PATH");
  for (const std::string& folder : split(path != nullptr ? path : "/bin:/usr/bin", ":")) {
    if (std::string file = fmt::format("{}/{}", folder, name); access(file.c_str(), X_OK) == 0) return file;
  }
  return name;
}

bool gains_privileges(const std::string& file) {
  struct stat info {};
  return (stat(file.c_str(), &info) == 0 && (info.st_mode & (S_ISUID | S_ISGID)) != 0) ||
         getxattr(file.c_str(), "security.capability", nullptr, 0) > 0;
}

}  // namespace

Result<LocalOutcome> run_local_job(const LocalJob& job, std::unique_ptr<SlotHold> hold) {
  CallerSignals original{};
  sigprocmask(SIG_BLOCK, nullptr, &original.mask);
  // With SIGCHLD ignored, the kernel would discard the job's exit status.
  const struct sigaction by_default {};
  sigaction(SIGCHLD, &by_default, &original.on_child);
  // These stay blocked, so that a late one cannot cost the caller that status either.
  const Fd signals = TRY(watch_signals({SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}));

  auto [ours, theirs] = TRY(make_socket_pair());
  const pid_t pid = TRY(fork_into(0));
  if (pid == 0) {
    ours.reset();
    watch_local_job(job, *hold, Channel(std::move(theirs)), original);
  }
  theirs.reset();
  hold.reset();
  Channel watcher(std::move(ours));
  Result<LocalOutcome> outcome = follow_watcher(watcher, signals);
  wait_for_child(pid);
  return outcome;
}

bool can_be_movable(const std::vector<std::string>& command) {
  if (!can_ignore_affinity_calls() || affinity_calls_are_ignored()) return false;
  return geteuid() == 0 || !gains_privileges(find_program(command.front()));
}

}  // namespace startd::launch
