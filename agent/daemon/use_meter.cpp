#include "agent/daemon/use_meter.h"

#include <algorithm>

#include "probes/base/field_list.h"

namespace startd::daemon {
namespace {

// A crash loses no more than this.
constexpr std::chrono::seconds kUseSaveDelay{5};

constexpr auto kAccountsFields = [](auto& accounts, auto& field) {
  field.nested("job", accounts, [](auto& entry, auto& part) {
    part("slot", entry.first);
    part("start_time", entry.second.job_start);
    part("use", entry.second.use);
  });
};

const guard::JobStatus* job_status_of(const Slot& slot) {
  return slot.tenant ? slot.tenant->job_status() : nullptr;
}

}  // namespace

UseMeter::~UseMeter() {
  if (save_.pending()) save();
}

Result<> UseMeter::restore(const Fields& record) {
  const auto stored = TRY(read_fields<std::vector<std::pair<std::string, Account>>>(record, kAccountsFields));
  accounts_ = {stored.begin(), stored.end()};
  return {};
}

void UseMeter::save() {
  const std::vector<std::pair<std::string, Account>> stored(accounts_.begin(), accounts_.end());
  (void)records_.save(kRecord, write_fields(stored, kAccountsFields).add("kind", kRecord));
}

void UseMeter::configure(const std::vector<config::CronJob>& scripts) {
  std::erase_if(sources_, [&](const auto& entry) {
    const auto script = std::ranges::find(scripts, entry.first.first, &config::CronJob::name);
    return script == scripts.end() || script->metrics.empty();
  });
}

slots::JobUse* UseMeter::account_of(const Slot& slot, double since) {
  const guard::JobStatus* job = job_status_of(slot);
  if (job == nullptr || job->phase != guard::Phase::running || job->start_time > since) return nullptr;
  Account& account = accounts_[slot.name];
  if (account.job_start != job->start_time) account = {job->start_time};
  if (!save_.pending()) save_ = loop::Timer(loop_, kUseSaveDelay, [this] { save(); });
  return &account.use;
}

void UseMeter::hear(const config::CronJob& script, const policy::CronAd& ad,
                    std::vector<slots::Metric>& metrics, double now) {
  Source& source = sources_[{script.name, ad.tag}];
  const double seconds = source.heard_at > 0 ? std::max(0.0, now - source.heard_at) : 0;
  source = {ad.selectors, script.slots, now, std::move(source.total)};
  for (slots::Metric& metric : metrics) {
    metric.source = script.name + " " + ad.tag;
    metric.seconds = seconds;
    if (metric.is_peak || seconds > 0) source.total.add(metric);
  }
}

classad::Ad UseMeter::of_job(const Slot& slot) const {
  const auto account = accounts_.find(slot.name);
  const guard::JobStatus* job = account != accounts_.end() ? job_status_of(slot) : nullptr;
  return job != nullptr && job->start_time == account->second.job_start ? account->second.use.attributes()
                                                                        : classad::Ad();
}

void UseMeter::publish(const Slot& slot, classad::Ad& ad) const {
  if (!accounts_.empty()) ad.update(of_job(slot));
  if (sources_.empty()) return;
  slots::JobUse devices;
  for (const auto& [key, source] : sources_) {
    if (!policy::is_meant_for(source.selectors, source.slot_ids, ad)) continue;
    for (const slots::Metric& metric : source.total.metrics()) devices.add(metric);
  }
  ad.update(devices.device_attributes());
}

}  // namespace startd::daemon
