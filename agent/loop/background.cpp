#include "agent/loop/background.h"

#include <sys/eventfd.h>

#include <atomic>
#include <csignal>
#include <system_error>
#include <thread>

#include "probes/base/fd.h"

namespace startd::loop {

// Shared with the thread, which may outlive the handle.
struct BackgroundJob {
  Callback work;
  Fd wake;
  std::atomic<bool> finished = false;
};

namespace {

constexpr auto kLaunchRetry = std::chrono::milliseconds(200);

bool start_thread(const std::shared_ptr<BackgroundJob>& job) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool started = true;
  try {
    std::thread([job] {
      job->work();
      job->finished = true;
      eventfd_write(job->wake.get(), 1);
    }).detach();
  } catch (const std::system_error&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

}  // namespace

struct Background::State {
  // Short of descriptors or threads, the work waits for its turn rather than failing.
  void launch(EventLoop& loop) {
    job->wake.reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!job->wake || !start_thread(job)) {
      retry = Timer(loop, kLaunchRetry, [this, &loop] { launch(loop); });
      return;
    }
    watch = IoWatch(loop, job->wake.get(), {.readable = true}, [this](IoWatch::Events) { finish(); });
  }

  void finish() {
    if (!job->finished) return;
    watch = {};
    job.reset();
    std::exchange(done, {})();
  }

  std::shared_ptr<BackgroundJob> job = std::make_shared<BackgroundJob>();
  Callback done;
  IoWatch watch;
  Timer retry;
};

Background::Background(EventLoop& loop, Callback work, Callback done) : state_(std::make_shared<State>()) {
  state_->job->work = std::move(work);
  state_->done = std::move(done);
  state_->launch(loop);
}

}  // namespace startd::loop
