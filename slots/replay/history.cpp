#include "slots/replay/history.h"

#include <algorithm>
#include <cmath>

#include "slots/carving/job_request.h"
#include "slots/classad/json.h"
#include "slots/replay/other_forms.h"

namespace startd::replay {
namespace {

constexpr std::int64_t kVanillaUniverse = 5;  // also that of containers
constexpr std::int64_t kSchedulerUniverse = 7;
constexpr std::int64_t kJavaUniverse = 10;
constexpr std::int64_t kLocalUniverse = 12;

// The year 2500. A time in milliseconds is beyond it.
constexpr std::int64_t kLatestTime = 16'725'225'600;
constexpr std::size_t kMostRememberedValues = 4096;
constexpr std::size_t kMostRequestAttributes = 200;

const classad::RawAttribute* find_raw(std::span<const classad::RawAttribute> raw, std::string_view name) {
  const auto found = std::find_if(raw.rbegin(), raw.rend(), [&](const classad::RawAttribute& each) {
    return each.name.size() == name.size() && equals_nocase(each.name, name);
  });
  return found == raw.rend() ? nullptr : &*found;
}

classad::Expr error_expr() { return classad::Expr(classad::Value::error()); }

}  // namespace

HistoryReader::HistoryReader(const config::Settings& settings, const slots::Layout& layout,
                             const slots::SlotSpec& slot, classad::Ad slot_ad)
    : settings_(settings), layout_(layout), slot_(slot), slot_ad_(std::move(slot_ad)) {
  // Both sides' Requirements speak of other machines and of the time of day.
  slot_ad_.set("Requirements", true);
  std::vector<std::string> resources = {"Cpus", "Memory", std::string(slots::kGpus)};
  for (const slots::CustomResource& resource : layout.inventory.resources) {
    if (resource.name != slots::kGpus) resources.push_back(resource.name);
  }
  for (const std::string& resource : resources) {
    provisions_.emplace_back("Request" + resource, resource + "Provisioned");
    request_names_.push_back("Request" + resource);
  }
  const auto add_references = [this](const classad::Expr& expr) {
    for (classad::Reference& reference : expr.references())
      request_names_.push_back(std::move(reference.name));
  };
  add_references(settings.cpus.rebalance);
  for (const auto& [name, expr] : slot.settings.modify_request) add_references(expr);
  if (!slot.settings.consumption_policy) return;
  for (const auto& [name, expr] : slot.settings.consumption) add_references(expr);
}

Result<std::size_t> HistoryReader::read(std::string_view text, bool is_last) {
  Result<std::size_t> used = scanner_.scan(text, is_last, [this](RawAd raw) { add(raw); });
  if (!used && history_.ads == 0) return fail("{}; give {}", used.error().message, kHistoryForms);
  return used;
}

History HistoryReader::finish() && {
  // A history comes newest first, so of two jobs of the same second the later in the file is the older.
  std::ranges::reverse(history_.jobs);
  std::ranges::stable_sort(history_.jobs, {}, &Job::queued_at);
  return std::move(history_);
}

void HistoryReader::add(RawAd raw) {
  ++history_.ads;
  if (parsed_.size() > kMostRememberedValues) parsed_.clear();
  const auto leave_out = [this](Omission why) { ++history_.left_out[static_cast<std::size_t>(why)]; };
  const auto reject = [&](std::string_view why) {
    leave_out(Omission::unreadable);
    if (!history_.first_unreadable.empty()) return;
    const std::optional<std::int64_t> cluster = whole_number(raw, "ClusterId");
    history_.first_unreadable =
        cluster ? fmt::format("job {}.{}: {}", *cluster, whole_number(raw, "ProcId").value_or(0), why)
                : fmt::format("ad {}: {}", history_.ads, why);
  };
  // HTCondor writes 0 for a date that never came.
  const auto first_of = [&](std::string_view name, std::string_view other) {
    const std::int64_t first = whole_number(raw, name).value_or(0);
    return first != 0 ? first : whole_number(raw, other).value_or(0);
  };

  const std::int64_t universe = whole_number(raw, "JobUniverse").value_or(kVanillaUniverse);
  if (universe == kSchedulerUniverse || universe == kLocalUniverse)
    return leave_out(Omission::on_access_point);
  if (universe != kVanillaUniverse && universe != kJavaUniverse) return leave_out(Omission::other_universe);

  const std::int64_t started = first_of("JobCurrentStartDate", "JobStartDate");
  Job job{.queued_at = first_of("QDate", "JobStartDate")};
  if (job.queued_at == 0) job.queued_at = started;
  if (job.queued_at <= 0 || job.queued_at > kLatestTime)
    return reject("QDate is missing, or no date in seconds");
  const std::optional<std::int64_t> wall = whole_number(raw, "RemoteWallClockTime");
  job.seconds = wall.value_or(0);
  if (job.seconds == 0 && started == 0) {
    const bool tells_nothing = !wall && whole_number(raw, "CompletionDate").value_or(0) != 0;
    return tells_nothing ? reject("it has neither RemoteWallClockTime nor a start date")
                         : leave_out(Omission::never_ran);
  }
  if (job.seconds == 0) {
    const std::int64_t ended = wall ? first_of("CompletionDate", "JobCurrentStartDate")
                                    : first_of("CompletionDate", "EnteredCurrentStatus");
    job.seconds = ended == 0 && wall ? 0 : ended - started;
  }
  if (job.seconds < 0 || job.seconds > kLatestTime) return reject("its dates give no run time");
  job.seconds = std::max<std::int64_t>(job.seconds, 1);
  if (const Result<> read = read_request(raw, job); !read) return reject(read.error().message);
  history_.jobs.push_back(std::move(job));
}

Result<bool> HistoryReader::settle_requests(RawAd raw, classad::Ad& ad) {
  // A startd's history may have no requests. Elsewhere, a job can have been given a GPU without asking.
  const bool has_requests = ad.contains("RequestCpus") || ad.contains("RequestMemory");
  bool is_by_provision = false;
  for (const auto& [request, given] : provisions_) {
    const bool is_essential = request == "RequestCpus" || request == "RequestMemory";
    const bool is_stated = ad.contains(request);
    if (!is_stated && !is_essential && has_requests) continue;
    classad::Value value = ad.evaluate(request, &slot_ad_);
    // An expression may refer to what only the job's own machine had.
    if (const std::optional<std::int64_t> provisioned =
            value.is_number() ? std::nullopt : whole_number(raw, given)) {
      value = classad::Value(*provisioned);
      is_by_provision = true;
    }
    if (value.is_undefined() && !(is_stated && is_essential)) continue;
    // Rounding would make an amount of anything.
    if (!(value.real().value_or(-1) >= 0))
      return fail("{} is {:.60}, which is no valid amount", request, value.to_string());
    ad.set(request, value);
  }
  return is_by_provision;
}

Result<> HistoryReader::read_request(RawAd raw, Job& job) {
  classad::Ad ad;
  ad.set("RequestDisk", 0);  // the only disk at hand is this host's
  for (const std::string& name : request_names_) load(raw, name, ad);
  const bool is_by_provision = TRY(settle_requests(raw, ad));
  const bool asks_for_cpus = ad.contains("RequestCpus");
  const bool asks_for_memory = ad.contains("RequestMemory");
  if (!asks_for_memory) ad.set("RequestMemory", 0);

  job.amounts = TRY(slots::request_of_job(ad, slot_ad_, slot_, layout_, settings_)).request.amounts;
  job.amounts.disk_kib = job.amounts.swap_kib = 0;
  if (!asks_for_memory) job.amounts.memory_mib = 0;
  // As in the daemon, a request that fits only before it is rounded is not rounded.
  if (job.amounts.memory_mib > slot_.resources.memory_mib)
    job.amounts.memory_mib = std::clamp(ad.integer("RequestMemory").value_or(0), slot_.resources.memory_mib,
                                        job.amounts.memory_mib);
  // The machine need not know GPUs at all.
  if (const double gpus = ad.real("RequestGPUs").value_or(0); gpus > 0)
    job.amounts.custom.try_emplace(std::string(slots::kGpus), gpus);
  for (auto& [name, amount] : job.amounts.custom) {
    const slots::CustomResource* resource = layout_.inventory.find(name);
    if (resource != nullptr && resource->is_named()) amount = std::ceil(amount);
  }
  job.movable = classad::evaluate(settings_.cpus.rebalance, &ad).boolean().value_or(true);
  history_.by_provision += is_by_provision ? 1 : 0;
  history_.without_cpus += asks_for_cpus ? 0 : 1;
  history_.without_memory += asks_for_memory ? 0 : 1;
  return {};
}

void HistoryReader::load(RawAd raw, std::string_view name, classad::Ad& ad) {
  const classad::RawAttribute* found = ad.contains(name) ? nullptr : find_raw(raw, name);
  if (found == nullptr || ad.size() >= kMostRequestAttributes) return;
  if (const std::optional<std::int64_t> number = parse_integer(found->value)) return ad.set(name, *number);
  const Parsed& parsed = parse(found->value);
  ad.set(name, parsed.expr);
  for (const classad::Reference& reference : parsed.references) {
    if (reference.prefix != classad::Reference::Prefix::target) load(raw, reference.name, ad);
  }
}

const HistoryReader::Parsed& HistoryReader::parse(std::string_view value) {
  const auto [entry, is_new] = parsed_.try_emplace(std::string(value));
  if (!is_new) return entry->second;
  // Tools such as jq drop the backslashes that mark an expression.
  const std::string marked = value.starts_with("\"/Expr(") ? "\"\\" + entry->first.substr(1) : entry->first;
  entry->second.expr = classad::parse_json_value(marked).value_or(error_expr());
  entry->second.references = entry->second.expr.references();
  return entry->second;
}

std::optional<std::int64_t> HistoryReader::whole_number(RawAd raw, std::string_view name) {
  const classad::RawAttribute* found = find_raw(raw, name);
  if (found == nullptr) return std::nullopt;
  std::optional<double> number = parse_real(found->value);
  if (!number) {
    classad::Ad ad;
    load(raw, name, ad);
    number = ad.real(name);
  }
  if (!number || !(std::abs(*number) <= static_cast<double>(slots::kMaxAmount))) return std::nullopt;
  return std::llround(*number);
}

}  // namespace startd::replay
