#include "agent/daemon/statistics.h"

#include <algorithm>
#include <ctime>

#include "probes/base/files.h"
#include "probes/base/text.h"
#include "probes/host/host.h"

namespace startd::daemon {

void Durations::Sum::add(const Sum& other) {
  least = count == 0 ? other.least : std::min(least, other.least);
  most = std::max(most, other.most);
  count += other.count;
  total += other.total;
}

void Durations::Sum::publish(std::string_view name, classad::Ad& ad) const {
  ad.set(fmt::format("{}Count", name), count);
  if (count == 0) return;
  ad.set(fmt::format("{}Avg", name), total / static_cast<double>(count));
  ad.set(fmt::format("{}Min", name), least);
  ad.set(fmt::format("{}Max", name), most);
}

void Durations::add(double seconds, policy::Seconds uptime) {
  if (by_second_.empty() || by_second_.back().first != uptime) by_second_.emplace_back(uptime, Sum());
  for (Sum* sum : {&all_, &recent_, &by_second_.back().second}) sum->add({1, seconds, seconds, seconds});
}

void Durations::forget_before(policy::Seconds uptime) {
  while (!by_second_.empty() && by_second_.front().first < uptime) by_second_.pop_front();
  recent_ = {};
  for (const auto& [second, sum] : by_second_) recent_.add(sum);
}

void Durations::publish(std::string_view name, classad::Ad& ad) const {
  if (all_.count == 0) return;
  all_.publish(name, ad);
  recent_.publish(fmt::format("Recent{}", name), ad);
}

void JobStatistics::note_end(const classad::Ad& entry, const classad::Ad& slot,
                             const policy::Moment& moment) {
  last_end = moment.wall;
  // Not a job of `agent run`, nor one that never ran.
  if (!entry.contains("GlobalJobId") || entry.contains("NeverStarted")) return;
  const double ran = entry.real("JobDuration").value_or(0);
  const policy::Seconds busy = moment.wall - slot.integer("JobStart").value_or(moment.wall);
  duration.add(ran, moment.uptime);
  busy_time.add(std::max(ran, static_cast<double>(busy)), moment.uptime);
}

void JobStatistics::forget_before(policy::Seconds uptime) {
  busy_time.forget_before(uptime);
  duration.forget_before(uptime);
}

void JobStatistics::publish(classad::Ad& ad) const {
  busy_time.publish("JobBusyTime", ad);
  duration.publish("JobDuration", ad);
}

void OwnUsage::measure(const policy::Moment& moment) {
  if (started_ < 0) started_ = measured_ = moment.uptime;
  attributes_.set("MonitorSelfTime", moment.wall);
  attributes_.set("MonitorSelfAge", moment.uptime - started_);
  const std::string status = read_file("/proc/self/status").value_or("");
  for (const auto& [name, key] :
       {std::pair("MonitorSelfImageSize", "VmSize:"), std::pair("MonitorSelfResidentSetSize", "VmRSS:")}) {
    if (const Result<std::int64_t> bytes = parse_size(probes::value_after(status, key), kKiB))
      attributes_.set(name, *bytes / kKiB);
  }
  if (moment.uptime == measured_) return;
  const double used = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  const auto elapsed = static_cast<double>(moment.uptime - std::exchange(measured_, moment.uptime));
  attributes_.set("MonitorSelfCPUUsage", 100 * (used - std::exchange(cpu_seconds_, used)) / elapsed);
}

}  // namespace startd::daemon
