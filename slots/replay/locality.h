// Judges the CPUs of replayed jobs by the topology alone, whichever rule chose them.
#pragma once

#include <unordered_map>
#include <vector>

#include "slots/sizing/layout.h"

namespace startd::replay {

// Counts of jobs. A wide one has several CPUs.
struct Locality {
  std::int64_t wide = 0;
  std::int64_t extra_nodes = 0;  // wide, and on more NUMA nodes than its size needs
  std::int64_t extra_l3_groups = 0;
  std::int64_t wide_sharing = 0;  // wide, and at some time on one core with another job
  std::int64_t sharing = 0;       // likewise, of any size
};

class LocalityJudge {
 public:
  explicit LocalityJudge(const slots::Layout& layout);

  void start(std::size_t job, std::int64_t count, const CpuSet& cpus);
  void move(std::size_t job, const CpuSet& cpus);
  void stop(std::size_t job);
  // Call before time passes. What was undone within the same second does not count.
  void settle();

  const Locality& counts() const { return counts_; }
  int shared_cores() const { return shared_cores_; }

 private:
  struct Level {
    std::vector<CpuSet> domains;
    int widest = 1;  // in the layout's unit

    bool is_split(std::int64_t count, const CpuSet& cpus) const;
  };
  struct Running {
    CpuSet cpus;
    bool is_wide = false;
    bool has_shared = false;
  };
  struct Core {
    std::vector<std::size_t> jobs;  // one entry for each thread of each
    bool is_shared = false;
  };

  Level nodes_;
  Level l3_groups_;
  std::vector<std::size_t> core_of_;
  std::vector<Core> cores_;
  std::vector<std::size_t> changed_cores_;
  std::unordered_map<std::size_t, Running> running_;
  Locality counts_;
  int shared_cores_ = 0;
};

}  // namespace startd::replay
