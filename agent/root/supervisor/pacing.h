// When a supervisor stops waiting for its daemon or for more work, and how often it measures a sandbox. Pure;
// times are seconds on the monotonic clock.
#pragma once

#include <algorithm>
#include <cstdint>

namespace startd::root {

// The lease runs while no daemon reads the supervisor's link, be it gone, stopped or hung.
class DaemonLease {
 public:
  explicit DaemonLease(double seconds) : seconds_(seconds) {}

  void connected(double now) {
    is_connected_ = true;
    looked(now, true);
  }
  void disconnected(double now) {
    if (is_attended_) attended_at_ = now;
    is_connected_ = false;
    looked(now, false);
  }
  // `was_read`: the daemon has taken the status that was sent at the last look.
  void looked(double now, bool was_read) {
    is_attended_ = was_read;
    if (was_read) attended_at_ = now;
    next_look_ = now + (is_connected_ ? std::min(seconds_ / 8, kLongestPause) : std::min(seconds_, 1.0));
  }

  double next_look() const { return next_look_; }
  bool is_over(double now) const { return !is_attended_ && now >= attended_at_ + seconds_; }

 private:
  static constexpr double kLongestPause = 60;

  double seconds_;
  double attended_at_ = 0;
  double next_look_ = 0;
  bool is_connected_ = false;
  bool is_attended_ = false;
};

constexpr double kStandbySeconds = 2;

// A new worker costs CPU time, and one that waits costs memory. So it waits out a job only if the last was
// short.
constexpr double worker_standby_seconds(double last_job_seconds) {
  constexpr double kLongestShortJob = 15;
  return kStandbySeconds + (last_job_seconds <= kLongestShortJob ? 2 * last_job_seconds : 0);
}

// A young job is measured often, and a large sandbox seldom: a file takes a few microseconds.
constexpr double pause_after_measuring(double job_age, std::int64_t files) {
  return std::clamp(static_cast<double>(files) / 500, std::clamp(job_age / 2, 0.0, 60.0), 300.0);
}

}  // namespace startd::root
