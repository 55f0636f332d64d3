#include "probes/base/user_name.h"

#include <pwd.h>

#include <vector>

namespace startd {

std::optional<std::string> user_name(uid_t uid) {
  std::vector<char> buffer(std::size_t{64} << 10);
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? std::optional<std::string>(found->pw_name) : std::nullopt;
}

}  // namespace startd
