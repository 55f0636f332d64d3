#include "agent/daemon/pool_service.h"

#include <unistd.h>

#include "agent/daemon/pool_options.h"
#include "agent/daemon/store/history.h"
#include "agent/node/daemon_log.h"
#include "probes/base/log.h"
#include "probes/host/privileges.h"
#include "slots/config/values.h"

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
      announcement_(services.loop, kGathering, [this] { announce(); }),
      shutdown_(services, table, administration, [this] { return master_ad(); }) {}

Result<std::unique_ptr<PoolService>> PoolService::start(Services& services, SlotTable& table,
                                                        Administration& administration,
                                                        const pool::Credentials& credentials,
                                                        const Fields& brokers,
                                                        std::function<void()> credentials_wanted) {
  pool::PoolOptions options = pool_options(services.node.settings, privileges().uid);
  // Shadows find their jobs again at the address that they know.
  if (pool::NetworkOptions& network = options.network; network.port == 0 || network.port_may_differ) {
    const std::int64_t last = brokers.integer("port").value_or(0);
    if (last != 0 &&
        (network.lowest_port == 0 || (last >= network.lowest_port && last <= network.highest_port))) {
      network.port = static_cast<std::uint16_t>(last);
      network.port_may_differ = true;
    }
  }
  auto self = std::make_unique<PoolService>(services, table, administration, options.network);
  pool::DaemonCoreEvents events{
      .address_changed = [service = self.get()] { service->on_address_changed(); },
      .credentials_wanted = std::move(credentials_wanted),
      .broker_state_changed = [service =
                                   self.get()](const std::string& state) { service->save_address(state); }};
  self->daemon_core_ = TRY(pool::DaemonCore::start(services.loop, options, credentials, *self, *self,
                                                   std::move(events), brokers.text("state")));
  table.status().address = self->daemon_core_->address();
  if (options.network.port == 0 || options.network.port_may_differ) self->save_address(brokers.text("state"));
  return self;
}

void PoolService::save_address(const std::string& broker_state) {
  Fields record;
  record.add("kind", "brokers").add("state", broker_state).add_integer("port", daemon_core_->port());
  (void)services_.records.save("brokers", record);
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
  const config::Settings& settings = services_.node.settings;
  classad::Ad ad;
  for (const config::NamedExpr& attribute : settings.master.attributes)
    ad.set(attribute.name, attribute.expr);
  const std::string& name = settings.master.name;
  const std::string& host = settings.pool.full_hostname;
  const bool is_whole = name.find('@') != std::string::npos || equals_nocase(name, host);
  ad.set("Name", name.empty() ? daemon_name() : is_whole ? name : name + "@" + host);
  ad.set("STARTD_StartTime", administration_.is_off() ? 0 : machine.integer("DaemonStartTime").value_or(0));
  table_.status().own_usage.publish(ad);
  for (const char* shared : {"Machine", "CondorPlatform", "DaemonStartTime", "Arch", "OpSys", "OpSysAndVer",
                             "DetectedCpus", "DetectedMemory", "MyCurrentTime"}) {
    if (const classad::Expr* value = machine.find(shared)) ad.set(shared, *value);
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
  if (const auto done = administration_.vacate(request); !done)
    log::warning("cannot vacate for {}: {}", request.requester, done.error().message);
}

Result<> PoolService::may_tell_knob(const std::string& name, bool is_administrator) {
  if (const auto& config = services_.node.settings.config; disclosed_ != config) {
    disclosure_.emplace(*config);
    disclosed_ = config;
  }
  return disclosure_->check(name,
                            is_administrator ? config::Audience::administrator : config::Audience::anyone);
}

bool PoolService::set_knob(const pool::KnobChange& change) {
  const Result<> done = services_.remote_knobs.change(services_.node.settings, change);
  const std::string name = config::shortened(change.name);
  if (done) {
    log::info("{} is {} by {}, from the next reconfiguration on", name, change.value ? "set" : "unset",
              change.requester);
  } else {
    log::warning("refused to let {} change {}: {}", change.requester, name, done.error().message);
  }
  return static_cast<bool>(done);
}

void PoolService::update_machine_ad(const classad::Ad& attributes, const std::string& requester) {
  log::info("{} sets {} in every slot's ad", requester,
            count_of(static_cast<std::int64_t>(attributes.size()), "attribute"));
  for (const classad::Attribute& attribute : attributes) {
    table_.store_cron_ad({.name = CronAds::kByCommand}, {.tag = to_lower(attribute.name),
                                                         .attributes = classad::Ad(std::vector{attribute})});
  }
  table_.touch_all(Change::urgent);
}

Result<pool::PastJobs> PoolService::past_jobs(bool oldest_first) {
  using Order = HistoryReader::Order;
  const auto reader = std::make_shared<HistoryReader>(TRY(
      HistoryReader::open(services_.spool_folder, oldest_first ? Order::oldest_first : Order::newest_first)));
  return pool::PastJobs([reader]() -> Result<std::optional<classad::Ad>> {
    std::optional<classad::Ad> entry = TRY(reader->next());
    if (entry) entry = as_condor_job(*std::move(entry)).value_or(classad::Ad());
    return entry;
  });
}

// One log stands for those of the master, the startd and each starter.
Result<std::string> PoolService::log_named(const std::string& name) {
  std::vector<std::string> parts = split(name, ".");
  const bool old = parts.size() > 1 && parts.back() == "old";
  if (old) parts.pop_back();
  const std::string daemon = parts.empty() ? "" : to_upper(parts.front());
  const bool is_of_slot = daemon == "STARTER" && parts.size() == 2;
  if (!is_of_slot && (parts.size() != 1 || (daemon != "MASTER" && daemon != "STARTD" && daemon != "STARTER")))
    return Error{"there is no such log", EINVAL};
  Result<std::string> text = node::read_log(services_.node.settings.daemon, services_.log_folder, old);
  if (!text) log::warning("cannot serve condor_fetchlog: {}", text.error().message);
  if (!text || !is_of_slot) return text;
  const std::string mark = fmt::format(" {}: ", parts.back());
  std::string lines;
  for (const std::string_view line : split_lines(*text)) {
    if (line.find(mark) != std::string_view::npos) lines += fmt::format("{}\n", line);
  }
  return lines;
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
