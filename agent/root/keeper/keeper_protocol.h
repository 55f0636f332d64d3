// What keeper and daemon say to each other, in the field "keeper". Both are always of one release.
#pragma once

#include <string_view>

namespace startd::root::keeper_protocol {

inline constexpr std::string_view kKind = "keeper";

// The daemon serves. From now on, a crash is worth a restart.
inline constexpr std::string_view kReady = "ready";
// The daemon's loop turns.
inline constexpr std::string_view kAlive = "alive";
// Asks for the token and key files. The answer has them attached.
inline constexpr std::string_view kSecrets = "secrets";
// Asks for the configuration to be read again. The answer has "config", or "error".
inline constexpr std::string_view kReload = "reload";
// The daemon has taken up the last configuration that it was sent.
inline constexpr std::string_view kAccepted = "accepted";

// The daemon's exit status when `agent serve` is to start afresh.
inline constexpr int kExitRestart = 75;

}  // namespace startd::root::keeper_protocol
