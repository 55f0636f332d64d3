// Why a job has to leave its slot, in words and as the number that HTCondor counts evictions by.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "slots/classad/ad.h"

namespace startd::policy {

// VacateReasonCode. Claim records store these numbers.
enum class Cause {
  unspecified = 0,
  node_fault = 1007,
  deactivated = 1009,
  vacate_command = 1010,
  preempt_expression = 1011,
  shutdown = 1013,
  drain = 1014,
  released = 1017,
  higher_rank = 1018,
  better_priority = 1019,
};

// A schedd takes a code from 1 to 999 for a hold, so a damaged record must not yield one.
constexpr Cause stored_cause(std::optional<std::int64_t> number) {
  return number >= 1000 && number < 2000 ? static_cast<Cause>(*number) : Cause::unspecified;
}

struct Eviction {
  std::string reason;
  Cause cause = Cause::unspecified;
  std::optional<int> hold_subcode;  // set if WANT_HOLD puts the job on hold

  void publish(classad::Ad& update) const {
    update.set("VacateReason", reason);
    update.set("VacateReasonCode", static_cast<int>(cause));
    update.set("VacateReasonSubCode", 0);
  }
};

}  // namespace startd::policy
