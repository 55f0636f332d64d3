#include "agent/daemon/host_watch.h"

#include <tuple>

#include "agent/daemon/clock.h"

namespace startd::daemon {
namespace {

// Several CPUs usually go at once, and the kernel takes a moment to update the cpusets.
constexpr std::chrono::milliseconds kHotplugPause{200};
// For changes that send no event: those of CPUs in a container.
constexpr std::chrono::seconds kCpusInterval{30};

}  // namespace

HostWatch::HostWatch(Services& services, SlotTable& table, Events events)
    : services_(services),
      table_(table),
      events_(std::move(events)),
      started_(now()),
      last_used_(started_.uptime),
      idle_(services.node.settings.owner.console_devices),
      poll_timer_(services.loop, {}, [this] { poll(); }),
      cpus_timer_(services.loop, kCpusInterval, [this] { look_at_cpus(); }) {
  take_readings();
  Result<probes::HotplugWatch> hotplug = probes::HotplugWatch::open();
  if (!hotplug) return;
  hotplug_ = *std::move(hotplug);
  hotplug_io_ =
      loop::IoWatch(services.loop, hotplug_->fd(), {.readable = true}, [this](loop::IoWatch::Events) {
        if (hotplug_->take_events()) cpus_timer_.restart(kHotplugPause);
      });
}

void HostWatch::configure() {
  idle_.set_console_devices(services_.node.settings.owner.console_devices);
  poll_timer_.restart({});
}

void HostWatch::poll() {
  const config::TimingSettings& timing = services_.node.settings.timing;
  poll_timer_.restart(std::chrono::seconds(timing.polling_interval));
  take_readings();
  if (probes::Allowance given = probes::read_own_allowance(); given != allowance_) {
    allowance_ = std::move(given);
    look_at_cpus();
  }
  if (table_.has_tenants()) {
    last_used_ = now().uptime;
  } else if (timing.noclaim_shutdown > 0 && now().uptime - last_used_ > timing.noclaim_shutdown) {
    events_.unused();
  } else {
    consider_benchmark();
  }
}

void HostWatch::take_readings() {
  slots::Readings readings = node::take_readings(services_.node, idle_);
  readings.start_time = now().wall_at(started_.uptime);
  readings.last_benchmark = last_benchmark_;
  if (benchmark_) {
    readings.kflops = benchmark_->kflops;
    readings.mips = benchmark_->mips;
  }
  table_.poll(std::move(readings));
}

void HostWatch::consider_benchmark() {
  const config::OptionalExpr& wanted = services_.node.settings.hardware.run_benchmarks;
  if (benchmarking_ || !wanted || table_.slots().empty()) return;
  if (!classad::evaluate(*wanted, &table_.ad(table_.slots().begin()->second)).is_true()) return;
  benchmarking_ =
      loop::in_background(services_.loop, probes::run_benchmark, [this](probes::Benchmark result) {
        const bool is_first = !std::exchange(benchmark_, result);
        last_benchmark_ = now().wall;
        take_readings();
        if (is_first) table_.touch_all(Change::urgent);
        benchmarking_.reset();
      });
}

void HostWatch::look_at_cpus() {
  cpus_timer_.restart(kCpusInterval);
  probing_ = loop::in_background(
      services_.loop, [] { return node::probe({}); },
      [this](Result<probes::Machine> machine) {
        const auto capacity = [](const probes::Machine& of) {
          return std::tie(of.topology.cpus, of.cpu_quota, of.memory_bytes, of.swap_bytes);
        };
        if (machine && capacity(*machine) != capacity(services_.node.machine))
          events_.cpus_changed(*std::move(machine));
      });
}

}  // namespace startd::daemon
