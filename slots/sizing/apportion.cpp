#include "slots/sizing/apportion.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace startd::slots {
namespace {

// condor_startd shows 2.9 CPUs as 3 (ResAttributes.cpp, 23.9.6).
constexpr double kCpuRoundingUp = 0.1;

constexpr double kLeastSpaceKib = 1024;
constexpr double kAmpleSpaceKib = 1024 * 1024;

bool is_automatic(const Share& share) { return share.kind == Share::Kind::automatic; }

double sum_of(std::span<const double> amounts) {
  return std::accumulate(amounts.begin(), amounts.end(), 0.0);
}

// What a share counts as when shares are added up.
double fixed_amount(Commodity commodity, double total, const Share& share) {
  const double exact = share.kind == Share::Kind::fraction ? share.value * total : share.value;
  switch (commodity) {
    case Commodity::cpus: return std::max(exact, 1.0);
    case Commodity::memory: return std::max(std::floor(exact), 1.0);
    case Commodity::space: return std::floor(exact);
    case Commodity::custom: break;
  }
  return exact;
}

// The least that an `auto` share can do with. A full disk is no fault of the configuration.
double least_amount(Commodity commodity, double total) {
  if (commodity == Commodity::space) return total < kAmpleSpaceKib ? 0 : kLeastSpaceKib;
  return commodity == Commodity::custom ? 0 : 1;
}

std::optional<Overdraft> find_overdraft(std::span<const double> needs, double total) {
  double needed = 0;
  std::optional<std::size_t> first_unfit;
  for (std::size_t i = 0; i < needs.size(); ++i) {
    needed += needs[i];
    if (!first_unfit && needed > total + kAmountTolerance) first_unfit = i;
  }
  return first_unfit ? std::optional(Overdraft{needed, *first_unfit}) : std::nullopt;
}

// condor_startd cuts what is left toward zero after each slot, so three slots of 2.7 CPUs fit in 8.
bool fits_when_truncated(std::span<const double> needs, double total) {
  for (const double need : needs) total = std::trunc(total - need);
  return total >= 0;
}

void share_the_rest(Commodity commodity, double total, std::span<const Share> shares,
                    std::vector<double>& amounts) {
  auto count = static_cast<double>(std::ranges::count_if(shares, is_automatic));
  double rest = total;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    if (is_automatic(shares[i])) continue;
    // A part of a CPU is lost to the `auto` slots, as in condor_startd.
    rest -= commodity == Commodity::cpus ? std::ceil(amounts[i] - kAmountTolerance) : amounts[i];
  }
  for (std::size_t i = 0; i < shares.size(); ++i) {
    if (!is_automatic(shares[i])) continue;
    if (commodity == Commodity::custom) {  // the first slots get the odd ones
      amounts[i] = std::min(std::ceil(rest / count--), rest);
      rest -= amounts[i];
    } else {
      amounts[i] = commodity == Commodity::cpus ? std::max(rest / count, 1.0) : std::floor(rest / count);
    }
  }
}

void round_cpus(std::vector<double>& amounts, double total) {
  std::vector<double> generous = amounts;
  for (double& amount : generous) amount = std::floor(amount + kCpuRoundingUp);
  for (double& amount : amounts) amount = std::floor(amount + kAmountTolerance);
  if (sum_of(generous) <= total) amounts = std::move(generous);
}

}  // namespace

Portions apportion(Commodity commodity, double total, std::span<const Share> shares) {
  Portions portions;
  for (const Share& share : shares) {
    portions.amounts.push_back(is_automatic(share) ? least_amount(commodity, total)
                                                   : fixed_amount(commodity, total, share));
  }
  portions.overdraft = find_overdraft(portions.amounts, total);
  if (commodity == Commodity::cpus && fits_when_truncated(portions.amounts, total))
    portions.overdraft.reset();
  if (portions.overdraft) return portions;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    if (commodity == Commodity::custom && shares[i].kind == Share::Kind::fraction) {
      portions.amounts[i] = std::floor(portions.amounts[i]);
    }
  }
  share_the_rest(commodity, total, shares, portions.amounts);
  if (commodity == Commodity::cpus) round_cpus(portions.amounts, total);
  return portions;
}

std::vector<std::int64_t> divide_by_weight(std::int64_t total, std::span<const double> weights) {
  const double whole = sum_of(weights);
  std::vector<std::int64_t> parts;
  parts.reserve(weights.size());
  double weight_so_far = 0;
  std::int64_t given = 0;
  for (const double weight : weights) {
    weight_so_far += weight;
    const std::int64_t due = std::llround(static_cast<double>(total) * (weight_so_far / whole));
    parts.push_back(due - given);
    given = due;
  }
  return parts;
}

}  // namespace startd::slots
