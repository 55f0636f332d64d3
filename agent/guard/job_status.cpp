#include "agent/guard/job_status.h"

#include "probes/base/text.h"

namespace startd::guard {

std::string_view to_string(Enforcement enforcement) {
  if (enforcement == Enforcement::cgroup2) return "cgroup2";
  return enforcement == Enforcement::cgroup1 ? "cgroup1" : "affinity";
}

std::string oversubscription_advice(const Usage& usage, int cpu_count) {
  return fmt::format("ran {} on {}; request {}", count_of(usage.busy_threads, "busy thread"),
                     count_of(cpu_count, "CPU"), usage.busy_threads);
}

}  // namespace startd::guard
