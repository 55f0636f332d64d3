#include "probes/base/paths.h"

#include <fmt/format.h>

#include <algorithm>

namespace startd {

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string join_path(std::string_view folder, std::string_view path) {
  if (folder.empty() || path.starts_with('/')) return std::string(path);
  return fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", path);
}

std::vector<std::string> path_components(std::string_view path) {
  std::vector<std::string> components;
  for (std::size_t start = 0; start < path.size();) {
    const std::string_view component = path.substr(start, path.find('/', start) - start);
    if (!component.empty() && component != ".") components.emplace_back(component);
    start += component.size() + 1;
  }
  return components;
}

bool is_at_or_below(std::string_view path, std::string_view folder) {
  return folder == "/" ||
         (path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/'));
}

std::string folder_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : std::string(path.substr(0, std::max<std::size_t>(slash, 1)));
}

}  // namespace startd
