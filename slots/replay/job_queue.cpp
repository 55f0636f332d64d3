#include "slots/replay/job_queue.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>

namespace startd::replay {
namespace {

constexpr std::int64_t kNobodyWaits = std::numeric_limits<std::int64_t>::max();

}  // namespace

bool fits(const slots::Resources& wanted, const slots::Resources& free) {
  return wanted.cpus <= free.cpus && wanted.memory_mib <= free.memory_mib &&
         std::ranges::all_of(wanted.custom, [&](const auto& entry) {
           return entry.second <= free.amount_of(entry.first) + slots::kAmountTolerance / 2;
         });
}

JobQueue::JobQueue(std::span<const Job> jobs) : jobs_(jobs) {
  std::map<std::pair<std::int64_t, std::map<std::string, double>>, std::size_t> known;
  kind_of_.reserve(jobs.size());
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    const slots::Resources& amounts = jobs[job].amounts;
    const auto [entry, is_new] =
        known.try_emplace({amounts.cpus, {amounts.custom.begin(), amounts.custom.end()}}, kinds_.size());
    if (is_new) kinds_.push_back({{.cpus = amounts.cpus, .custom = amounts.custom}});
    kinds_[entry->second].jobs.push_back(job);
    kind_of_.push_back(entry->second);
  }
  for (Kind& kind : kinds_) kind.least_mib.assign(2 * std::bit_ceil(kind.jobs.size()), kNobodyWaits);
}

void JobQueue::add(std::size_t job) {
  set_leaf(job, jobs_[job].amounts.memory_mib);
  ++size_;
}

std::optional<std::size_t> JobQueue::take_oldest_that_fits(const slots::Resources& free) {
  std::optional<std::size_t> oldest;
  for (const Kind& kind : kinds_) {
    if (kind.least_mib[1] > free.memory_mib || !fits(kind.amounts, free)) continue;
    const std::size_t leaves = kind.least_mib.size() / 2;
    std::size_t node = 1;
    while (node < leaves) node = kind.least_mib[2 * node] <= free.memory_mib ? 2 * node : 2 * node + 1;
    oldest = std::min(oldest.value_or(jobs_.size()), kind.jobs[node - leaves]);
  }
  if (!oldest) return std::nullopt;
  set_leaf(*oldest, kNobodyWaits);
  --size_;
  return oldest;
}

void JobQueue::set_leaf(std::size_t job, std::int64_t mib) {
  Kind& kind = kinds_[kind_of_[job]];
  std::vector<std::int64_t>& tree = kind.least_mib;
  std::size_t node = tree.size() / 2 + (std::ranges::lower_bound(kind.jobs, job) - kind.jobs.begin());
  tree[node] = mib;
  for (node /= 2; node > 0; node /= 2) tree[node] = std::min(tree[2 * node], tree[2 * node + 1]);
}

}  // namespace startd::replay
