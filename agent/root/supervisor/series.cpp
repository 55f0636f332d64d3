#include "agent/root/supervisor/series.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "agent/guard/process.h"
#include "agent/root/supervisor/daemon_link.h"
#include "agent/root/supervisor/execution_context.h"
#include "agent/root/supervisor/pacing.h"
#include "agent/root/supervisor/protocol.h"
#include "probes/base/log.h"

namespace startd::root {
namespace {

std::optional<Assignment> await_assignment(Channel& keeper) {
  guard::set_process_title("startd-idle", "");
  std::optional<ChannelMessage> work = await_more_work(keeper, kStandbySeconds);
  if (!work) return std::nullopt;
  Result<LaunchRequest> request = decode_request(work->fields);
  std::vector<Fd>& fds = work->fds;
  if (!request || fds.size() != 3) _exit(EXIT_FAILURE);
  return Assignment{*std::move(request), work->fields.text("tag"), std::move(fds[0]), std::move(fds[1]),
                    std::move(fds[2])};
}

// It reports as idle before the job's link closes, so whoever waits for that finds it.
Result<std::optional<Channel>> supervise_one(const SupervisorSetup& setup, ExecutionContext& context,
                                             int signals, Assignment job) {
  guard::set_process_title("startd-job", job.request.id);
  DaemonLink link(std::move(job.link), job.request.lease_seconds);
  if (TRY(supervise_job(setup, context, signals, job, link)) == Sequel::none || !context.renew())
    return std::nullopt;
  Result<Channel> keeper = report_idle(setup.idle_supervisors, setup.series_key);
  return keeper ? std::optional(*std::move(keeper)) : std::nullopt;
}

Result<> supervise_series(const SupervisorSetup& setup, std::optional<Assignment> job) {
  const Fd signals = TRY(guard::watch_signals({SIGCHLD, SIGTERM}));
  ExecutionContext context(setup);
  while (job) {
    std::optional<Channel> keeper = TRY(supervise_one(setup, context, signals.get(), *std::move(job)));
    job = keeper ? await_assignment(*keeper) : std::nullopt;
    // A signal from before a job came is not meant for it.
    while (guard::next_signal(signals.get()) != 0) {
    }
  }
  return context.clear(false);
}

}  // namespace

void supervise(const SupervisorSetup& setup, Assignment job) {
  setsid();
  log::set_sink({});
  guard::leave_descriptors_behind(
      {setup.jobs_folder, setup.idle_supervisors, job.record.get(), job.listener.get(), job.link.get()});
  guard::reset_signals();
  // Not ignored, so that a child has only its mask to clear.
  guard::block_signals({SIGHUP, SIGINT, SIGPIPE});
  guard::set_oom_score(-1000);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  umask(022);
  _exit(chdir("/") == 0 && supervise_series(setup, std::move(job)) ? EXIT_SUCCESS : EXIT_FAILURE);
}

bool hand_over(Channel& idle_supervisor, const Assignment& job) {
  return hand_over_work(idle_supervisor, encode(job.request).add("tag", job.tag),
                        {job.record.get(), job.listener.get(), job.link.get()});
}

}  // namespace startd::root
