// What defines a knob: its name, type, default, help and place in Settings. The tables are knobs_of_*.cpp.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "slots/settings/settings.h"

namespace startd::config {

struct KnobType {
  enum class Syntax {
    boolean,
    integer,
    number,
    seconds,
    period,  // seconds, or with s, m or h
    size,
    text,
    clearable_text,  // an empty value does not bring back the default
    list,
    choice,
    expression,
    text_or_expression,
    arguments,
    environment,
  };

  Syntax syntax = Syntax::text;
  std::int64_t min = 0;
  std::int64_t max = std::numeric_limits<std::int32_t>::max();
  std::int64_t unit = 1;          // of a size, in bytes
  std::string_view choices = {};  // in the order of the field's enum; "a/b" are two names for one
};

struct KnobDefault {
  constexpr KnobDefault(const char* value, bool is_visible = true) : text(value), visible(is_visible) {}

  std::string_view text;
  // To $(NAME) and `if defined NAME`. As in HTCondor: `ALLOW_WRITE = $(ALLOW_WRITE) x` must not come to "*
  // x".
  bool visible;
};

// The values being filled. A knob uses the one that its section's scope names.
struct KnobOwners {
  Settings* all = nullptr;
  SlotSettings* slot = nullptr;
  SlotType* type = nullptr;
  MachineResource* resource = nullptr;
  CronJob* cron = nullptr;
};

using KnobField =
    std::variant<bool*, std::int64_t*, std::optional<std::int64_t>*, double*, std::string*, Folder*,
                 StringList*, std::vector<int>*, classad::Expr*, OptionalExpr*, SlotDomain*,
                 OversubscriptionPolicy*, CronJob::Mode*, CronAutopublish*, MemoryLimitPolicy*, Switch*>;

struct Knob {
  std::string_view name;  // may be a pattern, as in names.h
  KnobType type;
  KnobDefault initial;
  // Null where the knob takes more than storing; the code that reads it then goes by its name.
  KnobField (*field)(const KnobOwners&);
  std::string_view help;
  std::string_view preferred = {};  // another name, which wins if it is set
};

struct KnobSection {
  enum class Scope { machine, starter, slot, slot_type, resource, cron_job };

  std::string_view title;
  Scope scope;
  std::string_view introduction;
  std::span<const Knob> knobs;
  bool is_public = false;  // any peer may be told them
};

std::span<const KnobSection> knob_sections();

// The knobs of job features, which live in the features' files. Call it before any configuration is read;
// later calls do nothing.
void add_knobs(std::vector<Knob> knobs);

// For Knob::field of an added knob: `added_field<Group, &Group::member>`.
template <typename Group, auto member>
KnobField added_field(const KnobOwners& owners) {
  return &(owners.all->added.to_fill<Group>().*member);
}

// By exact name; null if there is none.
const Knob* find_knob(std::string_view name);

}  // namespace startd::config
