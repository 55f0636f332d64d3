// What STARTD_CRON scripts print, and how it gets into slot ads.
//
// A script prints `Name = expression` lines. A line that starts with `-` ends an ad; it may go on with a tag,
// which tells several ads of one script apart, and with `update:true`.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/fields.h"
#include "slots/ads/job_use.h"
#include "slots/classad/ad.h"

namespace startd::policy {

inline constexpr std::size_t kMaxCronAdBytes = std::size_t{1} << 20;

struct CronAd {
  std::string tag;
  classad::Ad attributes;  // with the prefix
  classad::Ad selectors;   // SlotMergeConstraint, SlotName, SlotTypeId or SlotId
  std::optional<bool> update_now;
};

// Whether the ad is meant for this slot. `slot_ids` limits it to those slots, unless it is empty.
bool is_meant_for(const classad::Ad& selectors, const std::vector<int>& slot_ids, const classad::Ad& slot);

// Takes Uptime<Resource>Seconds out of the ad for each "SUM:<Resource>" of `metrics`, and
// Uptime<Resource>PeakUsage for each "PEAK:<Resource>". What is no amount is told in `problems`.
std::vector<slots::Metric> take_metrics(classad::Ad& ad, const std::vector<std::string>& metrics,
                                        std::vector<std::string>& problems);

class CronParser {
 public:
  explicit CronParser(std::string prefix) : prefix_(std::move(prefix)) {}

  // The ads that this piece of output completes.
  std::vector<CronAd> feed(std::string_view bytes);
  // Those that the end of the output completes.
  std::vector<CronAd> finish();
  // The lines that could not be read since the last call, each with its number and the cause.
  std::vector<std::string> take_problems() { return std::exchange(problems_, {}); }

 private:
  void read_line(std::string_view line, std::vector<CronAd>& ads);
  void end_ad(std::string_view words, std::vector<CronAd>& ads);

  std::string prefix_;
  std::string partial_line_;
  std::size_t line_number_ = 0;
  std::size_t ad_bytes_ = 0;
  std::vector<classad::Attribute> attributes_;
  classad::Ad selectors_;
  std::vector<std::string> problems_;
};

// The latest ads of every script.
class CronResults {
 public:
  static Result<CronResults> from_fields(const Fields& fields);
  Fields to_fields() const;

  // Replaces the script's ad with that tag. `slot_ids` limits it to those slots, unless it is empty.
  // Returns the names of the attributes that changed.
  std::vector<std::string> store(const std::string& script, CronAd ad, std::vector<int> slot_ids);
  void forget(const std::string& script);
  void merge_into(classad::Ad& slot) const;

 private:
  struct Entry {
    std::string script;
    CronAd ad;
    std::vector<int> slot_ids;
  };

  std::map<std::pair<std::string, std::string>, Entry> entries_;
};

// Whether the ad's attribute `name` is one of `changed`, or refers to one, directly or through others.
bool depends_on(const classad::Ad& ad, std::string_view name, const std::vector<std::string>& changed);

}  // namespace startd::policy
