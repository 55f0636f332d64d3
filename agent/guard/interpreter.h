// Why a script that is there cannot be found.
#pragma once

#include <string>
#include <string_view>

namespace startd::guard {

inline constexpr std::string_view kInterpreterAdvice = ". Its #! line names ";

// For the message of an exec that failed with ENOENT; empty unless `program` has a #! line. Call it as the
// job's user.
std::string interpreter_advice(const std::string& program);

}  // namespace startd::guard
