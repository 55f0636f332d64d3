// Keeps the slots informed about the host: load, idle times, free disk, speed, and the CPUs and memory
// that the agent is given.
#pragma once

#include <functional>
#include <optional>

#include "agent/daemon/slot_table.h"
#include "agent/loop/background.h"
#include "probes/cpu/benchmark.h"
#include "probes/cpu/hotplug.h"
#include "probes/host/allowance.h"
#include "probes/host/readings.h"

namespace startd::daemon {

class HostWatch {
 public:
  struct Events {
    std::function<void(probes::Machine)> cpus_changed;  // or the limit on them, or on memory
    std::function<void()> unused;                       // no claim for STARTD_NOCLAIM_SHUTDOWN
  };

  HostWatch(Services& services, SlotTable& table, Events events);
  // After a reconfiguration.
  void configure();

 private:
  void poll();
  void take_readings();
  void consider_benchmark();
  void look_at_cpus();

  Services& services_;
  SlotTable& table_;
  Events events_;
  policy::Moment started_;
  policy::Seconds last_used_;
  probes::IdleWatch idle_;
  loop::Timer poll_timer_;

  std::optional<probes::Benchmark> benchmark_;
  policy::Seconds last_benchmark_ = 0;
  std::optional<loop::Background> benchmarking_;

  std::optional<probes::HotplugWatch> hotplug_;
  loop::IoWatch hotplug_io_;
  probes::Allowance allowance_ = probes::read_own_allowance();
  loop::Timer cpus_timer_;
  loop::Background probing_;
};

}  // namespace startd::daemon
