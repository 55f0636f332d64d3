#include "agent/job/ending.h"

#include <sys/wait.h>

#include "agent/node/job_outcome.h"

namespace startd::job {
namespace {

constexpr std::size_t kLongestEndText = 600;
constexpr int kSubcodeOfMemory = 102;

std::string abridged(const std::string& text) { return text.substr(0, kLongestEndText); }

std::string_view cause_of_hold(const Hold& hold, bool was_started, guard::Overrun overrun) {
  constexpr int kInputTooLarge = 32;
  constexpr int kBadDockerImage = 35;
  constexpr int kBadApptainerImage = 45;
  switch (hold.code) {
    case node::kHeldOutOfResources:
      return hold.subcode == kSubcodeOfMemory               ? "memory limit"
             : hold.subcode == hold_code::kOutOfDiskSubcode ? "disk limit"
             : overrun == guard::Overrun::processes         ? "process limit"
             : overrun == guard::Overrun::open_files        ? "open file limit"
                                                            : "other";
    case node::kHeldByPolicy: return overrun == guard::Overrun::threads ? "too many threads" : "site policy";
    case hold_code::kFailedToCreateProcess:
    case hold_code::kCannotSwitchPrimaryGroup: return "cannot start";
    case hold_code::kUnableToOpenOutput:
    case hold_code::kUnableToOpenInput:
    case hold_code::kUnableToOpenOutputStream:
    case hold_code::kUnableToOpenInputStream: return "standard streams";
    case hold_code::kReceiverFailed:
    case hold_code::kSenderFailed:
    case kInputTooLarge:
    case hold_code::kOutputTooLarge: return was_started ? "output transfer" : "input transfer";
    case hold_code::kPrepareHookFailed: return "hook";
    case hold_code::kMissedDeferralTime: return "missed start time";
    case hold_code::kFailedToCheckpoint: return "checkpoint";
    case hold_code::kPreScriptFailed:
    case hold_code::kPostScriptFailed: return "pre or post script";
    case kBadDockerImage:
    case kBadApptainerImage: return "container image";
    default: return "other";
  }
}

std::string_view cause_of_return(const Life& life, std::optional<Party> blamed, guard::Overrun overrun) {
  if (overrun == guard::Overrun::shortage) return "node out of memory";
  if (!life.has_supervisor) return "supervisor died";
  if (!blamed) return "other";
  if (blamed == Party::site) return "no image";
  if (blamed == Party::unknown_user) return "no account";
  if (blamed == Party::node) return "node fault";
  return life.was_started ? "wrapper" : "input transfer";
}

Ending ending_by_failure(const Life& life, const EndFacts& facts) {
  const Hold& hold = *life.fate.failure;
  const guard::Overrun overrun = facts.status != nullptr ? facts.status->overrun : guard::Overrun::none;
  Ending ending{.outcome = hold.code != 0 ? Outcome::held : Outcome::returned, .by = "the node"};
  ending.cause = hold.code != 0 ? cause_of_hold(hold, life.was_started, overrun)
                                : cause_of_return(life, facts.blamed, overrun);
  if (hold.code != 0) ending.codes = {hold.code, hold.subcode, ""};
  const bool is_in_our_words = hold.code == node::kHeldOutOfResources || hold.code == node::kHeldByPolicy;
  (is_in_our_words ? ending.reason : ending.message) = abridged(hold.reason);
  return ending;
}

Ending ending_by_eviction(const policy::Eviction& eviction) {
  const auto evicted = [&](std::string_view cause, const char* by) {
    return Ending{Outcome::evicted, cause, by, abridged(eviction.reason)};
  };
  switch (eviction.cause) {
    // The reason may be another job's failure.
    case policy::Cause::node_fault:
      return {Outcome::evicted, "node fault", "the node", "", abridged(eviction.reason)};
    case policy::Cause::deactivated:
    case policy::Cause::released: return evicted("access point", "its access point");
    case policy::Cause::vacate_command: return evicted("vacate", kByAdministrator);
    case policy::Cause::drain: return evicted("drain", kByAdministrator);
    case policy::Cause::shutdown: return evicted("shutdown", kByAdministrator);
    case policy::Cause::preempt_expression: return evicted("site policy", "the node");
    case policy::Cause::higher_rank:
    case policy::Cause::better_priority: return evicted("preemption", "the negotiator");
    default: return evicted("other", "the node");
  }
}

Ending ending_by_exit(int wait_status, int success_code) {
  if (WIFSIGNALED(wait_status)) return {Outcome::failed, "signal"};
  return WEXITSTATUS(wait_status) == success_code ? Ending() : Ending{Outcome::failed, "exit code"};
}

}  // namespace

Ending ending_of(const Life& life, const EndFacts& facts) {
  if (facts.given_up) return {Outcome::returned, "lost contact", "the node", abridged(*facts.given_up)};
  if (life.fate.failure) return ending_by_failure(life, facts);
  if (life.fate.stop != Stop::none) return ending_by_eviction(life.fate.stopped_because);
  if (!life.has_exited || facts.status == nullptr) return {Outcome::returned, "other", "the node"};
  return ending_by_exit(facts.status->wait_status, facts.success_code);
}

Ending ending_of(const guard::JobStatus& status, const policy::Eviction* eviction) {
  const auto ended = [](std::string_view cause) { return Ending{Outcome::failed, cause, "the node"}; };
  if (status.overrun == guard::Overrun::memory) return ended("memory limit");
  if (status.overrun == guard::Overrun::processes) return ended("process limit");
  if (status.overrun == guard::Overrun::open_files) return ended("open file limit");
  if (status.overrun == guard::Overrun::threads) return ended("too many threads");
  if (status.overrun == guard::Overrun::shortage) return ended("node out of memory");
  return eviction != nullptr ? ending_by_eviction(*eviction) : ending_by_exit(status.wait_status, 0);
}

std::vector<std::string_view> causes_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::succeeded: return {""};
    case Outcome::failed:
      return {"exit code",       "signal",           "memory limit",      "process limit",
              "open file limit", "too many threads", "node out of memory"};
    case Outcome::held:
      return {
          "memory limit", "disk limit",        "process limit",    "open file limit",    "too many threads",
          "site policy",  "cannot start",      "standard streams", "input transfer",     "output transfer",
          "hook",         "missed start time", "checkpoint",       "pre or post script", "container image",
          "other"};
    case Outcome::evicted:
      return {"access point", "vacate",     "drain",      "shutdown",
              "site policy",  "preemption", "node fault", "other"};
    case Outcome::returned:
      return {"node fault", "node out of memory", "supervisor died", "no account", "no image",
              "wrapper",    "input transfer",     "lost contact",    "other"};
  }
  return {};
}

}  // namespace startd::job
