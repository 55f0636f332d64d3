#include "slots/replay/locality.h"

#include <algorithm>

namespace startd::replay {

LocalityJudge::LocalityJudge(const slots::Layout& layout)
    : core_of_(layout.topology.cpus.last() + 1), cores_(layout.topology.cores.size()) {
  const placement::Placer placer(layout.topology, layout.unit);
  nodes_.domains = placer.partition(placement::Layout::kNuma, layout.topology.cpus);
  l3_groups_.domains = layout.topology.l3_groups;
  for (Level* level : {&nodes_, &l3_groups_}) {
    for (const CpuSet& domain : level->domains) level->widest = std::max(level->widest, placer.count(domain));
  }
  for (std::size_t core = 0; core < cores_.size(); ++core) {
    for (const int thread : layout.topology.cores[core].threads) core_of_[thread] = core;
  }
}

bool LocalityJudge::Level::is_split(std::int64_t count, const CpuSet& cpus) const {
  const auto used =
      std::ranges::count_if(domains, [&](const CpuSet& domain) { return domain.intersects(cpus); });
  return used > (count + widest - 1) / widest;
}

void LocalityJudge::start(std::size_t job, std::int64_t count, const CpuSet& cpus) {
  running_[job].is_wide = count > 1;
  move(job, cpus);
  if (count == 1) return;
  ++counts_.wide;
  if (nodes_.is_split(count, cpus)) ++counts_.extra_nodes;
  if (l3_groups_.is_split(count, cpus)) ++counts_.extra_l3_groups;
}

void LocalityJudge::move(std::size_t job, const CpuSet& cpus) {
  CpuSet& held = running_.at(job).cpus;
  for (const int thread : held) std::erase(cores_[changed_cores_.emplace_back(core_of_[thread])].jobs, job);
  for (const int thread : cpus) cores_[changed_cores_.emplace_back(core_of_[thread])].jobs.push_back(job);
  held = cpus;
}

void LocalityJudge::stop(std::size_t job) {
  move(job, {});
  running_.erase(job);
}

void LocalityJudge::settle() {
  for (const std::size_t index : changed_cores_) {
    Core& core = cores_[index];
    const bool is_shared = std::ranges::adjacent_find(core.jobs, std::not_equal_to()) != core.jobs.end();
    shared_cores_ += static_cast<int>(is_shared) - static_cast<int>(std::exchange(core.is_shared, is_shared));
    if (!is_shared) continue;
    for (const std::size_t job : core.jobs) {
      Running& running = running_.at(job);
      if (std::exchange(running.has_shared, true)) continue;
      ++counts_.sharing;
      if (running.is_wide) ++counts_.wide_sharing;
    }
  }
  changed_cores_.clear();
}

}  // namespace startd::replay
