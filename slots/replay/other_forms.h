// Input of `agent plan` that is neither lines of a plan nor JSON.
#pragma once

#include <optional>
#include <string_view>

namespace startd::replay {

inline constexpr std::string_view kHistoryForms = "the output of condor_history -json or -jsonl";

// What it is instead, such as "this is XML", by its first bytes. Nothing if it may be a plan with bad lines.
std::optional<std::string_view> other_form(std::string_view start);

}  // namespace startd::replay
