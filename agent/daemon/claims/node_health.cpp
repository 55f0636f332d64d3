#include "agent/daemon/claims/node_health.h"

#include <algorithm>

#include "probes/base/log.h"

namespace startd::daemon {
namespace {

constexpr std::chrono::seconds kFirstTrialPause{2};
constexpr std::chrono::seconds kLongestTrialPause{30};
constexpr std::size_t kMostTrialJobs = 8;
// Then one of the user's jobs finds out whether the account has come.
constexpr std::chrono::minutes kTurnAwayTime{10};

}  // namespace

NodeHealth::NodeHealth(Services& services, SlotTable& table, std::function<void()> first_result)
    : services_(services),
      table_(table),
      first_result_(std::move(first_result)),
      runtimes_(services, table),
      brake_(services.loop, table, [this] { suspect_node(); }) {}

void NodeHealth::prove() {
  unknown_users_.clear();
  publish_unknown_users();
  if (std::exchange(trying_, std::nullopt)) trials_.pop_back();
  to_try_ = failed_;
  std::set<std::pair<std::string, int>> kinds;
  for (const slots::SlotSpec& slot : services_.node.layout->slots) {
    if (kinds.emplace(slot.settings.execute, slot.type_id).second)
      to_try_.insert({slot.id, slot.partitionable ? 1 : 0});
  }
  pause_ = {};
  try_next();
  runtimes_.prove();
}

void NodeHealth::suspect_node() {
  if (!services_.node.layout->slots.empty())
    to_try_.insert({1, services_.node.layout->slots.front().partitionable ? 1 : 0});
  if (!trying_ && !next_trial_.pending()) try_next();
}

job::Hold NodeHealth::enforce(const job::Verdict& verdict, const classad::Ad& job,
                              const slots::Allocation& slot) {
  if (verdict.party == job::Party::unknown_user) {
    const bool as_owner = job.boolean("RunAsOwner").value_or(true);
    turn_away(job.string("User").value_or("") + (as_owner ? "" : std::string(kNotAsOwner)));
  }
  const std::string id = job.string("GlobalJobId").value_or("");
  if (verdict.party == job::Party::site) {
    unsuited_.note_trouble(id);
    return verdict.sentence(unsuited_.troubles_of(id) > verdict.tolerance);
  }
  if (verdict.party != job::Party::node) return verdict.sentence();
  if (verdict.broken_runtime) runtimes_.suspect(*verdict.broken_runtime);
  job::Hold hold = verdict.sentence(suspects_.includes(id, verdict.tolerance));
  suspects_.note_trouble(id);
  const Trial::Place place{slot.slot_id, slot.dynamic_id, verdict.hold.subcode == EACCES};
  failed_.insert(place);
  to_try_.insert(place);
  if (!trying_ && !next_trial_.pending()) try_next();
  return hold;
}

void NodeHealth::try_next() {
  next_trial_.cancel();
  // A reconfiguration may have taken the slot away.
  const auto is_gone = [this](const Trial::Place& place) {
    return place.slot_id > std::ssize(services_.node.layout->slots);
  };
  std::erase_if(to_try_, is_gone);
  std::erase_if(failed_, is_gone);
  if (to_try_.empty()) {
    pause_ = {};
    table_.set_fault(FaultSource::trial, "");
    if (!std::exchange(has_result_, true)) first_result_();
    return;
  }
  trying_ = to_try_.extract(to_try_.begin()).value();
  if (trials_.size() >= kMostTrialJobs) trials_.pop_front();
  trials_.emplace_back(services_, table_, *trying_, [this](const Result<>& outcome) { on_result(outcome); });
}

void NodeHealth::on_result(const Result<>& outcome) {
  const Trial::Place place = *std::exchange(trying_, std::nullopt);
  if (outcome) {
    failed_.erase(place);
    return try_next();
  }
  suspects_.acquit_all();
  failed_.insert(place);
  to_try_.insert(place);
  table_.set_fault(FaultSource::trial, "a trial job cannot start: " + outcome.error().message);
  if (!std::exchange(has_result_, true)) first_result_();
  pause_ = std::clamp(2 * pause_, kFirstTrialPause, kLongestTrialPause);
  next_trial_ = loop::Timer(services_.loop, pause_, [this] { try_next(); });
}

void NodeHealth::turn_away(const std::string& user) {
  unknown_users_[user] = loop::Timer(services_.loop, kTurnAwayTime, [this, user] {
    unknown_users_.erase(std::string(user));
    publish_unknown_users();
  });
  publish_unknown_users();
}

void NodeHealth::publish_unknown_users() {
  std::vector<std::string> users;
  for (const auto& [user, timer] : unknown_users_) users.push_back(user);
  if (std::exchange(table_.status().users_without_account, users) != users) table_.touch_all(Change::urgent);
}

}  // namespace startd::daemon
