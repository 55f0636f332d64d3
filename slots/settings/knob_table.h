// What the knobs_of_*.cpp files, which define the knobs by subject, are written in.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "slots/settings/knob.h"

namespace startd::config::knobs {

using Scope = KnobSection::Scope;
using Syntax = KnobType::Syntax;

inline constexpr std::int64_t kHuge = std::int64_t{1} << 46;

inline constexpr KnobType kBoolean = {Syntax::boolean};
inline constexpr KnobType kCount = {Syntax::integer};
inline constexpr KnobType kPositive = {Syntax::integer, 1};
inline constexpr KnobType kPort = {Syntax::integer, 0, 65535};
inline constexpr KnobType kFactor = {Syntax::number, 1};
inline constexpr KnobType kSeconds = {Syntax::seconds};
inline constexpr KnobType kInterval = {Syntax::seconds, 1};
inline constexpr KnobType kMoment = {Syntax::integer, 0, kHuge};
inline constexpr KnobType kPeriod = {Syntax::period};
inline constexpr KnobType kBytes = {Syntax::size, 0, kHuge};
inline constexpr KnobType kKibibytes = {Syntax::size, 0, kHuge, kKiB};
inline constexpr KnobType kMebibytes = {Syntax::size, 0, kHuge, kMiB};
inline constexpr KnobType kReserve = {Syntax::size, -kHuge, kHuge, kMiB};
inline constexpr KnobType kText = {Syntax::text};
inline constexpr KnobType kClearableText = {Syntax::clearable_text};
inline constexpr KnobType kList = {Syntax::list};
inline constexpr KnobType kExpression = {Syntax::expression};
inline constexpr KnobType kTextOrExpression = {Syntax::text_or_expression};
inline constexpr KnobType kArguments = {Syntax::arguments};
inline constexpr KnobType kEnvironment = {Syntax::environment};

constexpr KnobType one_of(std::string_view choices) { return {.syntax = Syntax::choice, .choices = choices}; }
constexpr KnobDefault unseen(const char* text) { return {text, false}; }

#define FIELD(path) [](const KnobOwners& owners) -> KnobField { return &owners.path; }  // NOLINT

inline constexpr std::string_view kPerSlot =
    "Each may be set for one type as `SLOT_TYPE_<N>_<knob>`. `SLOT<N>_<knob>` sets it for one slot, but only "
    "`STARTD_ATTRS` and the names that it lists, other than `START`.";

inline constexpr bool kPublic = true;

std::span<const KnobSection> of_slots();
std::span<const KnobSection> of_policy();
std::span<const KnobSection> of_jobs();
std::span<const KnobSection> of_pool();
std::span<const KnobSection> of_daemon();

}  // namespace startd::config::knobs
