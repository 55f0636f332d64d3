// What HTCondor's daemons publish of themselves and of their past jobs, and site policies read.
#pragma once

#include <cstdint>
#include <deque>
#include <string_view>

#include "slots/classad/ad.h"
#include "slots/policy/moment.h"

namespace startd::daemon {

// <name>Count, Avg, Min and Max of some durations, and the same of the recent ones as Recent<name>...
class Durations {
 public:
  void add(double seconds, policy::Seconds uptime);
  void forget_before(policy::Seconds uptime);
  void publish(std::string_view name, classad::Ad& ad) const;

 private:
  struct Sum {
    void add(const Sum& other);
    void publish(std::string_view name, classad::Ad& ad) const;

    std::int64_t count = 0;
    double total = 0;
    double least = 0;
    double most = 0;
  };

  Sum all_;
  Sum recent_;
  std::deque<std::pair<policy::Seconds, Sum>> by_second_;
};

// What black-hole rules go by: a node on which many jobs end at once is broken.
struct JobStatistics {
  // `entry` is for the history, and `slot` the ad of the slot that the job is leaving.
  void note_end(const classad::Ad& entry, const classad::Ad& slot, const policy::Moment& moment);
  void forget_before(policy::Seconds uptime);
  void publish(classad::Ad& ad) const;

  Durations busy_time;  // with the transfers
  Durations duration;
  policy::Seconds last_end = 0;  // wall time
};

// MonitorSelf*, of the daemon's process.
class OwnUsage {
 public:
  void measure(const policy::Moment& moment);
  void publish(classad::Ad& ad) const { ad.update(attributes_); }

 private:
  classad::Ad attributes_;
  policy::Seconds started_ = -1;
  policy::Seconds measured_ = 0;
  double cpu_seconds_ = 0;
};

}  // namespace startd::daemon
