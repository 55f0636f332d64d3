// Tells whether the kernel has killed one of a job's processes for lack of memory, when the job has no cgroup
// that would say so. The kernel only counts its victims, so the rest is inferred from what else happened.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace startd::guard {

// Bytes, by process.
using ProcessSizes = std::map<pid_t, std::int64_t>;
ProcessSizes sizes_of(const std::vector<pid_t>& processes);
// It is gone, or has been sent SIGKILL.
bool is_doomed(pid_t process);

// Pure. `kills` is the kernel's count for the job and its neighbours together; `now` is in seconds.
class ShortageWitness {
 public:
  ShortageWitness(std::int64_t kills, pid_t main_process) : kills_(kills), main_process_(main_process) {}

  bool is_news(std::int64_t kills) const { return kills > kills_; }
  // True if there was a kill since the last look, and the job's largest process has gone meanwhile.
  bool lost_a_process(double now, std::int64_t kills, const ProcessSizes& sizes);
  // For a main process that ended without our doing. `peak_bytes` is that of the largest process in its tree.
  bool ended_it(double now, std::int64_t kills, int wait_status, std::int64_t peak_bytes);
  // At the last look. The main process does not count: it has an exit status, which says more.
  bool has_large_child() const;

 private:
  bool count(double now, std::int64_t kills);

  std::int64_t kills_;
  pid_t main_process_;
  std::optional<double> last_kill_;
  pid_t largest_ = 0;  // at the last look
  std::int64_t largest_bytes_ = 0;
  std::int64_t most_bytes_ = 0;  // of any process at any look
};

}  // namespace startd::guard
