#include "slots/replay/cpu_rule.h"

#include <algorithm>
#include <unordered_map>

#include "slots/carving/slot_manager.h"

namespace startd::replay {
namespace {

class AgentRule final : public CpuRule {
 public:
  explicit AgentRule(std::shared_ptr<const slots::Layout> layout) : manager_(std::move(layout)) {}

  Result<std::vector<Seating>> start(std::size_t index, const Job& job, const slots::SlotSpec& slot,
                                     std::int64_t now) override {
    // A static slot's CPUs are its own, and those of no other slot's jobs.
    if (!slot.partitionable) return std::vector<Seating>{{index, slot.cpus}};
    manager_.set_crossing_facts({.now = now});
    slots::Grant grant = TRY(manager_.carve(
        slot.name, {.amounts = job.amounts, .movable = job.movable, .portable_mib = job.used_mib}));
    job_in_[grant.allocation.name] = index;
    slot_of_[index] = std::move(grant.allocation.name);
    return with_moves({{index, std::move(grant.allocation.cpus)}}, std::move(grant.moves));
  }

  std::vector<Seating> stop(std::size_t index) override {
    const auto held = slot_of_.extract(index);
    return held ? with_moves({}, manager_.release(held.mapped())) : std::vector<Seating>();
  }

 private:
  std::vector<Seating> with_moves(std::vector<Seating> seatings, std::vector<slots::Move> moves) const {
    for (slots::Move& move : moves)
      seatings.push_back({job_in_.at(move.slot), std::move(move.cpus), move.crosses});
    return seatings;
  }

  slots::SlotManager manager_;
  std::unordered_map<std::size_t, std::string> slot_of_;
  std::unordered_map<std::string, std::size_t> job_in_;
};

class HtcondorRule final : public CpuRule {
 public:
  explicit HtcondorRule(const slots::Layout& layout)
      : threads_(layout.topology.cpus.begin(), layout.topology.cpus.end()) {
    if (layout.unit == placement::Unit::kCore) threads_.resize(layout.topology.cores.size());
    load_.resize(threads_.size());
    for (const slots::SlotSpec& slot : layout.slots) {
      if (!slot.partitionable && !slot.backfill)
        of_static_slot_[slot.id] = threads_at(take(slot.resources.cpus));
    }
  }

  Result<std::vector<Seating>> start(std::size_t index, const Job& job, const slots::SlotSpec& slot,
                                     std::int64_t /*now*/) override {
    if (!slot.partitionable) return std::vector<Seating>{{index, of_static_slot_.at(slot.id)}};
    return std::vector<Seating>{{index, threads_at(held_[index] = take(job.amounts.cpus))}};
  }

  std::vector<Seating> stop(std::size_t index) override {
    if (const auto held = held_.extract(index)) {
      for (const std::size_t place : held.mapped()) --load_[place];
    }
    return {};
  }

 private:
  // Places in threads_.
  std::vector<std::size_t> take(std::int64_t count) {
    std::vector<std::size_t> places;
    while (std::ssize(places) < count && !load_.empty()) {
      const int least = std::ranges::min(load_);
      for (std::size_t place = 0; place < load_.size() && std::ssize(places) < count; ++place) {
        if (load_[place] != least) continue;
        ++load_[place];
        places.push_back(place);
      }
    }
    return places;
  }

  CpuSet threads_at(const std::vector<std::size_t>& places) const {
    CpuSet cpus;
    for (const std::size_t place : places) cpus.insert(threads_[place]);
    return cpus;
  }

  std::vector<int> threads_;
  std::vector<int> load_;
  std::unordered_map<int, CpuSet> of_static_slot_;
  std::unordered_map<std::size_t, std::vector<std::size_t>> held_;
};

}  // namespace

std::unique_ptr<CpuRule> agent_rule(std::shared_ptr<const slots::Layout> layout) {
  return std::make_unique<AgentRule>(std::move(layout));
}

std::unique_ptr<CpuRule> htcondor_rule(const slots::Layout& layout) {
  return std::make_unique<HtcondorRule>(layout);
}

}  // namespace startd::replay
