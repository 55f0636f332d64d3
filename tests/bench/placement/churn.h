// A simulated node under churn, and the measures of how well its jobs were placed. The benchmark and the
// unit tests share it. It judges by the topology's sets alone and knows nothing of the Placer's insides.
//
// Jobs of 1, 2, 4, 8 and 16 threads arrive in shares of 55, 10, 15, 15 and 5 and start in order. While the
// next one would take the machine past the load, a random job ends. Each start and each stop is a step.
// As in `agent plan`, every job has little memory, and one that has crossed stays for some steps.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <random>
#include <span>
#include <vector>

#include "probes/cpu/topology.h"
#include "slots/placement/placer.h"

namespace startd::churn {

// Two sockets, and two threads on each core.
struct Shape {
  int threads = 0;
  int nodes = 0;
  int l3_groups = 0;
  bool adjacent_siblings = false;  // 0 and 1 share a core, instead of 0 and threads / 2
};

inline constexpr std::array<std::pair<int, int>, 7> kNodesAndL3Groups{
    {{2, 2}, {2, 4}, {2, 8}, {2, 16}, {8, 2}, {8, 8}, {8, 16}}};

inline probes::Topology topology_of(const Shape& shape) {
  probes::Topology topology;
  topology.sockets.resize(2);
  topology.l3_groups.resize(shape.l3_groups);
  for (int node = 0; node < shape.nodes; ++node) topology.numa_nodes.push_back({.id = node});
  const int cores = shape.threads / 2;
  for (int core = 0; core < cores; ++core) {
    const CpuSet threads =
        shape.adjacent_siblings ? CpuSet{2 * core, 2 * core + 1} : CpuSet{core, core + cores};
    topology.cores.push_back({threads});
    topology.cpus |= threads;
    topology.sockets[core * 2 / cores] |= threads;
    topology.numa_nodes[core * shape.nodes / cores].cpus |= threads;
    topology.l3_groups[core * shape.l3_groups / cores] |= threads;
  }
  return topology;
}

// A placement rule under test.
struct Rule {
  std::function<placement::Placement(std::span<const placement::Holding>, int count)> start;
  std::function<std::vector<placement::Move>(std::span<const placement::Holding>)> after_stop;
};

inline Rule our_rule(const probes::Topology& topology) {
  const placement::Placer placer(topology, placement::Unit::kThread);
  return {[placer, request = placement::Request{.allowed = topology.cpus, .movable = true, .portable = true}](
              auto holdings, int count) mutable {
            request.count = count;
            return *placer.place(holdings, request);
          },
          [placer, all = topology.cpus](auto holdings) { return placer.rebalance(holdings, all); }};
}

// HTCondor's rule.
inline Rule lowest_free_rule(const probes::Topology& topology) {
  return {[all = topology.cpus](auto holdings, int count) {
            CpuSet free = all;
            for (const placement::Holding& holding : holdings) free -= holding.cpus;
            placement::Placement placed;
            for (auto cpu = free.begin(); count > 0; ++cpu, --count) placed.cpus.insert(*cpu);
            return placed;
          },
          [](auto) { return std::vector<placement::Move>{}; }};
}

// The first three are percentages of the multi-CPU jobs started. A job counts as sharing a core if it does
// so at any step of its life.
struct Figures {
  double extra_nodes = 0;
  double extra_l3_groups = 0;
  double shared_core = 0;
  double needless_sharing = 0;  // percent of steps with a shared core and an idle one in the same node
  double moves_per_step = 0;
  double crossings_per_step = 0;  // the moves to another NUMA node
};

inline constexpr Figures kTargets{3, 5, 3, 1, 1.5, 0.4};

// From one crossing of a job to its next, at least: what the lines of `agent plan` give it.
inline constexpr int kRestingSteps = 5;

class Simulation {
 public:
  Simulation(const probes::Topology& topology, Rule rule, int load_percent, unsigned seed)
      : rule_(std::move(rule)),
        limit_(topology.cpus.size() * load_percent / 100),
        random_(seed),
        l3_groups_(topology.l3_groups),
        core_of_(topology.cpus.last() + 1),
        cores_(topology.cores.size()) {
    for (const probes::NumaNode& node : topology.numa_nodes) nodes_.push_back(node.cpus);
    for (std::size_t core = 0; core < cores_.size(); ++core) {
      for (const int thread : topology.cores[core].threads) core_of_[thread] = core;
      while (!nodes_[cores_[core].node].includes(topology.cores[core].threads)) ++cores_[core].node;
    }
  }

  void start_only_one_cpu_jobs() { only_one_cpu_jobs_ = true; }

  void start_jobs(int count) {
    for (int job = 0; job < count; ++job) start_next();
  }

  void fill_and_settle() { start_jobs(limit_); }

  // Measures over this many starts, once the machine has settled.
  Figures run(int starts) {
    fill_and_settle();
    tally_ = {};
    start_jobs(starts);
    const auto percent = [](int part, int whole) { return 100.0 * part / std::max(whole, 1); };
    return {percent(tally_.extra_nodes, tally_.wide_jobs),
            percent(tally_.extra_l3_groups, tally_.wide_jobs),
            percent(tally_.shared_core, tally_.wide_jobs),
            percent(tally_.needless_sharing, tally_.steps),
            static_cast<double>(tally_.moves) / tally_.steps,
            static_cast<double>(tally_.crossings) / tally_.steps};
  }

 private:
  struct Job {
    int id = 0;
    int size = 0;
    bool has_shared = false;
    int rests_until = 0;  // a step
  };
  struct CoreState {
    std::size_t node = 0;
    std::vector<int> jobs;  // the id of the job on each busy thread
  };
  struct Tally {
    int steps = 0;
    int wide_jobs = 0;
    int extra_nodes = 0;
    int extra_l3_groups = 0;
    int shared_core = 0;
    int needless_sharing = 0;
    int moves = 0;
    int crossings = 0;
  };

  static bool spans_too_many(const CpuSet& cpus, const std::vector<CpuSet>& domains) {
    const int width = domains.front().size();
    const auto used =
        std::count_if(domains.begin(), domains.end(), [&](auto& set) { return set.intersects(cpus); });
    return used > (cpus.size() + width - 1) / width;
  }

  // The standard's distributions differ between libraries; its engines do not.
  int next_size() {
    if (only_one_cpu_jobs_) return 1;
    const auto draw = random_() % 100;
    return draw < 55 ? 1 : draw < 65 ? 2 : draw < 80 ? 4 : draw < 95 ? 8 : 16;
  }

  void start_next() {
    const int size = next_size();
    while (used_ + size > limit_) stop(random_() % jobs_.size());
    for (std::size_t job = 0; job < jobs_.size(); ++job)
      holdings_[job].portable_mib = step_ >= jobs_[job].rests_until ? 1 : 0;
    const placement::Placement placed = rule_.start(holdings_, size);
    if (size > 1) {
      ++tally_.wide_jobs;
      if (spans_too_many(placed.cpus, nodes_)) ++tally_.extra_nodes;
      if (spans_too_many(placed.cpus, l3_groups_)) ++tally_.extra_l3_groups;
    }
    used_ += size;
    jobs_.push_back({next_id_++, size});
    holdings_.push_back({.movable = true});
    assign(jobs_.size() - 1, placed.cpus);
    finish_step(placed.moves);
  }

  void stop(std::size_t job) {
    assign(job, {});
    used_ -= jobs_[job].size;
    jobs_.erase(jobs_.begin() + static_cast<std::ptrdiff_t>(job));
    holdings_.erase(holdings_.begin() + static_cast<std::ptrdiff_t>(job));
    finish_step(rule_.after_stop(holdings_));
  }

  void assign(std::size_t job, const CpuSet& cpus) {
    for (const int thread : holdings_[job].cpus) std::erase(cores_[core_of_[thread]].jobs, jobs_[job].id);
    for (const int thread : cpus) cores_[core_of_[thread]].jobs.push_back(jobs_[job].id);
    holdings_[job].cpus = cpus;
  }

  void finish_step(const std::vector<placement::Move>& moves) {
    const auto node_of = [&](const CpuSet& cpus) { return cores_[core_of_[cpus.first()]].node; };
    for (const placement::Move& move : moves) {
      if (node_of(move.cpus) != node_of(holdings_[move.holding].cpus)) {
        ++tally_.crossings;
        jobs_[move.holding].rests_until = step_ + kRestingSteps;
      }
      assign(move.holding, move.cpus);
    }
    ++step_;
    tally_.moves += static_cast<int>(moves.size());
    ++tally_.steps;
    CpuSet nodes_with_idle;
    CpuSet nodes_with_shared;
    for (const CoreState& core : cores_) {
      if (core.jobs.empty()) {
        nodes_with_idle.insert(static_cast<int>(core.node));
      } else if (core.jobs.front() != core.jobs.back()) {
        nodes_with_shared.insert(static_cast<int>(core.node));
        for (const int id : core.jobs) note_sharing(id);
      }
    }
    if (nodes_with_idle.intersects(nodes_with_shared)) ++tally_.needless_sharing;
  }

  void note_sharing(int id) {
    Job& job =
        *std::partition_point(jobs_.begin(), jobs_.end(), [&](const Job& other) { return other.id < id; });
    if (job.size > 1 && !std::exchange(job.has_shared, true)) ++tally_.shared_core;
  }

  Rule rule_;
  int limit_;
  std::mt19937 random_;
  std::vector<CpuSet> nodes_;
  std::vector<CpuSet> l3_groups_;
  std::vector<std::size_t> core_of_;
  std::vector<CoreState> cores_;
  std::vector<Job> jobs_;  // by ascending id, in step with holdings_
  std::vector<placement::Holding> holdings_;
  bool only_one_cpu_jobs_ = false;
  int used_ = 0;
  int next_id_ = 0;
  int step_ = 0;
  Tally tally_;
};

}  // namespace startd::churn
