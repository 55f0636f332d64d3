#include "agent/loop/event_loop.h"

#include <sys/epoll.h>
#include <sys/wait.h>
#include <systemd/sd-event.h>

#include <algorithm>
#include <csignal>
#include <stdexcept>
#include <system_error>

#include "probes/base/shared_library.h"

namespace startd::loop {
namespace {

struct SdEvent : SharedLibrary {
  SdEvent() : SharedLibrary("libsystemd.so.0") {}
  LIBRARY_FUNCTION(sd_event_add_child);
  LIBRARY_FUNCTION(sd_event_add_io);
  LIBRARY_FUNCTION(sd_event_add_signal);
  LIBRARY_FUNCTION(sd_event_add_time);
  LIBRARY_FUNCTION(sd_event_new);
  LIBRARY_FUNCTION(sd_event_run);
  LIBRARY_FUNCTION(sd_event_source_disable_unref);
  LIBRARY_FUNCTION(sd_event_source_get_enabled);
  LIBRARY_FUNCTION(sd_event_source_set_enabled);
  LIBRARY_FUNCTION(sd_event_source_set_io_events);
  LIBRARY_FUNCTION(sd_event_source_set_time);
  LIBRARY_FUNCTION(sd_event_unref);
};

const SdEvent& sd() {
  static const SdEvent library;
  return library;
}

}  // namespace

// A running callback holds its Source, so the callback outlives a watcher that it destroys.
struct Source : std::enable_shared_from_this<Source> {
  explicit Source(std::function<void(int)> on_event) : callback(std::move(on_event)) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() { sd().sd_event_source_disable_unref(handle); }

  std::function<void(int)> callback;
  sd_event_source* handle = nullptr;
  bool is_queued = false;  // for Soon
};

namespace {

constexpr int kMostTurnsBeforeSoon = 16;
constexpr std::uint64_t kTimerAccuracyMicroseconds = 100;

void check_event_call(int result, const char* what) {
  if (result < 0) throw std::system_error(-result, std::generic_category(), what);
}

// An exception must not unwind through sd-event, which is C.
int dispatch(void* source, int detail) noexcept {
  const auto held = static_cast<Source*>(source)->shared_from_this();
  held->callback(detail);
  return 0;
}

// The watcher's handle. Dropping it ends the watch at once, even while a callback holds the Source.
std::shared_ptr<Source> make_source(std::function<void(int)> callback) {
  auto source = std::make_shared<Source>(std::move(callback));
  return {source.get(), [source](Source* dropped) {
            dropped->handle = sd().sd_event_source_disable_unref(dropped->handle);
          }};
}

std::shared_ptr<Source> make_plain_source(Callback callback) {
  return make_source([run = std::move(callback)](int) { run(); });
}

std::uint32_t epoll_mask(IoWatch::Events events) {
  return (events.readable ? EPOLLIN : 0U) | (events.writable ? EPOLLOUT : 0U);
}

std::uint64_t microseconds_after_now(Duration delay) {
  constexpr Duration kLongest = std::chrono::hours(24 * 365 * 100);
  const auto now = std::chrono::duration_cast<Duration>(Clock::now().time_since_epoch());
  return (now + std::clamp(delay, Duration::zero(), kLongest)).count();
}

void block_signal(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
}

int wait_status_of(const siginfo_t& info) {
  if (info.si_code == CLD_EXITED) return W_EXITCODE(info.si_status, 0);
  return info.si_status | (info.si_code == CLD_DUMPED ? WCOREFLAG : 0);
}

}  // namespace

EventLoop::EventLoop() {
  if (!sd().loaded()) throw std::runtime_error(sd().loaded().error().message);
  check_event_call(sd().sd_event_new(&event_), "cannot create the event loop");
}

EventLoop::~EventLoop() { sd().sd_event_unref(event_); }

// What is scheduled for soon runs once no event is ready, or has let a few go first.
int EventLoop::take_turn(std::uint64_t timeout_microseconds) {
  const int dispatched = sd().sd_event_run(event_, soon_.empty() ? timeout_microseconds : 0);
  if (soon_.empty() || (dispatched != 0 && ++turns_before_soon_ < kMostTurnsBeforeSoon)) return dispatched;
  turns_before_soon_ = 0;
  for (const std::weak_ptr<Source>& queued : std::exchange(soon_, {})) {
    if (const std::shared_ptr<Source> source = queued.lock()) {
      source->is_queued = false;
      source->callback(0);
    }
  }
  return dispatched;
}

Result<> EventLoop::run() {
  while (!std::exchange(stopped_, false)) {
    const int result = take_turn(UINT64_MAX);
    if (result < 0) return system_error(-result, "the event loop failed");
  }
  return {};
}

bool EventLoop::run_until(const std::function<bool()>& done, Duration limit) {
  const auto deadline = Clock::now() + limit;
  while (!done()) {
    const auto left = std::chrono::duration_cast<Duration>(deadline - Clock::now());
    if (left <= Duration::zero() || take_turn(left.count()) < 0) return false;
  }
  return true;
}

IoWatch::IoWatch(EventLoop& loop, int fd, Events wanted, std::function<void(Events)> on_ready)
    : source_(make_source([report = std::move(on_ready)](int mask) {
        report(
            {.readable = (mask & (EPOLLIN | EPOLLERR | EPOLLHUP)) != 0, .writable = (mask & EPOLLOUT) != 0});
      })) {
  const auto handler = [](sd_event_source*, int, std::uint32_t mask, void* source) {
    return dispatch(source, static_cast<int>(mask));
  };
  check_event_call(
      sd().sd_event_add_io(loop.native(), &source_->handle, fd, epoll_mask(wanted), handler, source_.get()),
      "cannot watch a descriptor");
  want(wanted);
}

void IoWatch::want(Events wanted) {
  if (!source_) return;
  const std::uint32_t mask = epoll_mask(wanted);
  if (mask != 0) sd().sd_event_source_set_io_events(source_->handle, mask);
  sd().sd_event_source_set_enabled(source_->handle, mask != 0 ? SD_EVENT_ON : SD_EVENT_OFF);
}

Timer::Timer(EventLoop& loop, Duration delay, Callback on_time)
    : source_(make_plain_source(std::move(on_time))) {
  const auto handler = [](sd_event_source*, std::uint64_t, void* source) { return dispatch(source, 0); };
  check_event_call(
      sd().sd_event_add_time(loop.native(), &source_->handle, CLOCK_MONOTONIC, microseconds_after_now(delay),
                             kTimerAccuracyMicroseconds, handler, source_.get()),
      "cannot set a timer");
}

void Timer::restart(Duration delay) {
  if (!source_) return;
  sd().sd_event_source_set_time(source_->handle, microseconds_after_now(delay));
  sd().sd_event_source_set_enabled(source_->handle, SD_EVENT_ONESHOT);
}

void Timer::cancel() {
  if (source_) sd().sd_event_source_set_enabled(source_->handle, SD_EVENT_OFF);
}

bool Timer::pending() const {
  return source_ && sd().sd_event_source_get_enabled(source_->handle, nullptr) > 0;
}

// sd-event ranks a deferred source by when it was made, so one that schedules itself would starve all others.
// A timer that is already due costs four system calls.
Soon::Soon(EventLoop& loop, Callback run) : loop_(&loop), source_(make_plain_source(std::move(run))) {}

void Soon::schedule() {
  if (source_ && !std::exchange(source_->is_queued, true)) loop_->soon_.push_back(source_);
}

SignalWatch::SignalWatch(EventLoop& loop, int signal, Callback on_signal)
    : source_(make_plain_source(std::move(on_signal))) {
  block_signal(signal);
  const auto handler = [](sd_event_source*, const signalfd_siginfo*, void* source) {
    return dispatch(source, 0);
  };
  check_event_call(sd().sd_event_add_signal(loop.native(), &source_->handle, signal, handler, source_.get()),
                   "cannot watch a signal");
}

ChildWatch::ChildWatch(EventLoop& loop, pid_t child, std::function<void(int)> on_exit)
    : source_(make_source([child, report = std::move(on_exit)](int status) {
        waitpid(child, nullptr, WNOHANG);  // sd-event would reap it only after the callback
        report(status);
      })) {
  block_signal(SIGCHLD);
  const auto handler = [](sd_event_source*, const siginfo_t* info, void* source) {
    return dispatch(source, wait_status_of(*info));
  };
  check_event_call(
      sd().sd_event_add_child(loop.native(), &source_->handle, child, WEXITED, handler, source_.get()),
      "cannot watch a child process");
}

}  // namespace startd::loop
