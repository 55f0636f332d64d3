// What the daemon and a worker say to each other over a Channel: one task, any progress, one report.
//
// Both may be of different releases. A task holds secrets: never log or store one.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "agent/job/hold.h"
#include "agent/job/job_ad.h"
#include "agent/job/transfer/plugins.h"
#include "agent/pool/wire/claim_id.h"
#include "agent/pool/wire/socket.h"
#include "probes/base/arguments.h"
#include "probes/base/fd.h"
#include "probes/base/fields.h"
#include "probes/base/result.h"
#include "slots/classad/ad.h"

namespace startd::job {

// How to reach the shadow's file transfer. A reconnect changes `address` and `key`.
struct TransferPeer {
  std::string address;          // TransferSocket
  std::string key;              // TransferKey
  wire::SharedSession session;  // from get_sec_session_info
};

struct TransferOptions {
  Plugins plugins;
  bool allow_urls = true;                                           // ENABLE_URL_TRANSFERS
  Environment plugin_environment;                                   // such as PATH and https_proxy
  bool plugins_take_data = true;                                    // ASSUME_COMPATIBLE_MULTIFILE_PLUGINS
  std::chrono::seconds plugin_time_limit = std::chrono::hours(20);  // MAX_FILE_TRANSFER_PLUGIN_LIFETIME
  std::chrono::seconds timeout = std::chrono::minutes(5);           // of a silent shadow
  std::string private_network;                                      // PRIVATE_NETWORK_NAME
  wire::Source source;
  bool has_wrapper = false;  // USER_JOB_WRAPPER is set, and may leave word of a failure
};

struct JobEnd {
  enum class Cause {
    exited,        // by itself, also by a signal that we did not send
    evicted,       // asked to stop gracefully; for a job that was killed at once, transfer nothing
    checkpointed,  // it will be started again
  };

  bool dumped_core() const;

  Cause cause = Cause::exited;
  int wait_status = 0;
  pid_t pid = 0;  // as the job saw it, to find core.<pid>; 0 if unknown
  int checkpoint_number = 0;
};

// Make one with the functions below.
struct WorkerTask {
  enum class Kind { input, refresh_ads, output, stage, map };

  static Result<WorkerTask> from_fields(const Fields& fields);
  Fields to_fields() const;
  bool may_run_own_plugin() const { return job.contains("TransferPlugins"); }

  Kind kind = Kind::input;
  JobSite site;
  std::string job_ad_text;      // for .job.ad
  std::string machine_ad_text;  // for .machine.ad
  std::string chirp_config;     // for .chirp.config; empty for none
  classad::Ad job;              // only the attributes that govern transfers
  TransferPeer peer;
  TransferOptions options;
  JobEnd end;
  std::string manifest;
  std::int64_t requested_disk_bytes = 0;
  std::string cache_owner;  // not sent; unless it is empty, a socket to that owner's cache goes with the task
  std::shared_ptr<const Fd> pack;  // of common input, whose index is `manifest`; it goes with the task
};

// Before the job starts, also for one that runs in place: writes .job.ad and .machine.ad, and fetches any
// input. Secrets are taken out of both ads here.
WorkerTask input_task(const classad::Ad& job, const classad::Ad& slot, const JobSite& site,
                      const TransferPeer& peer, const TransferOptions& options);
// While the job runs: replaces .job.ad and .machine.ad, each in one step.
WorkerTask refresh_ads_task(const classad::Ad& job, const classad::Ad& slot, const JobSite& site);
// After the job's last process has ended. `manifest` is that of the input task's report. Safe to repeat.
WorkerTask output_task(const classad::Ad& job, const JobSite& site, const JobEnd& end, std::string manifest,
                       const TransferPeer& peer, const TransferOptions& options);
// False if an output task needs no plugins.
bool may_send_to_urls(const classad::Ad& job);
// False if an output task would have nothing to do, whatever the sandbox holds.
bool needs_output_task(const classad::Ad& job, const JobSite& site, const JobEnd& end,
                       const TransferOptions& options);

// Sent when the shadow queues the transfer, and then at most once a second. A quick task sends none.
struct WorkerProgress {
  bool queued = false;
  std::int64_t files = 0;
  std::int64_t bytes = 0;
};

// Of HTTP inputs.
struct CacheUse {
  std::int64_t hits = 0;
  std::int64_t misses = 0;
  std::int64_t hit_bytes = 0;
};

struct WorkerReport {
  enum class Outcome {
    done,
    // Send call 284 with `failure`, and no job_exit. Its code is 0 if the job is to go back to idle.
    hold,
    // The connection broke, or the shadow said so. After input, give the job back. After output, keep the
    // sandbox and repeat the task once the shadow has reconnected.
    try_again,
    // The job cannot be the cause, as when others have filled the disk: give it back, and test the node.
    // `failure` has the code 0, and the errno as its subcode.
    node_fault,
  };

  Outcome outcome = Outcome::done;
  Hold failure;                    // unless done
  bool connected = false;          // to the shadow: it needs a moment to notice the transfer's end
  std::string manifest;            // of the inputs: opaque, versioned, any bytes; keep it for the output task
  classad::Ad update;              // for the shadow, whatever the outcome: SpooledOutputFiles and more
  std::vector<std::string> notes;  // for the log, such as a link that was left out
  std::int64_t files = 0;
  std::int64_t bytes = 0;
  CacheUse cache;
  std::shared_ptr<const Fd> pack;  // of staged common input, whose index is `manifest`
  bool is_missing = false;         // the daemon made this one up, for a worker that ended without any
};

// Fetches one catalog of common input from `peer`, and leaves nothing of it in the sandbox.
WorkerTask stage_task(const classad::Ad& job, const classad::Ad& slot, JobSite site, const TransferPeer& peer,
                      const TransferOptions& options);
// Before the job's own input: copies a catalog into its sandbox. `staged` is the report of a stage task.
WorkerTask map_task(const classad::Ad& job, const classad::Ad& slot, const JobSite& site,
                    const WorkerReport& staged);

struct TransferFailure {
  WorkerReport::Outcome outcome = WorkerReport::Outcome::hold;
  Hold hold;
};

using WorkerMessage = std::variant<WorkerProgress, WorkerReport>;

Fields to_fields(const WorkerMessage& message);
// A worker runs as the job's user, so this checks what it reads.
Result<WorkerMessage> parse_worker_message(const Fields& fields);

}  // namespace startd::job
