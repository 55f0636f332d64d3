#include "agent/daemon/control/control_client.h"

#include <unistd.h>

#include <csignal>

#include "agent/daemon/control/control_protocol.h"
#include "agent/node/node.h"
#include "agent/root/keeper/folders.h"
#include "agent/root/supervisor/protocol.h"
#include "probes/base/files.h"
#include "probes/base/log.h"

namespace startd::daemon {
namespace {

// A daemon that hangs must not keep a job from starting or its status from coming back.
constexpr int kStepLimitMs = 10'000;

Result<Fields> next_answer(Channel& daemon, int timeout_ms = -1) {
  Result<ChannelMessage> answer = daemon.receive_blocking(timeout_ms);
  if (!answer && answer.error().code == EPIPE) return fail("the daemon stopped before it answered");
  if (!answer) return answer.error();
  if (answer->fields.has("error")) return Error{answer->fields.text("error")};
  return std::move(answer->fields);
}

class DaemonHold final : public local::SlotHold {
 public:
  DaemonHold(Channel daemon, bool offers_adoption)
      : daemon_(std::move(daemon)), offers_adoption_(offers_adoption) {}

  bool offers_adoption() const override { return offers_adoption_; }

  Result<bool> adopt(pid_t job, bool movable) override {
    Fields step = control::message(control::kAdopt);
    step.add_integer("pid", job).add_integer("parent", getpid()).add_flag("movable", movable);
    const Fields answer = TRY(exchange(step, control::kAdopted));
    adopted_ = answer.flag("done");
    hides_devices_ = answer.flag("hides_devices");
    return adopted_;
  }

  bool hides_devices() const override { return hides_devices_; }

  void started(const guard::JobStatus& status) override {
    job_ = status.pid;
    if (early_signal_ != 0) kill(job_, early_signal_);
    if (daemon_)
      (void)daemon_->send_blocking(control::with_status(control::message(control::kStarted), status));
  }

  void sampled(const guard::JobStatus& status) override {
    if (!daemon_ || adopted_ || !daemon_->flush()) return;
    // A daemon that hangs misses samples.
    if (!daemon_->has_unsent())
      (void)daemon_->send(control::with_status(control::message(control::kSampled), status));
  }

  int fd() const override { return daemon_ ? daemon_->fd() : -1; }

  Result<> read_update(const std::function<void(const guard::CpuAssignment&)>& apply) override {
    const Result<std::optional<ChannelMessage>> event = daemon_->receive();
    // The job goes on where it is; the next daemon keeps its CPUs for it.
    if (!event) daemon_.reset();
    if (!event || !*event) return {};
    const Fields& fields = (*event)->fields;
    if (control::kind_of(fields) == control::kSignal) {
      log::warning("the daemon is ending the job: {}", fields.text("reason"));
      early_signal_ = static_cast<int>(fields.integer("number").value_or(0));
      if (job_ > 0) kill(job_, early_signal_);
    }
    if (control::kind_of(fields) != control::kCpus) return {};
    apply(TRY(guard::decode_cpus(fields)));
    return daemon_->send_blocking(control::message(control::kMoved));
  }

  void release(guard::JobStatus& status) override {
    const Result<Fields> answer =
        exchange(control::with_status(control::message(control::kRelease), status), control::kReleased);
    const Result<guard::JobStatus> measured = answer ? control::status_in(*answer) : answer.error();
    if (!measured) return;
    status.usage = measured->usage;
    status.overrun = measured->overrun;
    status.oversubscribed = measured->oversubscribed;
    status.enforcement = measured->enforcement;
  }

 private:
  Result<Fields> exchange(const Fields& step, std::string_view awaited) {
    if (!daemon_) return fail("the daemon has stopped");
    TRY(daemon_->send_blocking(step));
    while (true) {
      Fields event = TRY(next_answer(*daemon_, kStepLimitMs));
      if (control::kind_of(event) == awaited) return event;
      if (control::kind_of(event) == control::kSignal)
        log::warning("the daemon ended the job: {}", event.text("reason"));
    }
  }

  std::optional<Channel> daemon_;
  bool offers_adoption_;
  bool adopted_ = false;
  bool hides_devices_ = false;
  pid_t job_ = 0;
  int early_signal_ = 0;  // for a job that is still starting
};

}  // namespace

std::optional<Channel> connect_to_daemon(const config::Settings& settings) {
  for (const std::string& folder : root::run_folders(settings)) {
    const Result<Fd> run = open_at(AT_FDCWD, folder, O_PATH | O_DIRECTORY);
    Result<Fd> socket = run ? connect_unix(run->get(), std::string(root::kControlSocket)) : run.error();
    if (socket) return Channel(*std::move(socket));
  }
  return std::nullopt;
}

Result<Channel> require_daemon(const node::NodeSource& source) {
  const config::Settings settings =
      TRY(config::compile_daemon_address(TRY(node::load_unprobed(source)).config));
  if (std::optional<Channel> daemon = connect_to_daemon(settings)) return *std::move(daemon);
  return fail(
      "no daemon is running with RUN = {}; start one with 'systemctl start startd-agent' or 'agent serve'",
      settings.daemon.run.path);
}

Result<Fields> ask(Channel& daemon, const Fields& request) {
  // A daemon that refuses at once has closed the connection, but its reason can still be read.
  (void)daemon.send_blocking(request);
  return next_answer(daemon);
}

Result<DaemonStatus> ask_status(Channel& daemon, bool fresh) {
  (void)daemon.send_blocking(Fields().add("command", "status").add_flag("fresh", fresh));
  return control::decode_daemon_status(
      TRY(in_context("the daemon gave no status", next_answer(daemon, kStepLimitMs))));
}

Result<local::SlotGrant> acquire_from_daemon(Channel daemon, const local::RunRequest& request,
                                             const local::WaitNotice& notice) {
  Fields event = TRY(ask(daemon, control::encode(request)));
  while (control::kind_of(event) != control::kGranted) {
    if (control::kind_of(event) == control::kWaiting) notice(event.text("reason"));
    if (control::kind_of(event) == control::kSignal) return Error{event.text("reason")};
    event = TRY(next_answer(daemon));
  }
  // We may have been stopped since, as by Ctrl-Z. Before the job starts, only its end can follow a grant.
  if (const Result<std::optional<ChannelMessage>> later = daemon.receive(); later && *later)
    return fail("the daemon took the job's slot back: {}", (*later)->fields.text("reason"));
  local::SlotGrant grant = TRY(control::decode_grant(event));
  grant.hold = std::make_unique<DaemonHold>(std::move(daemon), event.flag("offers_adoption"));
  return grant;
}

}  // namespace startd::daemon
