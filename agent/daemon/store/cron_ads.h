// What the STARTD_CRON scripts have printed, kept across restarts, and which of them have yet to speak.
//
// A policy must not take a script's silence for bad news, nor for good. So a script is awaited until its
// first ad or its end, unless the last daemon heard from it within its period.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/daemon/store/record_store.h"
#include "agent/loop/event_loop.h"
#include "slots/policy/cron_output.h"
#include "slots/policy/moment.h"
#include "slots/settings/settings.h"

namespace startd::daemon {

class CronAds {
 public:
  static constexpr const char* kRecord = "cron";
  // Stands for condor_update_machine_ad. No script can have a space in its name.
  static constexpr const char* kByCommand = "by command";

  // `informed` is called when the last awaited script has spoken, or has been waited for long enough.
  CronAds(loop::EventLoop& loop, RecordStore& records, std::function<void()> informed);

  // Before the first configure().
  Result<> restore(const Fields& record);
  // Forgets the scripts that are gone, and awaits the new ones: for longer if jobs are at stake.
  void configure(const std::vector<config::CronJob>& scripts, bool has_jobs);
  // Returns the names of the attributes that changed.
  std::vector<std::string> store(const config::CronJob& script, policy::CronAd ad);
  // It has had its turn, whether or not it printed anything.
  void heard_from(const std::string& script);

  bool is_waiting() const { return !awaited_.empty(); }
  void merge_into(classad::Ad& slot) const { results_.merge_into(slot); }

 private:
  void save();

  RecordStore& records_;
  std::function<void()> informed_;
  policy::CronResults results_;
  std::map<std::string, policy::Seconds> heard_at_;  // uptimes
  std::set<std::string> configured_;
  std::set<std::string> awaited_;
  loop::Timer patience_;
  loop::Soon save_;
};

}  // namespace startd::daemon
