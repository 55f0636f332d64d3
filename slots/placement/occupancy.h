// Who is on which CPU during one call of the Placer, and how much room that leaves. Private to this layer.
#pragma once

#include <span>
#include <vector>

#include "slots/placement/machine.h"

namespace startd::placement {

// Counts of allowed CPUs in a cell or a node.
struct Room {
  int free = 0;   // held by nobody
  int open = 0;   // free, or held by a job that can step aside
  int clear = 0;  // open, on a core where all jobs can step aside
  int idle = 0;   // on a core without any job
};

// The part of a job that is in one cell.
struct Piece {
  int cell = 0;
  int count = 0;
};

struct Survey {
  std::vector<Room> cells;
  std::vector<Room> nodes;
  int free = 0;
};

class Occupancy {
 public:
  // A one-CPU job that may be moved.
  struct Mover {
    std::size_t holding = 0;
    int origin = 0;
    int cpu = 0;
    std::int64_t portable_mib = 0;  // 0 if it stays in its node
  };

  Occupancy(const Machine& machine, std::span<const Holding> holdings, const CpuSet& allowed);

  const Machine& machine() const { return *machine_; }
  bool allowed(int cpu) const { return cpus_[cpu].allowed; }
  int allowed_count() const { return allowed_count_; }
  // The jobs on a CPU, and their sum over a core's CPUs.
  int load(int cpu) const { return cpus_[cpu].load; }
  int core_load(int core) const { return cores_[core].load; }
  bool is_open(int cpu) const { return cpus_[cpu].allowed && !cpus_[cpu].fixed; }
  bool is_clear(int core) const { return !cores_[core].fixed; }
  const std::vector<Mover>& movers() const { return movers_; }
  const std::vector<Piece>& fixed_pieces() const { return fixed_pieces_; }

  Survey survey() const;
  // The survey's nodes, where the CPU of a mover that can leave counts as free.
  std::vector<Room> nodes_without_portable_jobs(const Survey& survey) const;
  bool can_leave(const Mover& mover) const { return mover.portable_mib > 0 && is_open(mover.cpu); }
  // The same machine with only the CPUs of exactly this load free, and no movers.
  Occupancy at_level(int level) const;

  // Adds a job that stays where it is.
  void hold(std::span<const int> cpus);
  void move(std::size_t mover, int cpu);
  void keep_in_its_node(std::size_t mover) { movers_[mover].portable_mib = 0; }

 private:
  struct CpuUse {
    int load = 0;
    bool fixed = false;  // has a job that cannot move, or several jobs
    bool allowed = false;
  };
  struct CoreUse {
    int load = 0;
    bool fixed = false;
  };

  void add_load(int cpu, bool fixed);

  const Machine* machine_;
  std::vector<CpuUse> cpus_;
  std::vector<CoreUse> cores_;
  std::vector<Piece> fixed_pieces_;
  std::vector<Mover> movers_;
  int allowed_count_ = 0;
};

}  // namespace startd::placement
