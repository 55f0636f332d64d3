#include "agent/daemon/control/administration.h"

#include "agent/daemon/clock.h"
#include "probes/base/log.h"

namespace startd::daemon {
namespace {

constexpr const char* kDrainRecord = "drain";

using Power = pool::PowerRequest;
using Then = pool::DrainRequest::Then;

}  // namespace

Administration::Administration(Services& services, SlotTable& table, Actions actions)
    : services_(services), table_(table), actions_(std::move(actions)) {}

void Administration::restore_drain(const Fields& record) {
  Result<ActiveDrain> drain = ActiveDrain::from_fields(record);
  if (!drain) return services_.records.set_aside(kDrainRecord, drain.error());
  log::info("still draining: {}", drain->reason);
  table_.status().last_drain_start = drain->started_at;
  table_.status().drain = *std::move(drain);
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
  if (status.drain) return Error{"the node is already draining: " + status.drain->reason, EALREADY};
  for (auto& [name, slot] : table_.slots()) {
    if (!request.check) break;
    // condor_defrag checks the expected cost of the drain, which only the public ad has.
    const classad::Ad ad = table_.public_ad(slot);
    if (!classad::evaluate(*request.check, &ad).is_true())
      return fail("the drain's check expression is not true of {}", name);
  }
  const bool graceful = request.speed == pool::DrainRequest::Speed::graceful;
  status.last_drain_start = std::max(now().wall, status.last_drain_start + 1);
  status.drain = {.id = std::to_string(status.last_drain_start),
                  .reason = request.reason.empty() ? "by command" : request.reason,
                  .then = request.then,
                  .started_at = status.last_drain_start};
  if (graceful)
    status.drain->start =
        request.start ? request.start : services_.node.settings.timing.default_draining_start;
  log::info("draining for {}: {}", request.requester, status.drain->reason);
  Fields record = status.drain->to_fields();
  if (const Result<> saved = services_.records.save(kDrainRecord, record.add("kind", kDrainRecord)); !saved) {
    log::warning("a restart will end the drain: {}", saved.error().message);
  }
  for (auto& [name, slot] : table_.slots()) {
    if (!graceful)
      evict(slot, request.speed == pool::DrainRequest::Speed::fast,
            {"the node is draining", policy::Cause::drain});
  }
  table_.touch_all(Change::urgent);
  return status.drain->id;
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
  services_.records.remove(kDrainRecord);
  table_.touch_all(Change::urgent);
}

Result<> Administration::vacate(const pool::VacateRequest& request) {
  const Slot* named = table_.find(request.slot);
  const bool names_the_node =
      request.slot.empty() || equals_nocase("@" + request.slot, table_.builder().full_name(""));
  if (!names_the_node && named == nullptr) return fail("there is no slot {}", request.slot);
  log::info("vacating {} for {}", named != nullptr ? named->name : "every slot", request.requester);
  for (auto& [name, slot] : table_.slots()) {
    const slots::SlotSpec* parent = table_.manager().spec_of(name);
    if (named != nullptr && &slot != named && (parent == nullptr || parent->name != named->name)) continue;
    evict(slot, request.fast, {"an administrator vacated the slot", policy::Cause::vacate_command});
  }
  return {};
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
  if (request.action == Power::Action::restart) {
    log::info("restarting for {}; jobs keep running", request.requester);
    return actions_.exit(true);
  }
  if (request.action == Power::Action::startd_on) {
    if (exits_when_empty_ || !table_.status().stopping) return;
    log::info("switched on by {}", request.requester);
    table_.status().stopping = is_off_ = false;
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
      drain && drain->then != Then::stay_drained) {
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
