#include "slots/policy/cron_output.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "probes/base/text.h"
#include "slots/classad/ad_fields.h"
#include "slots/classad/ad_text.h"

namespace startd::policy {
namespace {

constexpr std::size_t kMaxProblems = 10;

bool is_selector(std::string_view name) {
  return std::ranges::any_of(std::array{"SlotMergeConstraint", "SlotName", "Name", "SlotTypeId", "SlotId"},
                             [name](std::string_view selector) { return equals_nocase(name, selector); });
}

// The first selector that is present decides.
bool selects(const classad::Ad& selectors, const classad::Ad& slot) {
  if (const classad::Expr* constraint = selectors.find("SlotMergeConstraint")) {
    return classad::evaluate(*constraint, &selectors, &slot).is_true();
  }
  for (const char* name : {"SlotName", "Name"}) {
    if (const auto start = selectors.string(name))
      return starts_with_nocase(slot.string("Name").value_or(""), *start);
  }
  for (const char* name : {"SlotTypeId", "SlotId"}) {
    if (selectors.contains(name)) return selectors.integer(name) == slot.integer(name);
  }
  return true;
}

constexpr auto kCronFields = [](auto& entries, auto& field) {
  field.nested("ad", entries, [](auto& entry, auto& part) {
    part("script", entry.script);
    part("tag", entry.ad.tag);
    part("attributes", entry.ad.attributes);
    part("selectors", entry.ad.selectors);
    part("slot_id", entry.slot_ids);
  });
};

}  // namespace

bool is_meant_for(const classad::Ad& selectors, const std::vector<int>& slot_ids, const classad::Ad& slot) {
  return (slot_ids.empty() || std::ranges::count(slot_ids, slot.integer("SlotID")) > 0) &&
         selects(selectors, slot);
}

std::vector<slots::Metric> take_metrics(classad::Ad& ad, const std::vector<std::string>& metrics,
                                        std::vector<std::string>& problems) {
  std::vector<slots::Metric> taken;
  for (const std::string& text : metrics) {
    slots::Metric metric{.resource = text.substr(text.find(':') + 1),
                         .is_peak = starts_with_nocase(text, "PEAK")};
    const std::string name =
        fmt::format("Uptime{}{}", metric.resource, metric.is_peak ? "PeakUsage" : "Seconds");
    if (!ad.contains(name)) continue;
    metric.amount = ad.real(name).value_or(-1);
    ad.erase(name);
    if (metric.amount >= 0 && std::isfinite(metric.amount)) {
      taken.push_back(std::move(metric));
    } else {
      problems.push_back(name + " is not a number of 0 or more");
    }
  }
  return taken;
}

std::vector<CronAd> CronParser::feed(std::string_view bytes) {
  std::vector<CronAd> ads;
  while (!bytes.empty()) {
    const std::size_t end = bytes.find('\n');
    // A line past the limit is cut here, and refused when it ends.
    if (partial_line_.size() <= kMaxCronAdBytes) partial_line_ += bytes.substr(0, end);
    if (end == std::string_view::npos) break;
    read_line(std::exchange(partial_line_, {}), ads);
    bytes.remove_prefix(end + 1);
  }
  return ads;
}

std::vector<CronAd> CronParser::finish() {
  std::vector<CronAd> ads = feed("\n");
  if (!attributes_.empty()) end_ad("", ads);
  return ads;
}

void CronParser::read_line(std::string_view line, std::vector<CronAd>& ads) {
  ++line_number_;
  line = trim(without_byte_order_mark(line));
  if (line.empty() || line.starts_with('#')) return;
  if (line.starts_with('-')) return end_ad(line.substr(1), ads);

  ad_bytes_ += line.size();
  Result<classad::Attribute> attribute = fail("the ad is larger than {}", format_size(kMaxCronAdBytes));
  if (ad_bytes_ <= kMaxCronAdBytes) attribute = classad::parse_attribute(line);
  if (!attribute) {
    if (problems_.size() < kMaxProblems) {
      problems_.push_back(fmt::format("line {}: {}", line_number_, attribute.error().message));
    }
  } else if (is_selector(attribute->name)) {
    selectors_.set(attribute->name, attribute->expr);
  } else {
    attributes_.push_back({prefix_ + attribute->name, attribute->expr});
  }
}

void CronParser::end_ad(std::string_view words, std::vector<CronAd>& ads) {
  CronAd ad{.attributes = classad::Ad(std::exchange(attributes_, {})),
            .selectors = std::exchange(selectors_, {})};
  for (const std::string& word : split(words)) {
    if (starts_with_nocase(word, "update:")) {
      ad.update_now = !ends_with_nocase(word, ":false") && !word.ends_with(":0");
    } else if (ad.tag.empty()) {
      ad.tag = word;
    }
  }
  ad_bytes_ = 0;
  ads.push_back(std::move(ad));
}

Result<CronResults> CronResults::from_fields(const Fields& fields) {
  std::vector<Entry> entries = TRY(read_fields<std::vector<Entry>>(fields, kCronFields));
  CronResults results;
  for (Entry& entry : entries) results.store(entry.script, std::move(entry.ad), std::move(entry.slot_ids));
  return results;
}

Fields CronResults::to_fields() const {
  std::vector<Entry> entries;
  entries.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) entries.push_back(entry);
  return write_fields(entries, kCronFields);
}

std::vector<std::string> CronResults::store(const std::string& script, CronAd ad, std::vector<int> slot_ids) {
  Entry& entry = entries_[{script, ad.tag}];
  const bool same_slots = entry.ad.selectors == ad.selectors && entry.slot_ids == slot_ids;
  std::vector<std::string> changed;
  for (const auto& [name, expr] : ad.attributes) {
    const classad::Expr* old = entry.ad.attributes.find(name);
    if (same_slots && old != nullptr && name.ends_with("LastUpdate")) continue;  // no news
    if (!same_slots || old == nullptr || *old != expr) changed.push_back(name);
  }
  for (const auto& [name, expr] : entry.ad.attributes) {
    if (!ad.attributes.contains(name)) changed.push_back(name);
  }
  entry = {script, std::move(ad), std::move(slot_ids)};
  return changed;
}

void CronResults::forget(const std::string& script) {
  std::erase_if(entries_, [&script](const auto& entry) { return entry.first.first == script; });
}

void CronResults::merge_into(classad::Ad& slot) const {
  for (const auto& [key, entry] : entries_) {
    if (is_meant_for(entry.ad.selectors, entry.slot_ids, slot)) slot.update(entry.ad.attributes);
  }
}

bool depends_on(const classad::Ad& ad, std::string_view name, const std::vector<std::string>& changed) {
  std::set<std::string, LessNocase> seen{std::string(name)};
  std::vector<std::string> unvisited{std::string(name)};
  while (!unvisited.empty()) {
    const classad::Expr* expr = ad.find(unvisited.back());
    unvisited.pop_back();
    if (expr == nullptr) continue;
    for (const classad::Reference& reference : expr->references()) {
      if (seen.insert(reference.name).second) unvisited.push_back(reference.name);
    }
  }
  return std::ranges::any_of(changed, [&seen](const std::string& other) { return seen.contains(other); });
}

}  // namespace startd::policy
