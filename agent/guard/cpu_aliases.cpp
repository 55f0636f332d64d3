#include "agent/guard/cpu_aliases.h"

#include <algorithm>
#include <tuple>
#include <vector>

namespace startd::guard {

CpuSet CpuAliases::translate(const CpuSet& named, const CpuSet& slot) {
  if (named.size() >= slot.size()) return slot;
  if (slot != slot_) {
    *this = {};
    slot_ = slot;
  }
  CpuSet cpus = named & slot;
  const CpuSet newly_named = cpus - named_directly_;
  named_directly_ |= cpus;
  for (const int cpu : newly_named) make_room_on(cpu);
  for (const int cpu : named - slot) cpus.insert(alias_of(cpu));
  return cpus;
}

void CpuAliases::make_room_on(int cpu) {
  if (alias_counts_[cpu] == 0) return;
  const auto free = std::ranges::find_if(
      slot_, [&](int other) { return alias_counts_[other] == 0 && !named_directly_.contains(other); });
  if (free == slot_.end()) return;
  for (auto& [named, alias] : aliases_) {
    if (alias == cpu) alias = *free;
  }
  alias_counts_[*free] = std::exchange(alias_counts_[cpu], 0);
  displaced_.push_back({cpu, *free});
}

int CpuAliases::alias_of(int cpu) {
  if (const auto known = aliases_.find(cpu); known != aliases_.end()) return known->second;
  const std::vector<int> own(slot_.begin(), slot_.end());
  const int count = slot_.size();
  // A program that counts from 0 will also name those of its own CPUs that lie below the count.
  const int chosen = std::ranges::min(own, {}, [&](int candidate) {
    return std::tuple(alias_counts_[candidate], cpu < count && candidate < count,
                      named_directly_.contains(candidate), candidate != own[cpu % count]);
  });
  ++alias_counts_[chosen];
  return aliases_[cpu] = chosen;
}

}  // namespace startd::guard
