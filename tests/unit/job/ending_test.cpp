#include "agent/job/ending.h"

#include <algorithm>
#include <csignal>

#include "agent/job/black_hole.h"
#include "tests/unit/support.h"

namespace startd::job {
namespace {

void fail_quickly(BlackHole& hole, std::string_view owners, policy::Seconds now = 100) {
  for (const char owner : owners) hole.note_failure({owner}, now);
}

}  // namespace

TEST_CASE("every ending has a cause that the metrics know, and only the node's words are public") {
  for (int code = 0; code < 60; ++code) {
    for (const bool started : {false, true}) {
      Life life{.was_started = started};
      life.fate.failure = {code, 0, "https://user:secret@host"};
      const Ending ending = ending_of(life, {.blamed = Party::circumstance});
      CHECK(ending.outcome == (code == 0 ? Outcome::returned : Outcome::held));
      CHECK(std::ranges::count(causes_of(ending.outcome), ending.cause) == 1);
      CHECK(ending.reason.empty() == (code != 21 && code != 34));
    }
  }
  for (int cause = 1000; cause < 1030; ++cause) {
    const Life life{.fate = {Stop::kill, {"why", static_cast<policy::Cause>(cause)}}};
    CHECK(std::ranges::count(causes_of(Outcome::evicted), ending_of(life, {}).cause) == 1);
  }
}

TEST_CASE("an exit is judged by the job's own code for success") {
  const Life life{.has_exited = true};
  guard::JobStatus status{.wait_status = 3 << 8};
  CHECK(ending_of(life, {&status}).cause == "exit code");
  CHECK(ending_of(life, {.status = &status, .success_code = 3}).outcome == Outcome::succeeded);
  status.wait_status = SIGSEGV;
  CHECK(ending_of(life, {&status}).cause == "signal");
  CHECK(ending_of(life, {.status = &status, .given_up = "the lease is over"}).cause == "lost contact");
}

TEST_CASE("what fails at the access point does not count against the node") {
  const auto counts = [](int code, bool was_started) {
    Life life{.was_started = was_started};
    life.fate.failure = {code, ENOSPC, "why"};
    return BlackHole::could_cause(ending_of(life, {}));
  };
  CHECK_FALSE(counts(hold_code::kSenderFailed, false));
  CHECK_FALSE(counts(hold_code::kReceiverFailed, true));
  CHECK_FALSE(counts(hold_code::kUnableToOpenOutputStream, false));
  CHECK(counts(hold_code::kReceiverFailed, false));
  CHECK(counts(hold_code::kSenderFailed, true));
}

TEST_CASE("a black hole takes several owners, one after another") {
  BlackHole hole;
  fail_quickly(hole, std::string(1000, 'a') + "b");
  CHECK_FALSE(hole.is_suspected());
  hole.note_sound_job(100);
  fail_quickly(hole, "abab");
  CHECK_FALSE(hole.is_suspected());
  hole.note_sound_job(99);  // it began before the trouble did
  fail_quickly(hole, "a");
  CHECK(hole.is_suspected());
  CHECK(hole.describe().starts_with("5 jobs of 2 owners"));
  hole.note_sound_job(101);
  CHECK((!hole.is_suspected() && hole.paused_owners().empty()));

  fail_quickly(hole, "abab");
  fail_quickly(hole, "a", 100 + 3600);
  CHECK_FALSE(hole.is_suspected());
  CHECK_FALSE(BlackHole::could_cause({Outcome::held, "memory limit"}));
  CHECK(BlackHole::could_cause({Outcome::held, "input transfer"}));
}

TEST_CASE("a black hole slows only the owners who failed, and ever more") {
  BlackHole hole;
  fail_quickly(hole, "aaabb");
  hole.note_claim("c");
  CHECK(hole.paused_owners() == std::set<std::string>{"a", "b"});
  for (const policy::Seconds pause : {10, 20, 40, 80, 160, 300, 300}) {
    CHECK(hole.pause() == pause);
    hole.end_pause();
    hole.note_claim("b");
    CHECK(hole.paused_owners() == std::set<std::string>{"b"});
  }
  hole.forget_if_quiet(100 + 900);
  CHECK_FALSE(hole.is_suspected());
}

}  // namespace startd::job
