// Reads knobs from a Config into typed fields. A bad value leaves its field alone and becomes a problem.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "slots/config/config.h"
#include "slots/config/expander.h"
#include "slots/settings/knob.h"

namespace startd::config {

struct Problem {
  Finding finding;
  bool fatal = true;  // there are no settings without mending it
};

// A knob's expanded text, under the name that set it.
struct Setting {
  std::string name;
  std::string text;
  Origin origin;
};

// Stores text, which is not empty, in a field. A failure goes on from "NAME is 'text', ".
Result<> store_value(const KnobType& type, const Setting& setting, KnobField field);

// STARTER.<name> if that is defined, otherwise the name.
std::string starter_name(const Config& config, std::string_view name);

class KnobReader {
 public:
  explicit KnobReader(const Config& config) : config_(config), expander_(config) {}

  const Config& config() const { return config_; }
  // Nothing if the name is undefined. The text may be empty.
  std::optional<Setting> find(std::string_view name);
  // The first of the names whose text is not empty.
  std::optional<Setting> first_of(const std::vector<std::string>& names);
  std::string text(std::string_view name);
  StringList list(std::string_view name) { return split(text(name)); }
  bool flag(std::string_view name, bool fallback);

  // False after a bad value.
  bool store(const KnobType& type, const Setting& setting, KnobField field);
  void read_knob(const Knob& knob, const std::string& name, KnobField field);
  // Every knob of a scope that has a field. `instance` goes into the patterns of their names.
  void read_scope(KnobSection::Scope scope, const KnobOwners& owners, std::string_view instance = {});

  void add_error(const Origin& origin, std::string message);
  void add_warning(const Origin& origin, std::string message, Finding::Kind kind = Finding::Kind::other);
  // Makes the errors from the `first` one on bearable, and says at what price. False if there is none.
  bool tolerate_since(std::size_t first, std::string_view consequence);
  // An error if no job can start, but never one that keeps the daemon from serving.
  void add_refusal(const Origin& origin, const std::string& why, bool of_all_jobs);
  void add_problems_of(const KnobReader& other);
  const std::vector<Problem>& problems() const { return problems_; }

 private:
  const Config& config_;
  Expander expander_;
  std::vector<Problem> problems_;
};

}  // namespace startd::config
