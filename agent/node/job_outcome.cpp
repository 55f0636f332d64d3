#include "agent/node/job_outcome.h"

#include <cmath>

#include "probes/base/text.h"

namespace startd::node {

int hold_code_of(guard::Overrun overrun) {
  return overrun == guard::Overrun::threads ? kHeldByPolicy : kHeldOutOfResources;
}

double thousandths(double value) { return std::round(value * 1000) / 1000; }

std::int64_t units_of(std::int64_t bytes, std::int64_t unit) { return (bytes + unit - 1) / unit; }

classad::Ad use_of_slot(const guard::JobStatus& status) {
  const guard::Usage& usage = status.usage;
  classad::Ad ad;
  ad.set("CpusUsage", thousandths(usage.cpus));
  ad.set("ThreadsUsage", thousandths(usage.threads));
  ad.set("Oversubscribed", status.oversubscribed);
  ad.set("ResidentSetSize", units_of(usage.peak_memory_bytes, kKiB));
  ad.set("MemoryUsage", units_of(usage.peak_memory_bytes, kMiB));
  return ad;
}

void add_cpu_times(classad::Ad& ad, const guard::Usage& usage) {
  ad.set("RemoteUserCpu", thousandths(usage.user_seconds));
  ad.set("RemoteSysCpu", thousandths(usage.system_seconds));
}

}  // namespace startd::node
