// The names of a job's files and URLs, as text.
#pragma once

#include <string>
#include <string_view>

#include "probes/base/paths.h"

namespace startd::job {

inline constexpr std::string_view kNullFile = "/dev/null";

// "https" for "HTTPS://host/x". Empty if the text is no URL.
std::string url_scheme(std::string_view text);
// Without the password and the query, which may be secrets.
std::string url_without_secrets(std::string_view url);
// The same, and printable.
std::string url_for_display(std::string_view url);

}  // namespace startd::job
