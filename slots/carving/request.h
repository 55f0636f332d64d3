// What a job asks of a slot, and why a slot cannot give it.
#pragma once

#include <cerrno>
#include <optional>
#include <string>

#include "probes/base/result.h"
#include "slots/sizing/resources.h"

namespace startd::slots {

struct Request {
  Resources amounts{.cpus = 1};  // zero reserves nothing
  // For a resource with an entry here, only these devices will do.
  DeviceIds acceptable;
  bool movable = false;           // REBALANCE_CPUS; heeded for dynamic slots of one CPU
  std::int64_t portable_mib = 0;  // as in an Allocation

  bool accepts(std::string_view resource, std::string_view device) const;
};

// Whether a refused request would fit once other jobs have ended. If not, it never will.
inline bool fits_later(const Error& refusal) { return refusal.code == EAGAIN; }

struct Shortage {
  std::string needed;   // "8 CPUs", "2 GiB of memory"
  std::string present;  // "3", "512 MiB"
  bool is_singular = false;
};

// The first thing that the request needs more of than there is.
std::optional<Shortage> find_shortage(const Request& request, const Resources& amounts,
                                      const DeviceIds& devices);

// Fails for a request of no CPU, or of an amount that is negative or absurd.
Result<> check_amounts(const Resources& amounts);

}  // namespace startd::slots
