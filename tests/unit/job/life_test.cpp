#include "agent/job/life.h"

#include <algorithm>
#include <array>
#include <random>

#include "probes/base/text.h"
#include "tests/unit/support.h"

namespace startd::job {
namespace {

using Effects = std::vector<Effect>;
using Kind = Event::Kind;
using LifeStage = Life::Stage;

constexpr int kKinds = static_cast<int>(Kind::supervisor_lost) + 1;

Event event_of(Kind kind, Stop how = Stop::graceful) {
  const bool fails = kind == Kind::failed || kind == Kind::not_started || kind == Kind::supervisor_lost;
  return {kind, fails ? std::optional(Hold{.reason = "trouble"}) : std::nullopt, {how}};
}

Life life_after(const std::vector<Kind>& kinds) {
  Life life;
  for (const Kind kind : kinds) advance(life, event_of(kind));
  return life;
}

Life life_at(LifeStage stage) {
  using enum Event::Kind;
  if (stage == LifeStage::restored) return restored_life({.may_reconnect = true});
  if (stage == LifeStage::ended) return life_after({described, input_done, placed, shadow_lost, exited});
  if (stage == LifeStage::pausing) return life_after({described, input_done, placed, exited, output_cut});
  if (stage == LifeStage::resting) return life_after({described, input_done, placed, program_ended});
  Life life{.owes_exit_hook = stage == LifeStage::closing, .owes_streams = stage == LifeStage::flushing};
  for (const Kind kind : {described, input_done, placed, seen_running, exited, output_done, reported}) {
    if (life.stage != stage) advance(life, event_of(kind));
  }
  return life;
}

// A world that answers each effect only as the real one can, and checks what must never happen.
class World {
 public:
  explicit World(std::mt19937& random) : random_(random) {
    life_.owes_exit_hook = chance(2);
    life_.owes_streams = chance(2);
  }

  void run() {
    for (int step = 0; step < 200 && life_.stage != LifeStage::over; ++step)
      step < 30 && chance(4) ? disturb() : answer();
    REQUIRE(life_.stage == LifeStage::over);
    CHECK(finishes_ == 1);
    CHECK(life_.was_reported == (life_.shadow != Life::Shadow::gone));
  }
  bool completed() const {
    return life_.was_reported && last_report_ == Effect::report_exit && life_.fate.stop == Stop::none;
  }

 private:
  bool chance(unsigned one_in) { return random_() % one_in == 0; }

  void answer() {
    if (life_.stage == LifeStage::restored ||
        (life_.shadow == Life::Shadow::awaited && (!alive_ || chance(2)))) {
      if (life_.stage == LifeStage::restored) feed(event_of(Kind::seen_running));
      return feed(event_of(chance(5) ? Kind::abandoned : Kind::shadow_back));
    }
    if (alive_ && chance(2)) return feed(event_of(chance(3) ? Kind::seen_suspended : Kind::seen_running));
    if (alive_ && life_.fate.stop == Stop::none && chance(4)) {
      alive_ = false;
      --starts_;
      return feed(event_of(Kind::program_ended));
    }
    if (std::exchange(alive_, false))
      return feed(
          event_of(life_.stage == LifeStage::starting && chance(4) ? Kind::not_started : Kind::exited));
    REQUIRE(awaited_);  // or the job would be stuck
    const Kind kind = *std::exchange(awaited_, std::nullopt);
    feed(event_of(kind == Kind::output_done && chance(3) ? Kind::output_cut : kind));
  }

  void disturb() {
    constexpr std::array kTroubles = {Kind::failed,         Kind::stop_ordered, Kind::deactivated,
                                      Kind::abandoned,      Kind::shadow_lost,  Kind::shadow_back,
                                      Kind::supervisor_lost};
    if (alive_ && life_.is_worth_storing() && chance(5)) {
      life_ = restored_life(stored_);
      return obey(effects_of_restoring(life_));
    }
    const Kind kind = kTroubles.at(random_() % kTroubles.size());
    if (kind == Kind::supervisor_lost) alive_ = false;
    if (kind != Kind::shadow_back || life_.is_worth_storing())
      feed(event_of(kind, chance(2) ? Stop::kill : Stop::graceful));
  }

  void feed(const Event& event) {
    if (event.kind == Kind::shadow_back) last_report_.reset();
    obey(advance(life_, event));
  }

  void obey(const Effects& effects) {
    for (const Effect effect : effects) {
      CHECK(finishes_ == 0);
      obey(effect);
    }
  }

  void obey(Effect effect) {
    switch (effect) {
      case Effect::fetch_input: awaited_ = Kind::input_done; break;
      case Effect::await_cpus: awaited_ = Kind::placed; break;
      case Effect::start:
        CHECK((++starts_ == 1 && !was_harmed_));
        alive_ = true;
        [[fallthrough]];
      case Effect::store: stored_ = life_.fate; break;
      case Effect::send_signal:
      case Effect::kill:
        CHECK(alive_);
        CHECK(stored_.stop == life_.fate.stop);
        was_harmed_ = true;
        break;
      case Effect::cancel_task: awaited_.reset(); break;
      case Effect::rest: awaited_ = Kind::rested; break;
      case Effect::run_exit_hook:
        CHECK_FALSE(alive_);
        awaited_ = Kind::closed;
        break;
      case Effect::flush_streams:
        CHECK((!alive_ && life_.shadow == Life::Shadow::present));
        awaited_ = Kind::flushed;
        break;
      case Effect::pause: awaited_ = Kind::pause_over; break;
      case Effect::send_output:
        CHECK((life_.has_exited && life_.shadow == Life::Shadow::present));
        awaited_ = Kind::output_done;
        break;
      case Effect::report_exit:
        if (life_.fate.stop == Stop::none) CHECK((life_.has_exited && life_.output_is_sent && !was_harmed_));
        [[fallthrough]];
      case Effect::report_failure:
        CHECK_FALSE(std::exchange(last_report_, effect));  // once for each connection
        CHECK(
            (!alive_ && !life_.is_suspended && !life_.owes_streams && life_.shadow == Life::Shadow::present));
        awaited_ = Kind::reported;
        break;
      case Effect::finish:
        CHECK_FALSE(alive_);
        ++finishes_;
        break;
      default: break;
    }
  }

  std::mt19937& random_;
  Life life_;
  Fate stored_;
  std::optional<Kind> awaited_ = Kind::described;
  std::optional<Effect> last_report_;
  bool alive_ = false;
  bool was_harmed_ = false;
  int starts_ = 0;
  int finishes_ = 0;
};

}  // namespace

TEST_CASE("every stage against every event") {
  const std::vector<std::string> stages =
      split("prep fetch place start rest run next close flush end send pause rep over");
  // A dot: it stays. The columns: described, input_done, placed, seen_running, seen_suspended, exited,
  // not_started, program_ended, rested, closed, flushed, output_done, output_cut, pause_over, reported,
  // failed, stop_ordered, deactivated, abandoned, shadow_lost, shadow_back, supervisor_lost.
  // clang-format off
  const std::vector<std::string> table = {
      "fetch .     .     .   .   .    rep .    .     .    .    .   .     .    .    rep rep .    over over .    rep",
      ".     place .     .   .   .    rep .    .     .    .    .   .     .    .    rep rep .    over over .    rep",
      ".     .     start .   .   .    rep .    .     .    .    .   .     .    .    rep rep .    over over .    rep",
      ".     .     .     run run send rep next .     .    .    .   .     .    .    .   .   .    .    .    .    rep",
      ".     .     .     run run end  end next .     .    .    .   .     .    .    .   .   .    .    .    .    over",
      ".     .     .     .   .   send rep next .     .    .    .   .     .    .    .   .   .    .    .    .    rep",
      ".     .     .     .   .   .    rep .    start .    .    .   .     .    .    rep .   .    over .    .    rep",
      ".     .     .     .   .   .    .   .    .     send .    .   .     .    .    .   .   .    .    .    .    .",
      ".     .     .     .   .   .    .   .    .     .    send .   .     .    .    .   .   .    over end  .    .",
      ".     .     .     .   .   .    .   .    .     .    .    .   .     .    .    .   .   over over .    send over",
      ".     .     .     .   .   .    rep .    .     .    .    rep pause .    .    rep .   .    over end  .    rep",
      ".     .     .     .   .   .    rep .    .     .    .    .   .     send .    rep .   .    over end  send rep",
      ".     .     .     .   .   .    .   .    .     .    .    .   .     .    over .   .   .    over end  send .",
      ".     .     .     .   .   .    .   .    .     .    .    .   .     .    .    .   .   .    .    .    .    ."};
  // clang-format on
  for (std::size_t stage = 0; stage < stages.size(); ++stage) {
    const std::vector<std::string> row = split(table.at(stage));
    REQUIRE(row.size() == kKinds);
    for (int kind = 0; kind < kKinds; ++kind) {
      INFO(stages[stage] << ", event " << kind);
      Life life = life_at(static_cast<LifeStage>(stage));
      REQUIRE(life.stage == static_cast<LifeStage>(stage));
      advance(life, event_of(static_cast<Kind>(kind)));
      CHECK(stages.at(static_cast<std::size_t>(life.stage)) ==
            (row[kind] == "." ? stages[stage] : row[kind]));
    }
  }
}

TEST_CASE("what interrupts a job") {
  using enum Effect;
  const auto effects = [](LifeStage stage, const Event& event) {
    Life life = life_at(stage);
    return advance(life, event);
  };
  CHECK(effects(LifeStage::running, event_of(Kind::stop_ordered)) == Effects{store, send_signal});
  CHECK(effects(LifeStage::running, event_of(Kind::failed)) == Effects{store, kill});
  CHECK(effects(LifeStage::running, event_of(Kind::shadow_lost)) == Effects{drop_shadow, await_shadow});
  CHECK(effects(LifeStage::fetching, event_of(Kind::stop_ordered)) == Effects{cancel_task, report_exit});
  CHECK(effects(LifeStage::sending, event_of(Kind::stop_ordered)).empty());
  CHECK(effects(LifeStage::sending, event_of(Kind::stop_ordered, Stop::kill)) ==
        Effects{store, cancel_task, report_exit});
  CHECK(effects(LifeStage::restored, event_of(Kind::stop_ordered, Stop::kill)) ==
        Effects{drop_shadow, store, kill});
}

TEST_CASE("a suspended job is called running before its end is reported, also to a shadow that comes later") {
  using enum Event::Kind;
  Life life = life_after({described, input_done, placed, seen_suspended, shadow_lost, supervisor_lost});
  CHECK(advance(life, event_of(shadow_back)) == Effects{Effect::announce_resumption, Effect::report_failure});
}

TEST_CASE("a deferred job that is taken over goes on waiting, and is never reported as done") {
  Life life = restored_deferral();
  CHECK(advance(life, event_of(Kind::shadow_back)).empty());
  CHECK(advance(life, event_of(Kind::input_done)) == Effects{Effect::await_cpus});
  life = restored_deferral();
  CHECK(advance(life, event_of(Kind::stop_ordered)) == Effects{Effect::cancel_task});
  CHECK(advance(life, event_of(Kind::shadow_back)) == Effects{Effect::report_exit});
  CHECK(life.fate.stop == Stop::graceful);
}

TEST_CASE("a deferred job waits for a new shadow, and starts at its time without one") {
  using enum Effect;
  Life life = life_at(LifeStage::fetching);
  life.is_deferred = true;
  CHECK(advance(life, event_of(Kind::shadow_lost)) == Effects{drop_shadow, await_shadow});
  CHECK((life.can_be_rejoined() && life.waits_for_its_time()));
  CHECK(advance(life, event_of(Kind::shadow_back)).empty());
  advance(life, event_of(Kind::shadow_lost));
  advance(life, event_of(Kind::input_done));
  CHECK(advance(life, event_of(Kind::placed)) == Effects{start});
  advance(life, event_of(Kind::seen_running));
  CHECK(advance(life, event_of(Kind::shadow_back)) == Effects{announce_start});

  life = restored_deferral();
  advance(life, event_of(Kind::deactivated));
  CHECK_FALSE(life.can_be_rejoined());
  CHECK_FALSE(life_at(LifeStage::fetching).can_be_rejoined());
}

TEST_CASE("a graceful eviction leaves PostCmd alone, and the job keeps its result") {
  using enum Effect;
  for (const LifeStage stage : {LifeStage::starting, LifeStage::restored, LifeStage::running}) {
    Life life = life_at(stage);
    life.is_past_main = true;
    advance(life, event_of(Kind::shadow_back));
    advance(life, event_of(Kind::seen_suspended));
    CHECK(advance(life, event_of(Kind::deactivated)) == Effects{store});
    CHECK(advance(life, event_of(Kind::stop_ordered)) == Effects{thaw});
    Life late = life;
    CHECK(advance(late, event_of(Kind::stop_ordered, Stop::kill)) == Effects{store, kill});
    CHECK(advance(life, event_of(Kind::exited)).back() == send_output);
    CHECK(life.fate.stop == Stop::none);
  }
}

TEST_CASE("a graceful eviction lets a checkpoint arrive, and then only PostCmd starts") {
  using enum Effect;
  const auto after_eviction = [](const Event& event, bool has_post = false,
                                 const std::optional<Hold>& hold = {}) {
    Life life = life_at(LifeStage::resting);
    CHECK(advance(life, {Kind::stop_ordered, hold, {Stop::graceful}}) == Effects{store, thaw});
    life.is_past_main = has_post;
    return advance(life, event);
  };
  CHECK(after_eviction(event_of(Kind::rested)) == Effects{report_exit});
  CHECK(after_eviction(event_of(Kind::rested), true) == Effects{start});
  CHECK(after_eviction(event_of(Kind::stop_ordered, Stop::kill)) == Effects{store, cancel_task, report_exit});
  CHECK(after_eviction(event_of(Kind::rested), false, Hold{21}) == Effects{report_failure});
  CHECK(after_eviction(event_of(Kind::failed), false, Hold{21}) == Effects{cancel_task, report_failure});

  Life life = restored_life({.stop = Stop::graceful, .may_reconnect = true});
  advance(life, event_of(Kind::shadow_back));
  CHECK(advance(life, event_of(Kind::program_ended)).back() == rest);
  CHECK(advance(life, event_of(Kind::rested)) == Effects{report_exit});
}

TEST_CASE("survivors are killed first, whenever no next program comes") {
  const auto effects = [](LifeStage stage, const std::vector<Kind>& kinds) {
    Life life = life_at(stage);
    life.may_have_survivors = life.owes_exit_hook = true;
    Effects last;
    for (const Kind kind : kinds) last = advance(life, event_of(kind));
    return last.size() < 2 ? last : Effects(last.end() - 2, last.end());
  };
  const Effects killed{Effect::kill, Effect::run_exit_hook};
  for (const Kind kind : {Kind::failed, Kind::abandoned})
    CHECK(effects(LifeStage::resting, {kind}) == killed);
  CHECK(effects(LifeStage::resting, {Kind::stop_ordered, Kind::rested}) == killed);
  CHECK(effects(LifeStage::resting, {Kind::rested, Kind::not_started}) == killed);
  CHECK(effects(LifeStage::running, {Kind::abandoned, Kind::program_ended}) == killed);
  CHECK(effects(LifeStage::running, {Kind::exited}) == killed);
  CHECK(effects(LifeStage::running, {Kind::program_ended}) == Effects{Effect::cancel_task, Effect::rest});
}

TEST_CASE("whatever happens, a job starts at most once, ends, and is reported once") {
  std::mt19937 random(13);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  int completed = 0;
  for (int walk = 0; walk < 3000; ++walk) {
    INFO("walk " << walk);
    World world(random);
    world.run();
    completed += world.completed() ? 1 : 0;
  }
  CHECK(completed > 100);
}

}  // namespace startd::job
