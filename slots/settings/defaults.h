// What a name stands for when nothing defines it: a knob's default, or a macro that HTCondor predefines.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "slots/config/config.h"

namespace startd::config {

std::optional<Macro> default_macro(std::string_view name);
std::vector<std::string_view> default_macro_names();

}  // namespace startd::config
