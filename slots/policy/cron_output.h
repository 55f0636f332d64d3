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
#include "slots/classad/ad.h"

namespace startd::policy {

inline constexpr std::size_t kMaxCronAdBytes = std::size_t{1} << 20;

struct CronAd {
  std::string tag;
  classad::Ad attributes;  // with the prefix
  classad::Ad selectors;   // SlotMergeConstraint, SlotName, SlotTypeId or SlotId
  std::optional<bool> update_now;
};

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
