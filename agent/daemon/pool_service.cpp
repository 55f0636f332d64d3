#include "agent/daemon/pool_service.h"

#include <unistd.h>

#include "agent/daemon/pool_options.h"
#include "probes/base/log.h"
#include "probes/host/privileges.h"
#include "slots/settings/disclosure.h"

namespace startd::daemon {
namespace {

// A change goes out at once unless another just did. These are the least gaps between two rounds: they make a
// burst one update per slot, and keep a stream of short jobs from flooding the collector.
constexpr std::chrono::milliseconds kUrgentGap{100};
constexpr std::chrono::milliseconds kRoutineGap{1000};
// Lets the steps of one event, such as a claim's end and its slot's removal, go out together.
constexpr std::chrono::milliseconds kGathering{2};

}  // namespace

PoolService::PoolService(Services& services, SlotTable& table, Administration& administration,
                         pool::NetworkOptions network)
    : ClaimTable(services, table, std::move(network)),
      administration_(administration),
      announcement_(services.loop, kGathering, [this] { announce(); }) {}

Result<std::unique_ptr<PoolService>> PoolService::start(Services& services, SlotTable& table,
                                                        Administration& administration,
                                                        const pool::Credentials& credentials,
                                                        const Fields& brokers,
                                                        std::function<void()> credentials_wanted) {
  const pool::PoolOptions options = pool_options(services.node.settings, privileges().uid);
  auto self = std::make_unique<PoolService>(services, table, administration, options.network);
  pool::DaemonCoreEvents events{.address_changed = [service = self.get()] { service->on_address_changed(); },
                                .credentials_wanted = std::move(credentials_wanted),
                                .broker_state_changed =
                                    [&services](const std::string& state) {
                                      (void)services.records.save(
                                          "brokers", Fields().add("kind", "brokers").add("state", state));
                                    }};
  self->daemon_core_ = TRY(pool::DaemonCore::start(services.loop, options, credentials, *self, *self,
                                                   std::move(events), brokers.text("state")));
  table.status().address = self->daemon_core_->address();
  return self;
}

void PoolService::on_address_changed() {
  table_.status().address = daemon_core_->address();
  withdraw_all_offers();
  table_.touch_all(Change::unadvertised);
}

void PoolService::on_slot_changed(const std::string& name, Change change) {
  if (table_.find(name) == nullptr) on_slot_gone(name);
  unannounced_.insert(table_.builder().full_name(name));
  const loop::Clock::time_point now = loop::Clock::now();
  const loop::Clock::time_point due =
      std::max(now + kGathering, last_announced_ + (change == Change::urgent ? kUrgentGap : kRoutineGap));
  if (announcement_.pending() && next_announcement_ <= due) return;
  next_announcement_ = due;
  announcement_.restart(std::chrono::duration_cast<loop::Duration>(due - now));
}

void PoolService::announce() {
  if (!unannounced_.empty()) last_announced_ = loop::Clock::now();
  for (const std::string& name : std::exchange(unannounced_, {})) daemon_core_->slot_changed(name);
}

std::vector<std::string> PoolService::slot_names() {
  if (administration_.is_off() || awaits_trial()) return {};
  std::vector<std::string> names = table_.manager().slot_names();
  for (std::string& name : names) name = table_.builder().full_name(name);
  return names;
}

std::optional<pool::SlotAdvert> PoolService::slot_advert(const std::string& name) {
  Slot* slot = administration_.is_off() || awaits_trial() ? nullptr : table_.find(name);
  if (slot == nullptr) return std::nullopt;
  const std::vector<wire::ClaimId>& offers = offers_of(*slot);
  pool::SlotAdvert advert{table_.public_ad(*slot), offers.front()};
  if (!advert.ad.contains("PartitionableSlot")) return advert;

  if (table_.settings_of(*slot).consumption_policy) {
    std::string list;
    for (const wire::ClaimId& id : offers) list += " " + id.secret_text();
    advert.private_extras.set("ClaimIdList", list);
    advert.private_extras.set("NumClaims", offers.size());
  }
  // With these, a negotiator that has ALLOW_PSLOT_PREEMPTION can make room for a wide job.
  std::vector<classad::Expr> children;
  for (const slots::Allocation& allocation : table_.manager().allocations()) {
    if (allocation.slot_id != advert.ad.integer("SlotID")) continue;
    children.emplace_back(offers_of(*table_.find(allocation.name)).front().secret_text());
  }
  advert.private_extras.set("NumDynamicSlots", children.size());
  advert.private_extras.set("ChildClaimIds", classad::Expr(std::move(children)));
  return advert;
}

std::string PoolService::daemon_name() const { return table_.builder().full_name("").substr(1); }

classad::Ad PoolService::master_ad() {
  const classad::Ad& machine = *table_.builder().machine_ad();
  classad::Ad ad;
  ad.set("Name", daemon_name());
  for (const char* name : {"Machine", "CondorPlatform", "Arch", "OpSys", "OpSysAndVer", "DetectedCpus",
                           "DetectedMemory", "MyCurrentTime"}) {
    if (const classad::Expr* value = machine.find(name)) ad.set(name, *value);
  }
  return ad;
}

std::optional<classad::Ad> PoolService::startd_ad() {
  if (administration_.is_off()) return std::nullopt;
  classad::Ad ad(table_.builder().machine_ad());
  for (const char* of_slots : {"Requirements", "WithinResourceLimits", "State", "Activity"})
    ad.erase(of_slots);
  ad.set("Name", daemon_name());
  ad.set("TotalSlots", table_.slots().size());
  table_.status().publish(ad);
  return ad;
}

void PoolService::vacate(const pool::VacateRequest& request) {
  if (const Result<> done = administration_.vacate(request); !done)
    log::warning("cannot vacate for {}: {}", request.requester, done.error().message);
}

Result<> PoolService::may_tell_knob(const std::string& name, bool is_anonymous) {
  return config::check_disclosure(
      *services_.node.settings.config, name,
      is_anonymous ? config::Audience::anonymous : config::Audience::authenticated);
}

std::optional<pool::ConfigValue> PoolService::config_value(const std::string& name) {
  const config::Config& config = *services_.node.settings.config;
  const std::optional<config::Macro> macro = config.find(name);
  if (!macro) return std::nullopt;
  const config::Origin& origin = macro->origin;
  const bool in_file = origin.kind == config::Origin::Kind::file;
  return pool::ConfigValue{
      macro->name, config.value(name).value_or(""), macro->raw,
      in_file ? fmt::format("{}, line {}", origin.file, origin.line) : origin.describe()};
}

}  // namespace startd::daemon
