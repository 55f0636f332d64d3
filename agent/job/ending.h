// How a job's stay on this node ended, in the few words that the history and the metrics go by. Pure.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/job/blame.h"
#include "agent/job/life.h"

namespace startd::job {

enum class Outcome {
  succeeded,
  failed,
  held,
  evicted,
  returned,  // to its queue, without anybody's wish
};

inline constexpr std::array<std::string_view, 5> kOutcomeNames = {"succeeded", "failed", "held", "evicted",
                                                                  "returned"};
constexpr std::string_view to_string(Outcome outcome) {
  return kOutcomeNames.at(static_cast<std::size_t>(outcome));
}

inline constexpr const char* kByAdministrator = "an administrator";

struct Ending {
  Outcome outcome = Outcome::succeeded;
  std::string_view cause;  // one of causes_of(outcome)
  std::string by;          // who ended it
  std::string reason;      // in the node's or the site's words, so anyone may read it
  // What may quote the job's arguments or URLs, or a plugin's or hook's output: only for administrators.
  std::string message;
  std::optional<Hold> codes;  // of a hold, without its reason
};

struct EndFacts {
  const guard::JobStatus* status = nullptr;  // null if it never ran
  std::optional<Party> blamed;
  std::optional<std::string> given_up;  // why, if that came before any failure or eviction
  int success_code = 0;
};

Ending ending_of(const Life& life, const EndFacts& facts);
// For a job of `agent run`.
Ending ending_of(const guard::JobStatus& status, const policy::Eviction* eviction);

std::vector<std::string_view> causes_of(Outcome outcome);

}  // namespace startd::job
