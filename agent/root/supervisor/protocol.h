// The messages between daemon, keeper and supervisors.
#pragma once

#include "agent/guard/job_messages.h"
#include "agent/root/supervisor/supervisor_link.h"

namespace startd::root {

inline constexpr std::size_t kMaxJobIdLength = 48;

// What a supervisor of 0.1.0 obeys. It acknowledges any other command, and does nothing.
inline const std::vector<std::string> kFirstCommands = {"start_worker", "start_job", "signal",   "suspend",
                                                        "resume",       "kill",      "set_cpus", "keep",
                                                        "sample",       "finish"};
// What later ones obey as well. They name these in the field "obeys" of each status.
inline const std::vector<std::string> kLaterCommands = {"start_helper", "lend_stream", "keep_more",
                                                        "survey_disk",  "pause",       "discard",
                                                        "lend_socket",  "serve_cache", "grant_disk"};

bool is_valid_job_id(std::string_view id);
std::string socket_name(const std::string& id);

Fields encode(const LaunchRequest& request);
Result<LaunchRequest> decode_request(const Fields& fields);

}  // namespace startd::root
