// The control socket's messages. The client names one "command"; the daemon answers once, or with "error".
//
// `run` goes on: the daemon sends events, and the client steps, until the job has ended. A client may be of
// another release than the daemon, so fields are only ever added.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "agent/local/slot_grant.h"
#include "probes/base/fields.h"
#include "slots/classad/ad.h"

namespace startd::daemon {

struct LinkReport {
  std::string role;
  std::string peer;
  bool connected = false;
  std::string message;
};

struct DaemonStatus {
  std::vector<classad::Ad> slots;
  std::vector<LinkReport> links;
  std::int64_t waiting_runs = 0;
  bool stopping = false;
};

}  // namespace startd::daemon

namespace startd::daemon::control {

// Events.
inline constexpr std::string_view kWaiting = "waiting";    // "reason"
inline constexpr std::string_view kGranted = "granted";    // a SlotGrant, and "offers_adoption"
inline constexpr std::string_view kAdopted = "adopted";    // "done", "hides_devices"
inline constexpr std::string_view kCpus = "cpus";          // a CpuAssignment
inline constexpr std::string_view kSignal = "signal";      // "number", "reason"
inline constexpr std::string_view kReleased = "released";  // for an adopted job, "status"
// Steps.
inline constexpr std::string_view kAdopt = "adopt";      // "pid", "movable"
inline constexpr std::string_view kStarted = "started";  // "status"
inline constexpr std::string_view kSampled = "sampled";  // "status"; not for an adopted job
inline constexpr std::string_view kMoved = "moved";      // answers kCpus
inline constexpr std::string_view kRelease = "release";  // "status"

// A message that names its event or step.
Fields message(std::string_view kind, Fields fields = {});
std::string kind_of(const Fields& message);

Fields encode(local::RunRequest request);
// All but the user, which the kernel tells.
Result<local::RunRequest> decode_run_request(const Fields& fields);
// All but the hold.
Fields encode(const local::SlotGrant& grant);
Result<local::SlotGrant> decode_grant(const Fields& fields);
Fields encode(const DaemonStatus& status);
Result<DaemonStatus> decode_daemon_status(const Fields& fields);

Fields with_status(Fields fields, const guard::JobStatus& status);
Result<guard::JobStatus> status_in(const Fields& fields);

}  // namespace startd::daemon::control
