// The daemon's event loop (sd-event) and the watchers that live on it.
//
// Everything here belongs to one thread. A watcher calls back until it is destroyed, may be destroyed or
// replaced inside its own callback, and must not outlive its loop. A default-constructed one is idle.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "probes/base/result.h"

struct sd_event;

namespace startd::loop {

using Duration = std::chrono::microseconds;
using Clock = std::chrono::steady_clock;
using Callback = std::function<void()>;

struct Source;

class EventLoop {
 public:
  // Throws if the process has no descriptor or memory left.
  EventLoop();
  ~EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;

  // Dispatches events until stop(). May be called again afterwards.
  Result<> run();
  void stop() { stopped_ = true; }
  // Dispatches events until `done` holds. False if `limit` passed first.
  bool run_until(const std::function<bool()>& done, Duration limit);

  sd_event* native() const { return event_; }

 private:
  friend class Soon;

  // Negative errno on failure.
  int take_turn(std::uint64_t timeout_microseconds);

  sd_event* event_ = nullptr;
  bool stopped_ = false;
  std::vector<std::weak_ptr<Source>> soon_;
  int turns_before_soon_ = 0;
};

// Level-triggered readiness of a descriptor, which must stay open for as long as it is watched.
class IoWatch {
 public:
  struct Events {
    bool readable = false;  // as a report: also after an error or a hang-up
    bool writable = false;
  };

  IoWatch() = default;
  IoWatch(EventLoop& loop, int fd, Events wanted, std::function<void(Events)> on_ready);
  IoWatch(IoWatch&&) = default;
  IoWatch& operator=(IoWatch&&) = default;

  // With neither event wanted, nothing is reported, not even a hang-up.
  void want(Events wanted);

 private:
  std::shared_ptr<Source> source_;
};

// Calls back once, on the monotonic clock, within about a millisecond of the time asked for.
class Timer {
 public:
  Timer() = default;
  Timer(EventLoop& loop, Duration delay, Callback on_time);
  Timer(Timer&&) = default;
  Timer& operator=(Timer&&) = default;

  // Arms it anew, whether or not it has fired. Does nothing to an idle timer.
  void restart(Duration delay);
  void cancel();
  bool pending() const;

 private:
  std::shared_ptr<Source> source_;
};

// Calls back from the loop soon after schedule(): once, however often that was called meanwhile.
class Soon {
 public:
  Soon() = default;
  Soon(EventLoop& loop, Callback run);
  Soon(Soon&&) = default;
  Soon& operator=(Soon&&) = default;

  void schedule();

 private:
  EventLoop* loop_ = nullptr;
  std::shared_ptr<Source> source_;
};

// Blocks the signal in this thread, for good, and reports each delivery. Children inherit the blocked mask.
class SignalWatch {
 public:
  SignalWatch() = default;
  SignalWatch(EventLoop& loop, int signal, Callback on_signal);
  SignalWatch(SignalWatch&&) = default;
  SignalWatch& operator=(SignalWatch&&) = default;

 private:
  std::shared_ptr<Source> source_;
};

// Reaps a child of this process and reports its status, as waitpid() gives it. Blocks SIGCHLD.
// Destroying the watch earlier neither kills nor reaps the child.
class ChildWatch {
 public:
  ChildWatch() = default;
  ChildWatch(EventLoop& loop, pid_t child, std::function<void(int wait_status)> on_exit);
  ChildWatch(ChildWatch&&) = default;
  ChildWatch& operator=(ChildWatch&&) = default;

 private:
  std::shared_ptr<Source> source_;
};

// Tells whether its owner survived a callback: `const auto alive = lifetime_.watch(); call(); if (!alive)`.
class Lifetime {
 public:
  class Watch {
   public:
    explicit Watch(std::weak_ptr<void> token) : token_(std::move(token)) {}
    explicit operator bool() const { return !token_.expired(); }

   private:
    std::weak_ptr<void> token_;
  };

  Lifetime() = default;
  Lifetime(const Lifetime&) = delete;
  Lifetime& operator=(const Lifetime&) = delete;

  Watch watch() const { return Watch(token_); }

 private:
  std::shared_ptr<void> token_ = std::make_shared<char>();
};

}  // namespace startd::loop
