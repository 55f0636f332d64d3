// Paths and URLs as text. Nothing here looks at a file system.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace startd::job {

inline constexpr std::string_view kNullFile = "/dev/null";

// What follows the last slash; empty if the path ends in one.
std::string_view base_name(std::string_view path);
// `path` itself if it is absolute or `folder` is empty.
std::string join_path(std::string_view folder, std::string_view path);
// Without the empty ones and ".".
std::vector<std::string> path_components(std::string_view path);

// "https" for "HTTPS://host/x". Empty if the text is no URL.
std::string url_scheme(std::string_view text);
// Without the password and the query, which may be secrets.
std::string url_without_secrets(std::string_view url);
// The same, and printable.
std::string url_for_display(std::string_view url);

}  // namespace startd::job
