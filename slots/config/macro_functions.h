// The functions of the configuration language: $INT, $ENV, $CHOICE, $Fpn and the rest.
#pragma once

#include <string>
#include <string_view>

#include "probes/base/result.h"

namespace startd::config {

class Expander;

// Letter case counts, as in HTCondor.
bool is_macro_function(std::string_view name);

// `arguments` is the expanded text between the parentheses. An argument that names a macro stands for its
// value.
Result<std::string> call_macro_function(std::string_view name, std::string_view arguments,
                                        Expander& expander);

}  // namespace startd::config
