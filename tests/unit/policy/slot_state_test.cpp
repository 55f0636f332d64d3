#include "slots/policy/slot_state.h"

#include "slots/classad/ad_text.h"
#include "slots/config/load.h"
#include "slots/policy/deadline.h"
#include "tests/unit/support.h"

namespace startd::policy {
namespace {

// One slot under a site's configuration, on a clock that only the test moves.
struct SimulatedSlot {
  explicit SimulatedSlot(std::string_view configuration) {
    const test::TempDir folder;
    const config::Config config =
        test::must(config::load({}, {.root_file = folder.write("config", configuration)}));
    policy = test::must(config::compile(config)).any_slot.policy;
  }

  Situation situation() const {
    Situation result{.now = clock,
                     .slot = readings,
                     .job = claimed ? &job : nullptr,
                     .challenged = challenged,
                     .drain = drain};
    result.slot.set("Start", policy.start);
    result.slot.set("MaxJobRetirementTime", policy.max_job_retirement_time);
    result.slot.set("MachineMaxVacateTime", policy.machine_max_vacate_time);
    state.publish(result.slot, clock);
    add_policy(result.slot, policy);
    return result;
  }

  // Polls every 5 seconds, as the daemon does, and gives "State/Activity".
  std::string after(Seconds seconds) {
    state.advance(situation());
    for (; seconds > 0; seconds -= 5) {
      clock.uptime += 5;
      clock.wall += 5;
      state.advance(situation());
    }
    return fmt::format("{}/{}", to_string(state.state()), to_string(state.activity()));
  }

  void start_job(std::string_view ad = "") {
    job = test::must(classad::parse_ad(ad));
    if (!std::exchange(claimed, true)) state.begin_claim(clock.uptime, drain.has_value());
    state.begin_job(situation());
  }

  config::PolicySettings policy;
  Moment clock{.uptime = 1000, .wall = 1'700'000'000};
  SlotState state{clock.uptime};
  classad::Ad readings;
  classad::Ad job;
  bool claimed = false;
  bool challenged = false;
  std::optional<Drain> drain;
};

constexpr std::string_view kDesktop = R"(
START = KeyboardIdle > 900 && LoadAvg - CondorLoadAvg < 0.3
IS_OWNER = START =?= false
WANT_SUSPEND = true
SUSPEND = KeyboardIdle < 60
CONTINUE = KeyboardIdle > 300
PREEMPT = Activity == "Suspended" && time() - EnteredCurrentActivity > 600
MachineMaxVacateTime = 120
)";

void set_desk(SimulatedSlot& slot, int keyboard_idle, double outside_load) {
  slot.readings.set("KeyboardIdle", keyboard_idle);
  slot.readings.set("CondorLoadAvg", 1.0);
  slot.readings.set("LoadAvg", 1.0 + outside_load);
}

}  // namespace

TEST_CASE("by default nothing disturbs a job") {
  SimulatedSlot slot("");
  CHECK(is_passive(slot.policy));
  CHECK(slot.after(0) == "Unclaimed/Idle");
  slot.start_job();
  CHECK(slot.after(3600) == "Claimed/Busy");
  CHECK(slot.situation().slot.integer("TotalJobRunTime") == 3600);
}

TEST_CASE("the keyboard or outside load gives a desktop to its owner") {
  SimulatedSlot slot(kDesktop);
  CHECK_FALSE(is_passive(slot.policy));
  set_desk(slot, 10, 0);
  CHECK(slot.after(0) == "Owner/Idle");
  set_desk(slot, 1000, 0.9);
  CHECK(slot.after(5) == "Owner/Idle");
  set_desk(slot, 1000, 0.1);
  CHECK(slot.after(5) == "Unclaimed/Idle");
}

TEST_CASE("a short visit suspends the job, a long one evicts it") {
  SimulatedSlot slot(kDesktop);
  set_desk(slot, 1000, 0);
  slot.start_job();
  CHECK(slot.after(100) == "Claimed/Busy");
  set_desk(slot, 0, 0);
  CHECK(slot.after(400) == "Claimed/Suspended");
  set_desk(slot, 301, 0);
  CHECK(slot.after(0) == "Claimed/Busy");
  CHECK(slot.situation().slot.integer("TotalJobSuspendTime") == 400);
  CHECK(slot.state.job_run_time(slot.clock.uptime) == 100);

  set_desk(slot, 0, 0);
  CHECK(slot.after(600) == "Claimed/Suspended");
  CHECK(slot.after(5) == "Preempting/Vacating");
  CHECK(slot.after(115) == "Preempting/Vacating");
  CHECK(slot.after(5) == "Preempting/Killing");
  slot.state.end_job(slot.clock.uptime);
  REQUIRE(slot.state.claim_is_over());
  slot.state.end_claim(slot.clock.uptime);
  CHECK(slot.after(0) == "Owner/Idle");
}

TEST_CASE("the time to vacate is part of the retirement") {
  SimulatedSlot slot("PREEMPT = true\nMAXJOBRETIREMENTTIME = 1000\nMachineMaxVacateTime = 100");
  SECTION("the machine's times") {
    slot.start_job();
    CHECK(slot.after(895) == "Claimed/Retiring");
    CHECK(slot.after(5) == "Preempting/Vacating");
    CHECK(slot.after(100) == "Preempting/Killing");
  }
  SECTION("a job may ask for less retirement, but not for more") {
    slot.start_job("MaxJobRetirementTime = 300");
    CHECK(slot.state.retirement_left(slot.situation()) == 300);
    slot.job.set("MaxJobRetirementTime", 5000);
    CHECK(slot.state.retirement_left(slot.situation()) == 1000);
  }
  SECTION("a job that needs longer to stop is told earlier") {
    slot.start_job("JobMaxVacateTime = 400");
    CHECK(slot.after(595) == "Claimed/Retiring");
    CHECK(slot.after(5) == "Preempting/Vacating");
    CHECK(slot.state.kill_time() == slot.clock.uptime + 400);
  }
  SECTION("setting the clock does not end it") {
    slot.start_job();
    slot.clock.wall += 86400;
    CHECK(slot.after(5) == "Claimed/Retiring");
  }
}

TEST_CASE("WANT_VACATE, KILL and WANT_HOLD shape a preemption") {
  SimulatedSlot abrupt("PREEMPT = true\nWANT_VACATE = false");
  abrupt.start_job();
  CHECK(abrupt.after(0) == "Preempting/Killing");

  SimulatedSlot impatient("PREEMPT = true\nKILL = time() - EnteredCurrentActivity >= 20");
  impatient.start_job();
  CHECK(impatient.after(15) == "Preempting/Vacating");
  CHECK(impatient.after(5) == "Preempting/Killing");
  CHECK_FALSE(impatient.state.eviction().hold_subcode);

  SimulatedSlot holding(
      "PREEMPT = Size > 9\nWANT_HOLD = Size > 9\nWANT_HOLD_REASON = strcat(\"size \", "
      "Size)\nWANT_HOLD_SUBCODE = 7");
  holding.start_job("Size = 10");
  CHECK(holding.after(0) == "Preempting/Vacating");
  CHECK(holding.state.eviction().reason == "size 10");
  CHECK(holding.state.eviction().hold_subcode == 7);
}

TEST_CASE("a job retires for a preferred claim, and goes on if that one withdraws") {
  SimulatedSlot slot("MAXJOBRETIREMENTTIME = 3600");
  slot.start_job();
  slot.challenged = true;
  CHECK(slot.after(60) == "Claimed/Retiring");
  slot.challenged = false;
  CHECK(slot.after(0) == "Claimed/Busy");
  slot.challenged = true;
  slot.state.end_job(slot.clock.uptime);
  slot.after(0);
  CHECK(slot.state.claim_is_over());
}

TEST_CASE("a claim takes jobs until its worklife is over or START is false") {
  SimulatedSlot slot("CLAIM_WORKLIFE = 100\nSTART = Open =!= false");
  slot.start_job();
  slot.after(50);
  slot.state.end_job(slot.clock.uptime);
  CHECK(slot.after(0) == "Claimed/Idle");
  slot.start_job();
  SECTION("worklife") { CHECK(slot.after(500) == "Claimed/Busy"); }
  SECTION("START") {
    slot.readings.set("Open", false);
    CHECK(slot.after(5) == "Claimed/Busy");
  }
  slot.state.end_job(slot.clock.uptime);
  slot.after(0);
  CHECK(slot.state.claim_is_over());
}

TEST_CASE("a drain waits for the longest retirement") {
  SimulatedSlot slot("MAXJOBRETIREMENTTIME = 1000\nMachineMaxVacateTime = 100");
  SECTION("an idle slot") {
    slot.drain = Drain{.retirement_left = 500};
    CHECK(slot.after(0) == "Drained/Retiring");
    slot.drain->complete = true;
    CHECK(slot.after(0) == "Drained/Idle");
    slot.drain.reset();
    CHECK(slot.after(0) == "Unclaimed/Idle");
  }
  SECTION("a job with time left is not evicted before the last") {
    slot.start_job();
    slot.drain = Drain{.retirement_left = 5000};
    CHECK(slot.after(950) == "Claimed/Retiring");
    slot.drain->retirement_left = 50;
    CHECK(slot.after(0) == "Preempting/Vacating");
  }
  SECTION("a job that started during the drain goes when the others have") {
    slot.drain = Drain{.retirement_left = 5000};
    slot.start_job();
    CHECK(slot.after(100) == "Claimed/Busy");
    slot.drain = Drain{.complete = true};
    CHECK(slot.after(0) == "Preempting/Vacating");
  }
}

TEST_CASE("a peaceful stop waits for ever, and the policy does not undo condor_suspend") {
  SimulatedSlot slot("");
  slot.start_job();
  slot.state.suspend(slot.clock.uptime);
  CHECK(slot.after(60) == "Claimed/Suspended");
  slot.state.resume(slot.clock.uptime);
  slot.state.retire({"stopping"}, true);
  CHECK(slot.after(7200) == "Claimed/Retiring");
  slot.state.retire({"stopping"}, false);
  CHECK(slot.after(0) == "Preempting/Vacating");
}

TEST_CASE("an eviction keeps its first cause, also through a restart") {
  SimulatedSlot slot("PREEMPT = TooBig =?= true");
  const auto restart = [&slot] { slot.state = test::must(SlotState::from_fields(slot.state.to_fields())); };
  slot.start_job();
  slot.readings.set("CurrentRank", 1.0);
  int code = 0;
  SECTION("PREEMPT") {
    slot.readings.set("TooBig", true);
    code = 1011;
  }
  SECTION("a shutdown") {
    slot.state.retire({"stopping", Cause::shutdown}, false);
    restart();
    code = 1013;
  }
  SECTION("a drain") {
    slot.drain = Drain{};
    code = 1014;
  }
  SECTION("a claim of higher rank") {
    slot.challenged = true;
    slot.readings.set("PreemptingRank", 2.0);
    code = 1018;
  }
  SECTION("a claim of the same rank") {
    slot.challenged = true;
    slot.readings.set("PreemptingRank", 1.0);
    code = 1019;
  }
  CHECK(slot.after(0) == "Preempting/Vacating");
  slot.state.kill(slot.clock.uptime, {"by command", Cause::vacate_command});
  restart();
  classad::Ad update;
  slot.state.eviction().publish(update);
  CHECK(update.string("VacateReason") != "by command");
  CHECK(update.integer("VacateReasonCode") == code);
  CHECK(update.integer("VacateReasonSubCode") == 0);
}

TEST_CASE("a stored cause never turns into a hold code") {
  CHECK(stored_cause(std::nullopt) == Cause::unspecified);
  CHECK(stored_cause(21) == Cause::unspecified);
  CHECK(stored_cause((std::int64_t{1} << 32) + 21) == Cause::unspecified);
}

TEST_CASE("a stored state goes on where it was") {
  SimulatedSlot slot("PREEMPT = true\nWANT_HOLD = true\nMachineMaxVacateTime = 100");
  slot.start_job();
  slot.after(50);
  slot.state = test::must(SlotState::from_fields(slot.state.to_fields()));
  CHECK(slot.after(45) == "Preempting/Vacating");
  CHECK(slot.after(5) == "Preempting/Killing");
  CHECK(slot.state.eviction().hold_subcode == 0);
  CHECK_FALSE(SlotState::from_fields(Fields().add_integer("state", 9).add_integer("activity", 0)));
}

TEST_CASE("a gentle drain evicts nothing, and saves no job from the policy") {
  SimulatedSlot slot("PREEMPT = Hot =?= true\n");
  slot.start_job("MaxJobRetirementTime = 0");
  slot.drain = {.evicts = false};
  CHECK(slot.after(3600) == "Claimed/Retiring");
  slot.readings.set("Hot", true);
  CHECK(slot.after(0).starts_with("Preempting"));
}

TEST_CASE("a job is warned of a deadline, unless it says that it will have ended") {
  const auto [job, length, notice] = GENERATE(table<std::string, Seconds, Seconds>({
      {"", 86400, 601},
      {"", 300, 31},
      {"JobMaxVacateTime = 120", 300, 121},
      {"AllowedExecuteDuration = 290", 300, 1},
      {"AllowedExecuteDuration = 310", 300, 31},
      {"AllowedExecuteDuration = 290\nSuccessCheckpointExitCode = 85", 300, 31},
  }));
  SimulatedSlot slot("");
  slot.start_job(job);
  CHECK(notice_before_deadline(slot.state, slot.situation(), slot.clock.wall, slot.clock.wall + length,
                               length) == notice);
}

TEST_CASE("allowed_execute_duration counts from the program's start") {
  SimulatedSlot slot("");
  const Seconds deadline = slot.clock.wall + 4000;
  const auto notice = [&](std::optional<Seconds> started_at) {
    return notice_before_deadline(slot.state, slot.situation(), started_at, deadline, 86400);
  };
  slot.start_job("AllowedExecuteDuration = 3000");
  slot.after(1500);
  CHECK(notice(std::nullopt) == 601);
  CHECK(notice(slot.clock.wall - 100) == 601);
  CHECK(notice(slot.clock.wall - 1000) == 1);
  slot.job.set("AllowedExecuteDuration", 60);
  CHECK(notice(std::nullopt) == 60);
}

TEST_CASE("a drain admits an allowed_execute_duration only with time for the input") {
  const auto [job, left, fits] = GENERATE(table<std::string, Seconds, bool>({
      {"AllowedExecuteDuration = 950", 1000, false},
      {"AllowedExecuteDuration = 850", 1000, true},
      {"AllowedExecuteDuration = 99500", 100'000, false},
      {"AllowedExecuteDuration = 99300", 100'000, true},
      {"AllowedExecuteDuration = 10\nDeferralTime = 1", 1000, false},
      {"AllowedJobDuration = 950", 1000, true},
      {"AllowedJobDuration = 1000", 1000, false},
  }));
  classad::Ad slot;
  REQUIRE(slot.set_parsed("DrainDeadline", fmt::format("time() + {}", left)));
  const classad::Ad ad = test::must(classad::parse_ad(job));
  CHECK(classad::evaluate(ends_before_deadline(), &slot, &ad).is_true() == fits);
}

}  // namespace startd::policy
