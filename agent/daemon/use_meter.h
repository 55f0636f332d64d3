// Books what is measured of GPUs and other resources to the jobs that hold them, and keeps it across
// restarts.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/daemon/slot.h"
#include "agent/daemon/store/record_store.h"
#include "agent/loop/event_loop.h"
#include "slots/policy/cron_output.h"
#include "slots/settings/settings.h"

namespace startd::daemon {

class UseMeter {
 public:
  static constexpr const char* kRecord = "use";

  // What one script reports under one tag.
  struct Source {
    classad::Ad selectors;
    std::vector<int> slot_ids;
    double heard_at = 0;  // seconds since 1970
    slots::JobUse total;
  };

  UseMeter(loop::EventLoop& loop, RecordStore& records) : loop_(loop), records_(records) {}
  ~UseMeter();
  UseMeter(const UseMeter&) = delete;
  UseMeter& operator=(const UseMeter&) = delete;

  Result<> restore(const Fields& record);
  // Forgets the scripts that are gone.
  void configure(const std::vector<config::CronJob>& scripts);

  // Where to book use that began at `since`, in seconds since 1970. Null unless the slot's job has been
  // running since then.
  slots::JobUse* account_of(const Slot& slot, double since);
  // Gives the metrics their source, and the seconds since its last report: 0 at its first.
  void hear(const config::CronJob& script, const policy::CronAd& ad, std::vector<slots::Metric>& metrics,
            double now);

  // GPUsAverageUsage and the like, of the slot's job.
  classad::Ad of_job(const Slot& slot) const;
  // The same, with what the scripts have said of the slot's devices since they started.
  void publish(const Slot& slot, classad::Ad& ad) const;

 private:
  struct Account {
    double job_start = 0;  // tells the job from the slot's next
    slots::JobUse use;
  };

  void save();

  loop::EventLoop& loop_;
  RecordStore& records_;
  std::map<std::string, Account> accounts_;  // by slot
  std::map<std::pair<std::string, std::string>, Source> sources_;
  loop::Timer save_;
};

}  // namespace startd::daemon
