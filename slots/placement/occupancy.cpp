#include "slots/placement/occupancy.h"

#include <algorithm>

namespace startd::placement {

Occupancy::Occupancy(const Machine& machine, std::span<const Holding> holdings, const CpuSet& allowed)
    : machine_(&machine), cpus_(machine.cpus.size()), cores_(machine.cores.size()) {
  for (const int thread : allowed) {
    const int cpu = machine.cpu_of(thread);
    if (cpu != kNone && !std::exchange(cpus_[cpu].allowed, true)) ++allowed_count_;
  }
  movers_.reserve(holdings.size());
  fixed_pieces_.reserve(holdings.size());
  std::vector<int> held;
  for (std::size_t holding = 0; holding < holdings.size(); ++holding) {
    held.clear();
    for (const int thread : holdings[holding].cpus) {
      if (const int cpu = machine.cpu_of(thread); cpu != kNone) held.push_back(cpu);
    }
    if (held.size() > 1) {
      std::sort(held.begin(), held.end());
      held.erase(std::unique(held.begin(), held.end()), held.end());
    }
    if (held.size() == 1 && holdings[holding].movable && cpus_[held[0]].allowed) {
      const bool has_node = machine.nodes[machine.cpus[held[0]].node].id != kNone;
      movers_.push_back({holding, held[0], held[0], has_node ? holdings[holding].portable_mib : 0});
      add_load(held[0], false);
    } else {
      hold(held);
    }
  }
}

Survey Occupancy::survey() const {
  Survey survey{std::vector<Room>(machine_->cells.size()), std::vector<Room>(machine_->nodes.size())};
  for (std::size_t index = 0; index < machine_->cells.size(); ++index) {
    const Machine::Cell& cell = machine_->cells[index];
    Room room;
    for (int cpu = cell.cpus.first; cpu < cell.cpus.end; ++cpu) {
      const int open = static_cast<int>(is_open(cpu));
      const CoreUse& core = cores_[machine_->cpus[cpu].core];
      room.open += open;
      room.free += open & static_cast<int>(cpus_[cpu].load == 0);
      room.clear += open & static_cast<int>(!core.fixed);
      room.idle += open & static_cast<int>(core.load == 0);
    }
    survey.cells[index] = room;
    Room& node = survey.nodes[cell.node];
    node = {node.free + room.free, node.open + room.open, node.clear + room.clear, node.idle + room.idle};
    survey.free += room.free;
  }
  return survey;
}

std::vector<Room> Occupancy::nodes_without_portable_jobs(const Survey& survey) const {
  std::vector<Room> nodes = survey.nodes;
  for (const Mover& mover : movers_) {
    if (can_leave(mover)) ++nodes[machine_->cpus[mover.cpu].node].free;
  }
  return nodes;
}

Occupancy Occupancy::at_level(int level) const {
  Occupancy view(*machine_, {}, {});
  view.allowed_count_ = allowed_count_;
  for (int cpu = 0; cpu < std::ssize(cpus_); ++cpu) {
    view.cpus_[cpu].allowed = allowed(cpu);
    if (load(cpu) != level) view.add_load(cpu, true);
  }
  return view;
}

void Occupancy::hold(std::span<const int> cpus) {
  int last_cell = kNone;
  for (const int cpu : cpus) {
    add_load(cpu, true);
    const int cell = machine_->cpus[cpu].cell;
    if (std::exchange(last_cell, cell) != cell) fixed_pieces_.push_back({cell});
    ++fixed_pieces_.back().count;
  }
}

void Occupancy::move(std::size_t mover, int cpu) {
  const int left = std::exchange(movers_[mover].cpu, cpu);
  --cpus_[left].load;
  --cores_[machine_->cpus[left].core].load;
  add_load(cpu, false);
}

void Occupancy::add_load(int cpu, bool fixed) {
  CpuUse& use = cpus_[cpu];
  CoreUse& core = cores_[machine_->cpus[cpu].core];
  use.fixed |= fixed || use.load > 0;
  core.fixed |= use.fixed;
  ++use.load;
  ++core.load;
}

}  // namespace startd::placement
