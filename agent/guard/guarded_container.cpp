// The parts of GuardedJob for a job in a container, which a driver starts and tells of.
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>

#include "agent/guard/guarded_job.h"
#include "probes/base/text.h"

namespace startd::guard {

Result<pid_t> GuardedJob::fork_driver(const DriveJob& drive) {
  auto [ours, theirs] = TRY(make_socket_pair());
  const pid_t pid = TRY(fork_into(0));
  if (pid == 0) {
    ours.reset();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    Channel parent(std::move(theirs));
    if (parent.receive_blocking())
      report_failure(parent,
                     drive(more_variables(status_.hides_devices), cgroup_ ? &*cgroup_ : nullptr, parent));
    _exit(EXIT_FAILURE);
  }
  starting_.emplace(std::move(ours));
  contained_ = Contained{};
  begin(pid);
  return pid;
}

void GuardedJob::take_driver_report(ChannelMessage& report) {
  const Fields& fields = report.fields;
  if (const std::optional<std::int64_t> status = fields.integer("ended"))
    contained_->wait_status = static_cast<int>(*status);
  const std::int64_t largest =
      std::clamp<std::int64_t>(fields.integer("largest_kib").value_or(0), 0, INT64_MAX / kKiB);
  largest_process_bytes_ = std::max(largest_process_bytes_, largest * kKiB);
  // From here on the image's own scripts may run.
  if (fields.has("launched") && !std::exchange(contained_->is_launched, true)) {
    status_.start_time = seconds_since_1970();
    started_at_ = monotonic_seconds();
    if (!ending_) deadline_ = started_at_ + meter_.next_interval(HUGE_VAL);
  }
  if (!fields.has("started") || !starting_) return;
  contained_->driver = std::exchange(starting_, std::nullopt);
  contained_->pid = static_cast<pid_t>(fields.integer("started").value_or(0));
  if (!report.fds.empty()) contained_->process = std::move(report.fds.front());
  contained_->no_logins = fields.text("no_logins");
  status_.phase = Phase::running;
  status_.runtime_version = fields.text("version");
  const std::vector<std::string> ports = fields.list("port");
  for (const std::string& service : fields.list("service")) {
    const std::int64_t port = parse_integer(ports.at(status_.host_ports.size())).value_or(0);
    status_.host_ports.push_back({service, static_cast<int>(port)});
  }
}

Result<Fd> GuardedJob::call_usher() {
  if (!contained_->driver) return startd::fail("the job's container has ended");
  if (!contained_->no_logins.empty()) return Error{contained_->no_logins};
  auto [ours, theirs] = TRY(make_socket_pair());
  std::vector<Fd> fds;
  fds.push_back(std::move(theirs));
  TRY(contained_->driver->send(Fields().add_flag("usher", true), std::move(fds)));
  return std::move(ours);
}

// An engine goes on creating a container whose client was killed, and then nobody removes it. Without its
// driver the container ends at once, so the client gets some time to see that through.
bool GuardedJob::awaits_runtime() const {
  constexpr double kLongestCreation = 20;
  return contained_ && cgroup_ && contained_->is_launched && contained_->pid == 0 &&
         monotonic_seconds() < contained_->killed_at + kLongestCreation && !descendants(spared_).empty();
}

// Once the driver has ended.
int GuardedJob::contained_wait_status() {
  read_start_reports();
  if (!contained_->wait_status && !ending_)
    fail({StartStep::confine, {"the process that attends the job's container has died"}});
  return contained_->wait_status.value_or(SIGKILL);
}

}  // namespace startd::guard
