// Measures the GPUs that jobs hold, and takes those that fail off offer until they work again.
//
// The drivers are called by other processes. On a node without GPUs this has no timer, thread or process.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "agent/daemon/slot_table.h"
#include "agent/loop/async_channel.h"
#include "agent/loop/background.h"
#include "probes/gpu/driver_process.h"
#include "probes/gpu/survey.h"

namespace startd::daemon {

class GpuWatch {
 public:
  struct Events {
    std::function<void()> changed;  // services.node has another layout
    std::function<void()> found;    // a GPU works that the layout does not know
  };

  GpuWatch(Services& services, SlotTable& table, Events events)
      : services_(services), table_(table), events_(std::move(events)) {}

  // Call once the jobs are taken over, and after each reconfiguration.
  void configure();
  void on_slots_changed();
  void on_job_ended(const classad::Ad& history_entry);

 private:
  struct Meter {
    std::optional<probes::DriverChild> child;
    std::optional<loop::AsyncChannel> channel;
    std::optional<loop::Clock::time_point> awaited_since;
    double asked_at = 0;      // seconds since 1970
    double asked_before = 0;  // where the next answer begins
    bool is_spent = false;    // it has a GPU open that may need a reset
  };

  const slots::Inventory& inventory() const { return services_.node.layout->inventory; }
  void ask_meter();
  void book(const std::vector<probes::GpuUse>& uses);
  void on_meter_lost();
  void check_within(loop::Duration delay);
  void check_soon();
  void check();
  void take_up(const probes::GpuSurvey& survey);
  bool excuse_busy_gpus(slots::Inventory& inventory) const;
  void put_faults_in_force(slots::Layout layout);
  void retire_claims_on_faults();

  Services& services_;
  SlotTable& table_;
  Events events_;
  bool has_gpus_ = false;
  std::unique_ptr<Meter> meter_;  // only while jobs hold GPUs: an open GPU cannot be reset or divided
  loop::Timer meter_timer_;
  // By handle, the GPUs whose last sample failed, and those of them that are left alone until the next check.
  std::set<std::string> failing_;
  std::set<std::string> resting_;
  loop::Timer check_timer_;
  loop::Clock::time_point next_check_;
  std::optional<loop::Clock::time_point> last_check_;
  bool is_checking_ = false;
  loop::Background checking_;
};

}  // namespace startd::daemon
