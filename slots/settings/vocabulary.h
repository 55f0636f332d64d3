// The names that mean something in one configuration: our knobs, with its cron jobs, resources and
// attributes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "slots/config/config.h"
#include "slots/settings/knob.h"

namespace startd::config {

class Vocabulary {
 public:
  explicit Vocabulary(const Config& config);

  // These take a name without its subsystem.
  bool knows(std::string_view name) const;
  bool varies_by_slot_type(std::string_view name) const { return per_slot_.contains(name); }
  std::optional<std::string> suggest(std::string_view name) const;

  // What STARTD_ATTRS and its relatives list, each with the line that does.
  const std::map<std::string, Origin, LessNocase>& attributes() const { return attributes_; }

 private:
  void add_knob(const Knob& knob, KnobSection::Scope scope, const Config& config);
  void add_attributes(const Config& config);

  NameSet names_;
  NameSet per_slot_;  // also known after SLOT<N>_ or SLOT_TYPE_<N>_
  std::vector<std::string_view> patterns_;
  std::map<std::string, Origin, LessNocase> attributes_;
  StringList resources_ = {"GPUs"};
};

}  // namespace startd::config
