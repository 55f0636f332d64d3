// Tokens and signing keys, which only root can open. The keeper opens them and the daemon reads them, so
// they are never in the memory that supervisors are forked from.
#pragma once

#include "probes/base/channel.h"
#include "slots/settings/settings.h"

namespace startd::root {

// A field "secret" is one of these and the file's name.
inline constexpr std::string_view kTokenMark = "token:";
inline constexpr std::string_view kKeyMark = "key:";
inline constexpr std::string_view kPasswordMark = "password:";
inline constexpr std::string_view kTlsMark = "tls:";  // followed by the knob; also for maps and the keytab
inline constexpr std::string_view kTokenFileMark = "requested:";

// Adds their names and descriptors to the message. A file that cannot be opened is named in the log.
void attach_secrets(const config::SecuritySettings& settings, ChannelMessage& message);
// After that: if the node has no credential that an administrator gave it, a file for the daemon to keep a
// requested token in. So root never handles what the network sent.
void attach_token_file(const config::SecuritySettings& settings, ChannelMessage& message);

}  // namespace startd::root
