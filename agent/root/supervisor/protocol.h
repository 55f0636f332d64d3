// The messages between daemon, keeper and supervisors.
//
// A supervisor may be of an older release than the daemon. Fields and commands can be added freely, since
// unknown ones are ignored; kLaunchProtocol rises only when the meaning of one changes.
#pragma once

#include "agent/root/supervisor/supervisor_link.h"

namespace startd::launch {

inline constexpr std::int64_t kLaunchProtocol = 1;
inline constexpr std::size_t kMaxJobIdLength = 48;

bool is_valid_job_id(std::string_view id);
std::string socket_name(const std::string& id);

Fields encode(const LaunchRequest& request);
Result<LaunchRequest> decode_request(const Fields& fields);

Fields encode(const CpuAssignment& cpus);
Result<CpuAssignment> decode_cpus(const Fields& fields);

Fields encode(const Guard& guard);
Result<Guard> decode_guard(const Fields& fields);

Fields encode(const JobSpec& spec);
Result<JobSpec> decode_spec(const Fields& fields);

Fields encode(const JobStatus& status);
Result<JobStatus> decode_status(const Fields& fields);

}  // namespace startd::launch
