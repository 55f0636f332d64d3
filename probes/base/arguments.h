// HTCondor's two syntaxes for argument lists and environments. No shell is involved in either.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"

namespace startd {

using Environment = std::map<std::string, std::string, std::less<>>;

// Old syntax, as in the attribute Args: white space parts the words, and nothing quotes.
std::vector<std::string> split_old_arguments(std::string_view text);
// New syntax, as in the attribute Arguments: `a 'b c' 'it''s'`.
Result<std::vector<std::string>> split_new_arguments(std::string_view text);
// As in a knob such as STARTD_CRON_x_ARGS: new syntax if it stands in double quotes, else old.
Result<std::vector<std::string>> split_arguments(std::string_view text);

// Old syntax, as in the attribute Env: `A=1;B=2`. A leading punctuation mark replaces the delimiter.
Result<Environment> split_old_environment(std::string_view text, char delimiter = ';');
// New syntax, as in the attribute Environment: `A=1 B='x y'`.
Result<Environment> split_new_environment(std::string_view text);
// As in a knob such as STARTER_JOB_ENVIRONMENT: new syntax if it stands in double quotes, else old.
Result<Environment> split_environment(std::string_view text);

// "NAME=value" for each, as execve() takes them.
std::vector<std::string> to_assignments(const Environment& environment);
// The null-terminated array that exec takes. It points into `strings`.
std::vector<char*> exec_array(const std::vector<std::string>& strings);

// This process's.
Environment current_environment();

}  // namespace startd
