#include "agent/daemon/store/cron_ads.h"

#include <utility>

#include "agent/daemon/clock.h"
#include "probes/base/field_list.h"
#include "probes/base/log.h"

namespace startd::daemon {
namespace {

constexpr std::chrono::seconds kCronPatience{30};
constexpr std::chrono::seconds kCronPatienceUnderJobs{300};
// On top of its period: the time for a script to run, and for the daemon to restart.
constexpr policy::Seconds kCronSlack = 60;

struct StoredCron {
  policy::CronResults results;
  std::vector<std::pair<std::string, policy::Seconds>> heard_at;
};

constexpr auto kStoredCronFields = [](auto& cron, auto& field) {
  field("results", cron.results);
  field.nested("script", cron.heard_at, [](auto& script, auto& part) {
    part("name", script.first);
    part("heard_at", script.second);
  });
};

}  // namespace

CronAds::CronAds(loop::EventLoop& loop, RecordStore& records, std::function<void()> informed)
    : records_(records),
      informed_(std::move(informed)),
      patience_(loop, kCronPatience,
                [this] {
                  for (const std::string& name : std::exchange(awaited_, {}))
                    log::warning("STARTD_CRON script {} has printed no ad yet; the policy goes on without",
                                 name);
                  informed_();
                }),
      save_(loop, [this] { save(); }) {
  patience_.cancel();
}

Result<> CronAds::restore(const Fields& record) {
  StoredCron stored = TRY(read_fields<StoredCron>(record, kStoredCronFields));
  results_ = std::move(stored.results);
  heard_at_ = {stored.heard_at.begin(), stored.heard_at.end()};
  return {};
}

void CronAds::configure(const std::vector<config::CronJob>& scripts, bool has_jobs) {
  const std::set<std::string> before = std::exchange(configured_, {});
  for (const config::CronJob& script : scripts) {
    configured_.insert(script.name);
    const auto heard = heard_at_.find(script.name);
    const bool is_fresh =
        heard != heard_at_.end() && heard->second >= now().uptime - kCronSlack - script.period;
    if (before.contains(script.name) || is_fresh || script.mode == config::CronJob::Mode::on_demand) continue;
    awaited_.insert(script.name);
    patience_.restart(has_jobs ? kCronPatienceUnderJobs : kCronPatience);
  }
  std::erase_if(awaited_, [this](const std::string& name) { return !configured_.contains(name); });
  if (awaited_.empty()) patience_.cancel();
  std::erase_if(heard_at_, [this](const auto& script) {
    if (configured_.contains(script.first) || script.first == kByCommand) return false;
    results_.forget(script.first);
    save_.schedule();
    return true;
  });
}

std::vector<std::string> CronAds::store(const config::CronJob& script, policy::CronAd ad) {
  std::vector<std::string> changed = results_.store(script.name, std::move(ad), script.slots);
  heard_from(script.name);
  return changed;
}

void CronAds::heard_from(const std::string& script) {
  heard_at_[script] = now().uptime;
  save_.schedule();
  if (awaited_.erase(script) == 0 || is_waiting()) return;
  patience_.cancel();
  informed_();
}

void CronAds::save() {
  const StoredCron stored{results_, {heard_at_.begin(), heard_at_.end()}};
  // With an outdated record gone, the next daemon waits for the scripts.
  if (!records_.save(kRecord, write_fields(stored, kStoredCronFields).add("kind", kRecord)))
    records_.remove(kRecord);
}

}  // namespace startd::daemon
