#include "agent/job/black_hole.h"

#include <algorithm>

#include "probes/base/text.h"

namespace startd::job {
namespace {

constexpr std::int64_t kFewestQuickFailures = 5;
// So one stray failure does not turn an owner's bad cluster into the node's fault.
constexpr std::int64_t kFewestOfOtherOwners = 2;
constexpr std::size_t kMostSlowedOwners = 256;
constexpr policy::Seconds kLongestOwnerPause = 300;
constexpr policy::Seconds kQuietToForget = 3 * kLongestOwnerPause;

// It could not send the input or store the output, which it would fail to do for every node.
bool is_of_access_point(const Ending& ending) {
  constexpr int kHeldForLargeInput = 32;
  switch (ending.codes ? ending.codes->code : 0) {
    case hold_code::kUnableToOpenInputStream:
    case hold_code::kUnableToOpenOutputStream:
    case kHeldForLargeInput:
    case hold_code::kOutputTooLarge: return true;
    case hold_code::kSenderFailed: return ending.cause == "input transfer";
    case hold_code::kReceiverFailed: return ending.cause == "output transfer";
    default: return false;
  }
}

}  // namespace

bool BlackHole::could_cause(const Ending& ending) {
  if (ending.outcome == Outcome::succeeded || ending.outcome == Outcome::evicted) return false;
  constexpr std::array<std::string_view, 10> kOfOthers = {
      "memory limit", "disk limit",        "process limit", "open file limit", "too many threads",
      "site policy",  "missed start time", "no account",    "no image",        "lost contact"};
  return std::ranges::count(kOfOthers, ending.cause) == 0 && !is_of_access_point(ending);
}

void BlackHole::note_failure(const std::string& owner, policy::Seconds now) {
  forget_if_quiet(now);
  if (total_++ == 0) first_at_ = now;
  last_at_ = now;
  if (failures_.size() < kMostSlowedOwners || failures_.contains(owner)) ++failures_[owner];
  if (is_suspected_) return note_claim(owner);

  const auto worst = std::ranges::max_element(failures_, {}, [](const auto& entry) { return entry.second; });
  is_suspected_ = total_ >= kFewestQuickFailures && total_ - worst->second >= kFewestOfOtherOwners;
  for (const auto& [failing, count] : failures_) note_claim(failing);
}

// One that came earlier says nothing of what has broken since.
void BlackHole::note_sound_job(policy::Seconds came) {
  if (total_ > 0 && came >= first_at_) *this = {};
}

void BlackHole::forget_if_quiet(policy::Seconds now) {
  if (total_ > 0 && now - last_at_ >= kQuietToForget) *this = {};
}

void BlackHole::note_claim(const std::string& owner) {
  if (is_suspected_ && failures_.contains(owner)) paused_.insert(owner);
}

void BlackHole::end_pause() {
  paused_.clear();
  pause_ = std::min(2 * pause_, kLongestOwnerPause);
}

std::string BlackHole::describe() const {
  return fmt::format("{} of {} have failed within seconds, one after another", count_of(total_, "job"),
                     count_of(std::ssize(failures_), "owner"));
}

}  // namespace startd::job
