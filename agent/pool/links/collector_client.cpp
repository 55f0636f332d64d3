#include "agent/pool/links/collector_client.h"

#include <algorithm>

#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/wire/commands.h"

namespace startd::pool {
namespace {

constexpr loop::Duration kShortestAdPause = std::chrono::milliseconds(50);
constexpr loop::Duration kLongestAdPause = std::chrono::seconds(1);
constexpr std::chrono::seconds kCollectorStallTime{120};
constexpr int kAdsPerTurn = 16;

classad::Ad invalidation_query(std::string_view type, const std::string& requirements) {
  classad::Ad query;
  query.set("MyType", "Query");
  query.set("TargetType", type);
  query.set("Requirements", classad::parse_expr(requirements).value_or(classad::Expr(false)));
  return query;
}

std::string as_literal(const std::string& text) { return classad::Expr(text).to_string(); }

}  // namespace

CollectorClient::CollectorClient(LinkContext& context, std::string peer, wire::Address address, Daemon daemon,
                                 const Publisher& publisher)
    : daemon_(daemon),
      publisher_(publisher),
      has_swept_(daemon == Daemon::master),
      pump_(context.loop, {}, [this] { pump(); }),
      link_(context, std::move(peer), std::move(address), LinkStatus::Role::collector,
            {.opening_command = [this] { return opening_command(); },
             .connected = [this] { on_connected(); },
             .lost = [this] { pump_.restart({}); }}) {}

int CollectorClient::update_command() const {
  return daemon_ == Daemon::master ? wire::command::kUpdateMasterAd : wire::command::kUpdateStartdAd;
}

int CollectorClient::invalidate_command() const {
  return daemon_ == Daemon::master ? wire::command::kInvalidateMasterAds
                                   : wire::command::kInvalidateStartdAds;
}

// A startd that is switched off has no update to open with.
int CollectorClient::opening_command() const {
  return daemon_ == Daemon::startd && publisher_.slot_names().empty() ? invalidate_command()
                                                                      : update_command();
}

void CollectorClient::on_connected() {
  is_opening_ = true;
  mark_all_stale();
}

void CollectorClient::slot_changed(const std::string& name) {
  // A new connection starts with everything anyway.
  if (!link_.connection() || is_leaving_) return;
  items_[name].is_stale = true;
  pump_.restart({});
}

void CollectorClient::everything_changed() {
  may_send_ = true;
  if (link_.connection()) mark_all_stale();
}

void CollectorClient::mark_all_stale() {
  items_[""];
  if (daemon_ == Daemon::startd) {
    for (const std::string& name : publisher_.slot_names()) items_[name];
  }
  for (auto& [name, item] : items_) {
    item.is_stale = true;
    item.pause = {};
  }
  pump_.restart({});
}

void CollectorClient::withdraw(std::function<void()> done) {
  is_leaving_ = true;
  on_withdrawn_ = std::move(done);
  link_.stop_retrying();
  mark_all_stale();
}

void CollectorClient::finish_withdrawal() {
  if (const auto done = std::exchange(on_withdrawn_, {})) done();
}

void CollectorClient::pump() {
  Connection* const connection = link_.connection();
  if (!connection || (is_leaving_ && is_opening_)) return finish_withdrawal();
  if (!may_send_) return;
  if (is_opening_ && link_.opened_with() == invalidate_command()) sweep_earlier_ads();

  const std::optional<loop::Duration> next = send_due_ads(*connection);
  if (is_opening_) return link_.drop(fail("there is nothing to advertise"));
  if (connection->unsent_bytes() > 0) {
    connection->set_deadline(kCollectorStallTime);
    return connection->when_sent([this] { pump(); });
  }
  connection->clear_deadline();
  if (next) return pump_.restart(*next);
  if (is_leaving_) {
    shutdown(connection->fd(), SHUT_WR);  // the collector closes when it has read everything
  } else if (!has_swept_) {
    sweep_earlier_ads();
  }
}

std::optional<loop::Duration> CollectorClient::send_due_ads(const Connection& connection) {
  const auto now = loop::Clock::now();
  std::optional<loop::Duration> next;
  int sent = 0;
  for (auto entry = items_.begin(); entry != items_.end();) {
    if (sent == kAdsPerTurn || connection.unsent_bytes() > 0) return loop::Duration();
    const auto current = entry++;
    auto& [name, item] = *current;
    if (!item.is_stale) continue;
    const auto wait = std::chrono::ceil<loop::Duration>(item.sent_at + item.pause - now);
    if (wait > loop::Duration()) {
      next = std::min(wait, next.value_or(wait));
    } else if (!is_leaving_ && send_update(name, item)) {
      ++sent;
      item.note_sent(now);
    } else if (is_opening_) {
      next = loop::Duration();  // an update has to go first
    } else {
      ++sent;
      send_withdrawal(name, item);
      items_.erase(current);
    }
  }
  return next;
}

void CollectorClient::Item::note_sent(loop::Clock::time_point now) {
  const bool is_restless = sequence > 1 && now - sent_at < 2 * kLongestAdPause;
  pause = is_restless ? std::clamp(2 * pause, kShortestAdPause, kLongestAdPause) : loop::Duration();
  sent_at = now;
  is_stale = false;
}

wire::MessageWriter CollectorClient::begin_message(int command) {
  wire::MessageWriter message;
  if (!std::exchange(is_opening_, false)) message.integer(command);
  return message;
}

bool CollectorClient::send_update(const std::string& name, Item& item) {
  std::optional<SlotAdvert> advert;
  if (!name.empty()) {
    advert = publisher_.slot(name);
  } else if (daemon_ == Daemon::master || wire::version_is_at_least(link_.peer_version(), 23, 2)) {
    // An older collector would take a startd's own ad for a slot.
    if (auto ad = publisher_.daemon_ad(daemon_)) advert = SlotAdvert{*std::move(ad)};
  }
  if (!advert) return false;

  classad::Ad extra = publisher_.capability_ad(daemon_);
  extra.set("UpdateSequenceNumber", ++item.sequence);
  // Without this the collector makes up a second startd from slot1. We let 23's do so, because its tools
  // find a slot by name only through that ad.
  if (!name.empty() && wire::version_is_at_least(link_.peer_version(), 24, 0))
    extra.set("HasStartDaemonAd", true);
  wire::MessageWriter message = begin_message(update_command());
  message.ad(advert->ad, extra);
  if (!name.empty()) message.ad(advert->private_extras);
  link_.connection()->send(message);
  item.advertised_as = advert->ad.string("Name").value_or("");
  return true;
}

void CollectorClient::send_withdrawal(const std::string& name, const Item& item) {
  if (item.advertised_as.empty()) return;
  const char* const own_type = daemon_ == Daemon::master ? "DaemonMaster" : "StartD";
  classad::Ad query = invalidation_query(name.empty() ? own_type : "Machine",
                                         "TARGET.Name == " + as_literal(item.advertised_as));
  // With these two the collector finds the ad without a search.
  query.set("Name", item.advertised_as);
  query.set("MyAddress", publisher_.address(daemon_));
  link_.connection()->send(begin_message(invalidate_command()).ad(query));
}

// Slots that were advertised before a crash or a reboot would otherwise be shown for a quarter of an hour.
void CollectorClient::sweep_earlier_ads() {
  has_swept_ = true;
  // No TARGET here: a searching 23.9.6 collector evaluates this inside each ad.
  // After a clock step, an earlier daemon can have the later start time.
  const std::string ours = fmt::format("MyAddress == {} && DaemonStartTime != {}",
                                       as_literal(publisher_.address(daemon_)), publisher_.start_time());
  link_.connection()->send(begin_message(invalidate_command()).ad(invalidation_query("Machine", ours)));
}

}  // namespace startd::pool
