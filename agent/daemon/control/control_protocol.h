// The control socket's messages. The client names one "command"; the daemon answers once, or with "error".
//
// `run` goes on: the daemon sends events, and the client steps, until the job has ended. A client may be of
// another release than the daemon, so fields are only ever added.
#pragma once

#include <cstdint>
#include <optional>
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

struct CronReport {
  std::string script;
  std::vector<std::string> attributes;  // that it has printed
  std::string problem;                  // empty unless it is failing
  std::string last_words;
  // The same two for metrics, where each new text makes a new series: they take few values.
  std::string steady_problem;
  std::string steady_words;
};

struct EndCount {
  std::string outcome;
  std::string cause;
  std::int64_t count = 0;
};

// Any local user and any job may ask for it. Only an administrator gets a script's words, and the Message of
// a mishap or refusal.
struct DaemonStatus {
  std::vector<classad::Ad> slots;
  std::vector<LinkReport> links;
  std::int64_t waiting_runs = 0;
  bool stopping = false;
  std::string stopping_because;
  std::vector<CronReport> scripts;
  bool awaits_scripts = false;
  std::vector<EndCount> ends;
  double input_bytes = 0;
  double output_bytes = 0;
  std::vector<classad::Ad> mishaps;   // the latest jobs that did not succeed, the oldest first
  std::vector<classad::Ad> refusals;  // likewise, of claims and activations
};

// What an order did, and which jobs it waits for.
struct OrderReport {
  struct Job {
    std::string slot;
    std::string id;
    std::string owner;
    bool is_evicted = false;              // it has been told to stop
    std::optional<std::int64_t> gone_by;  // nothing if it may run to its end
  };

  std::string done;
  std::string note;  // a warning
  std::vector<Job> awaited;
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
Fields encode(const OrderReport& report);
Result<OrderReport> decode_order_report(const Fields& fields);

Fields with_status(Fields fields, const guard::JobStatus& status);
Result<guard::JobStatus> status_in(const Fields& fields);

}  // namespace startd::daemon::control
