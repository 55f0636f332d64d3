#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace startd {

// Safe in any thread. May wait for a directory service, so the daemon's loop does not call it.
std::optional<std::string> user_name(uid_t uid);

}  // namespace startd
