#include "agent/daemon/control/administration.h"

#include <algorithm>

#include "agent/daemon/clock.h"
#include "probes/base/log.h"
#include "slots/policy/deadline.h"

namespace startd::daemon {
namespace {

constexpr const char* kDrainRecord = "drain";
// A step of the clock delays a deadline by no more.
constexpr policy::Seconds kLongestDeadlineSleep = 30;

using Power = pool::PowerRequest;
using Then = pool::DrainRequest::Then;

}  // namespace

Administration::Administration(Services& services, SlotTable& table, Actions actions)
    : services_(services),
      table_(table),
      actions_(std::move(actions)),
      orders_path_(orders_path(services.spool_folder, services.node.settings.sizing.startd_name)) {}

void Administration::restore_orders(const Fields* old_drain) {
  NodeStatus& status = table_.status();
  Result<StandingOrders> orders = load_orders(orders_path_);
  if (!orders) {
    // Somebody wanted no new jobs here. Whether the running ones may be evicted is not known.
    log::error("{}; the node stays drained until 'agent resume'", orders.error().message);
    orders = StandingOrders{ActiveDrain{.id = std::to_string(now().wall),
                                        .reason = "cannot read the stored order: " + orders.error().message,
                                        .started_at = now().wall,
                                        .peaceful = true}};
  }
  status.drain = orders->drain;
  lasting_off_ = orders->off;
  if (old_drain != nullptr) {
    if (Result<ActiveDrain> drain = ActiveDrain::from_fields(*old_drain)) {
      status.drain = *std::move(drain);
      store_orders();
    } else {
      services_.records.set_aside(kDrainRecord, drain.error());
    }
  }
  if (status.drain) {
    log::info("still draining: {}", status.drain->reason);
    status.last_drain_start = status.drain->started_at;
    note_requester(status.drain->requester);
    deadline_ = loop::Timer(services_.loop, {}, [this] { keep_deadline(); });
  }
  if (!lasting_off_) return;
  power_for_now({Power::Action::startd_off, lasting_off_->speed, lasting_off_->requester});
  log::info("that order is from before this start; condor_on or 'agent resume' undoes it");
  is_off_ = !table_.has_tenants();
}

void Administration::store_orders() {
  const std::optional<ActiveDrain>& drain = table_.status().drain;
  const Result<> saved = save_orders(orders_path_, {drain, lasting_off_});
  // A full disk is a reason to drain, and RUN is usually on another.
  const bool is_in_run =
      !saved && drain && services_.records.save(kDrainRecord, drain->to_fields().add("kind", kDrainRecord));
  if (!is_in_run) services_.records.remove(kDrainRecord);
  storage_problem_ = saved ? ""
                           : fmt::format("this order will not last through a {}: {}",
                                         is_in_run ? "reboot" : "restart", saved.error().message);
  if (!saved) log::warning("{}", storage_problem_);
}

void Administration::note_requester(const std::string& requester) {
  for (auto& [name, slot] : table_.slots()) {
    if (slot.state.state() != policy::State::preempting) slot.ordered_by = requester;
  }
}

void Administration::evict(Slot& slot, bool fast, const policy::Eviction& why) {
  if (!slot.tenant) return;
  if (fast) {
    slot.state.kill(now().uptime, why);
  } else {
    slot.state.vacate(table_.situation(slot), why);
  }
  table_.touch(slot, Change::urgent);
}

Result<std::string> Administration::drain(const pool::DrainRequest& request) {
  NodeStatus& status = table_.status();
  if (status.drain && !request.replaces)
    return Error{"the node is already draining: " + status.drain->reason, EALREADY};
  for (auto& [name, slot] : table_.slots()) {
    if (!request.check) break;
    // condor_defrag checks the expected cost of the drain, which only the public ad has.
    const classad::Ad ad = table_.public_ad(slot);
    if (!classad::evaluate(*request.check, &ad).is_true())
      return fail("the drain's check expression is not true of {}", name);
  }
  const bool graceful = request.speed == pool::DrainRequest::Speed::graceful;
  // condor_defrag knows its own drains by their reason, and cancels them.
  const bool keeps_reason = status.drain && !status.drain->reason.starts_with("Defrag ");
  const std::string usual_reason = keeps_reason ? status.drain->reason : "by command";
  status.last_drain_start = std::max(now().wall, status.last_drain_start + 1);
  status.drain = {.id = std::to_string(status.last_drain_start),
                  .reason = request.reason.empty() ? usual_reason : request.reason,
                  .then = request.then,
                  .started_at = status.last_drain_start,
                  .until = request.until,
                  .peaceful = request.peaceful,
                  .requester = request.requester};
  if (graceful && !request.until && !request.peaceful)
    status.drain->start =
        request.start ? request.start : services_.node.settings.timing.default_draining_start;
  is_past_deadline_ = false;
  log::info("draining for {}: {}", request.requester, status.drain->reason);
  store_orders();
  note_requester(request.requester);
  deadline_ = loop::Timer(services_.loop, {}, [this] { keep_deadline(); });
  for (auto& [name, slot] : table_.slots()) {
    if (!graceful)
      evict(slot, request.speed == pool::DrainRequest::Speed::fast,
            {"the node is draining", policy::Cause::drain});
  }
  table_.touch_all(Change::urgent);
  return status.drain->id;
}

void Administration::keep_deadline() {
  const std::optional<ActiveDrain>& drain = table_.status().drain;
  if (!drain || !drain->until) return;
  const policy::Seconds left = *drain->until - now().wall;
  // Often near the deadline, for the jobs that come meanwhile. After it too: the clock may be set back.
  policy::Seconds sleep = std::clamp<policy::Seconds>(std::abs(left) / 10, 1, kLongestDeadlineSleep);
  const policy::Eviction why{"the node is draining, and its deadline has come", policy::Cause::drain};
  for (auto& [name, slot] : table_.slots()) {
    if (!slot.tenant || drain->peaceful) continue;
    const guard::JobStatus* program = slot.tenant->job_status();
    const auto started_at =
        program != nullptr ? std::optional(static_cast<policy::Seconds>(program->start_time)) : std::nullopt;
    const policy::Seconds notice =
        slot.state.state() == policy::State::preempting
            ? policy::kDeadlineMargin
            : policy::notice_before_deadline(slot.state, table_.situation(slot), started_at, *drain->until,
                                             *drain->until - drain->started_at);
    if (left > notice) {
      sleep = std::min(sleep, left - notice);
      continue;
    }
    slot.ordered_by = drain->requester;
    evict(slot, left <= policy::kDeadlineMargin, why);
  }
  if (std::exchange(is_past_deadline_, left <= 0) != (left <= 0)) table_.touch_all(Change::urgent);
  const auto into_second = std::chrono::system_clock::now().time_since_epoch() % std::chrono::seconds(1);
  deadline_.restart(std::chrono::ceil<loop::Duration>(std::chrono::seconds(sleep) - into_second));
}

std::optional<policy::Seconds> Administration::gone_by(Slot& slot) {
  const NodeStatus& status = table_.status();
  const policy::Moment moment = now();
  if (!slot.state.has_job()) return std::nullopt;
  std::optional<policy::Seconds> time;
  const auto at_latest = [&](policy::Seconds other) { time = std::min(time.value_or(other), other); };
  if (status.drain && status.drain->until && !status.drain->peaceful) at_latest(*status.drain->until);
  if (slot.state.state() == policy::State::preempting) {
    at_latest(moment.wall_at(slot.state.kill_time().value_or(moment.uptime)));
  } else if (status.stopping || (status.drain && !status.drain->until && !status.drain->peaceful)) {
    constexpr policy::Seconds kEndless = 1'000'000'000;
    const policy::Situation situation = table_.situation(slot);
    const policy::Seconds left =
        std::max(slot.state.retirement_granted(situation), slot.state.vacate_time(situation));
    if (left < kEndless) at_latest(moment.wall + left);
  }
  return time;
}

std::vector<OrderReport::Job> Administration::awaited_jobs(const std::vector<Slot*>& slots) {
  std::vector<OrderReport::Job> jobs;
  for (Slot* slot : slots) {
    if (!slot->tenant || !slot->state.has_job()) continue;
    table_.advance(*slot);
    const classad::Ad& ad = table_.ad(*slot);
    jobs.push_back({slot->name, ad.string("JobId").value_or("local"), ad.string("RemoteUser").value_or(""),
                    slot->state.state() == policy::State::preempting});
    jobs.back().gone_by = gone_by(*slot);
  }
  return jobs;
}

std::vector<OrderReport::Job> Administration::awaited_jobs() {
  std::vector<Slot*> all;
  for (const std::string& name : table_.manager().slot_names()) all.push_back(table_.find(name));
  return awaited_jobs(all);
}

Result<> Administration::cancel_drain(const std::string& id, const std::string& requester) {
  const std::optional<ActiveDrain>& drain = table_.status().drain;
  if (!id.empty() && (!drain || drain->id != id)) return fail("no drain has the id {}", id);
  if (!drain) return {};
  log::info("the drain is cancelled by {}", requester);
  end_drain();
  return {};
}

void Administration::end_drain() {
  table_.status().drain.reset();
  table_.status().last_drain_stop = now().wall;
  deadline_ = {};
  store_orders();
  table_.touch_all(Change::urgent);
}

Result<std::vector<Slot*>> Administration::vacate(const pool::VacateRequest& request) {
  const Slot* named = table_.find(request.slot);
  const bool names_the_node =
      request.slot.empty() || equals_nocase("@" + request.slot, table_.builder().full_name(""));
  if (!names_the_node && named == nullptr) return fail("there is no slot {}", request.slot);
  log::info("vacating {} for {}", named != nullptr ? named->name : "every slot", request.requester);
  std::vector<Slot*> vacated;
  for (auto& [name, slot] : table_.slots()) {
    const slots::SlotSpec* parent = table_.manager().spec_of(name);
    if (named != nullptr && &slot != named && (parent == nullptr || parent->name != named->name)) continue;
    if (slot.tenant) vacated.push_back(&slot);
    if (slot.state.state() != policy::State::preempting) slot.ordered_by = request.requester;
    evict(slot, request.fast, {"an administrator vacated the slot", policy::Cause::vacate_command});
  }
  return vacated;
}

void Administration::reconfigure(const std::string& requester, Reconfigured done) {
  log::info("reading the configuration again for {}", requester);
  actions_.reconfigure(std::move(done));
}

void Administration::stop_jobs(Power::Speed speed, const policy::Eviction& why) {
  for (auto& [name, slot] : table_.slots()) {
    const bool is_local = slot.tenant && slot.tenant->is_local();
    // A local job has no retirement time to go by.
    if (speed == Power::Speed::fast || (is_local && speed == Power::Speed::graceful)) {
      evict(slot, speed == Power::Speed::fast, why);
    } else {
      slot.state.retire(why, speed == Power::Speed::peaceful);
    }
  }
  table_.touch_all(Change::urgent);
  const std::optional<config::Seconds> limit = services_.node.settings.timing.shutdown_graceful_timeout;
  if (speed == Power::Speed::graceful && limit && !patience_.pending()) {
    patience_ = loop::Timer(services_.loop, std::chrono::seconds(*limit),
                            [this, why] { stop_jobs(Power::Speed::fast, why); });
  }
}

void Administration::power(const Power& request) {
  if (request.action == Power::Action::startd_off) {
    lasting_off_ = {request.speed, request.requester};
    store_orders();
  }
  if (request.action == Power::Action::startd_on && std::exchange(lasting_off_, std::nullopt)) store_orders();
  power_for_now(request);
}

void Administration::power_for_now(const Power& request) {
  if (request.action == Power::Action::restart) {
    log::info("restarting for {}; jobs keep running", request.requester);
    return actions_.exit(true);
  }
  if (request.action == Power::Action::startd_on) {
    if (exits_when_empty_ || !table_.status().stopping) return;
    log::info("switched on by {}", request.requester);
    table_.status().stopping = is_off_ = false;
    table_.status().stopping_because.clear();
    patience_ = {};
    table_.touch_all(Change::urgent);
    return actions_.switched();
  }
  exits_when_empty_ = exits_when_empty_ || request.action == Power::Action::exit;
  const char* manner = request.speed == Power::Speed::fast       ? "at once"
                       : request.speed == Power::Speed::peaceful ? "once the jobs have finished"
                                                                 : "gracefully";
  log::info("{} {} for {}", exits_when_empty_ ? "stopping" : "switching off", manner, request.requester);
  table_.status().stopping = true;
  table_.status().stopping_because =
      fmt::format("{} by {}", exits_when_empty_ ? "stopped" : "switched off", request.requester);
  note_requester(request.requester);
  stop_jobs(request.speed, {"the node is shutting down", policy::Cause::shutdown});
}

void Administration::evict_and_exit(const std::string& requester) {
  power({Power::Action::exit, Power::Speed::graceful, requester});
  for (auto& [name, slot] : table_.slots())
    evict(slot, false, {"the node is shutting down", policy::Cause::shutdown});
}

void Administration::proceed() {
  if (table_.has_tenants()) return;
  if (const std::optional<ActiveDrain>& drain = table_.status().drain;
      drain && drain->then != Then::stay_drained && table_.drain_is_complete()) {
    const Then then = drain->then;
    const std::string requester = "the completed drain";
    log::info("the drain is complete");
    end_drain();
    if (then == Then::reconfigure) reconfigure(requester, {});
    if (then == Then::restart) power({.action = Power::Action::restart, .requester = requester});
    if (then == Then::exit) power({.action = Power::Action::exit, .requester = requester});
    if (then == Then::startd_off) power({.action = Power::Action::startd_off, .requester = requester});
  }
  if (!table_.status().stopping) return;
  if (exits_when_empty_) return actions_.exit(false);
  if (!std::exchange(is_off_, true)) actions_.switched();
}

}  // namespace startd::daemon
