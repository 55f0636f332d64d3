// Paths as text. Nothing here looks at a file system.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace startd {

// What follows the last slash; empty if the path ends in one.
std::string_view base_name(std::string_view path);
// What precedes it: "/" at the top, and "." if there is none.
std::string folder_of(std::string_view path);
// `path` itself if it is absolute or `folder` is empty.
std::string join_path(std::string_view folder, std::string_view path);
// Without the empty ones and ".".
std::vector<std::string> path_components(std::string_view path);
// Both are absolute, without "." or "..".
bool is_at_or_below(std::string_view path, std::string_view folder);

}  // namespace startd
