#include "agent/guard/docker_image_name.h"

#include <algorithm>
#include <array>

#include "probes/base/text.h"

namespace startd::guard {

bool is_docker_image_name(std::string_view name) {
  constexpr std::size_t kLongestName = 1024;
  constexpr std::array<std::string_view, 10> kTransports = {"atomic",        "containers-storage",
                                                            "dir",           "docker-archive",
                                                            "docker-daemon", "oci",
                                                            "oci-archive",   "ostree",
                                                            "sif",           "tarball"};
  const auto is_plain = [](char c) { return is_letter(c) || is_digit(c); };
  const auto is_allowed = [&](char c) {
    return is_plain(c) || std::string_view("._-/:@").find(c) != std::string_view::npos;
  };
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return !name.empty() && name.size() <= kLongestName && is_plain(name[0]) &&
         std::ranges::all_of(name, is_allowed) && !has(":/") && !has("..") &&
         !(has(":") && std::ranges::count(kTransports, name.substr(0, name.find(':'))) > 0);
}

}  // namespace startd::guard
