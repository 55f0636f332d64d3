// Divides one resource among slots by their shares, rounding as condor_startd does.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "slots/sizing/shares.h"

namespace startd::slots {

enum class Commodity { cpus, memory, space, custom };

struct Overdraft {
  double needed = 0;
  std::size_t first_unfit = 0;  // index of the share that went past the total
};

struct Portions {
  std::vector<double> amounts;  // one for each share
  std::optional<Overdraft> overdraft;
};

// Fixed shares come first; `auto` shares divide the rest.
Portions apportion(Commodity commodity, double total, std::span<const Share> shares);

// Divides `total` in proportion to the weights, in whole numbers that add up to it.
std::vector<std::int64_t> divide_by_weight(std::int64_t total, std::span<const double> weights);

}  // namespace startd::slots
