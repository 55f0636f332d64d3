// The messages between daemon, keeper and supervisors.
#pragma once

#include "agent/guard/job_messages.h"
#include "agent/root/supervisor/supervisor_link.h"

namespace startd::root {

inline constexpr std::size_t kMaxJobIdLength = 48;

bool is_valid_job_id(std::string_view id);
std::string socket_name(const std::string& id);

Fields encode(const LaunchRequest& request);
Result<LaunchRequest> decode_request(const Fields& fields);

}  // namespace startd::root
