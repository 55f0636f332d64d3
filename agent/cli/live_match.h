// Tries a job on the slots of the running daemon, and says what would let it in. Pure.
#pragma once

#include <string>
#include <vector>

#include "agent/daemon/control/control_protocol.h"
#include "slots/ads/obstacles.h"

namespace startd::cli {

// From the best to the worst.
enum class Fit { now, when_free, never };

struct Hindrance {
  slots::Obstacle obstacle;
  std::string remedy;

  bool operator==(const Hindrance&) const = default;
};

// Slots that answer alike.
struct SlotAnswer {
  std::vector<std::string> slots;
  Fit fit = Fit::never;
  std::vector<Hindrance> hindrances;
};

// The best first. As if no drain, fault or order closed the node: those are its notices. `start_origin` is
// where START is set, if that is known.
std::vector<SlotAnswer> match_live(const classad::Ad& job, const daemon::DaemonStatus& status,
                                   const std::string& start_origin);

}  // namespace startd::cli
