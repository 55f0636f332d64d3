// Tries work in a child process first, for a library that may crash or run away on bad input.
#pragma once

#include <functional>
#include <string_view>

#include "probes/base/result.h"

namespace startd::probes {

inline constexpr int kTrialCpuSeconds = 10;
inline constexpr std::size_t kTrialBytes = std::size_t{1} << 30;

// The result of `work`, or a failure that blames `library` if it died or passed the limits above. What the
// work prints is discarded.
Result<> try_in_child(std::string_view library, const std::function<Result<>()>& work);

}  // namespace startd::probes
