// Who is to blame when a job fails, and so what becomes of it. Decided here and nowhere else. Pure.
//
// The job's own failure holds it. The node's gives it back and has the node tested, and Suspects holds a job
// that alone keeps meeting such trouble on a node that passes its test. What the site or the network decides,
// such as a wrapper's refusal, gives the job back as often as it happens.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "agent/guard/job_spec.h"
#include "agent/guard/job_status.h"
#include "agent/job/hold.h"
#include "agent/job/transfer/worker_task.h"
#include "slots/sizing/resources.h"

namespace startd::job {

enum class Party {
  job,           // it is held
  node,          // it goes back to its queue, and the node tests itself
  unknown_user,  // it goes back, and the node turns its owner's jobs away for a while
  circumstance,  // such as a cut connection: it goes back
  site,          // whose rules would have kept it away, had they been able to tell: it goes back, a few times
};

struct Verdict {
  // What the shadow is told. Trouble of the node or the site holds the job only if the job is `suspect`.
  Hold sentence(bool suspect = false) const;

  Party party = Party::circumstance;
  Hold hold;          // its code counts only if the job is held
  int tolerance = 3;  // how often a job may meet this trouble of the node before it is suspect
  std::optional<guard::Runtime> broken_runtime = std::nullopt;
};

struct Circumstances {
  bool all_need_account = false;  // the site runs every job under the slot's account
  bool runs_in_place = false;
  bool has_wrapper = false;      // it starts in place of this program
  bool sandbox_is_gone = false;  // whatever became of the job then is no doing of its own
  std::string sandbox;
  bool sandbox_forbids_programs = false;  // it is mounted noexec, and the job's program lies in it
};

Verdict blame_for_plan(const Error& why);
// For what the daemon itself could not do, such as storing the claim's record.
Verdict blame_node(const Error& why);
// `spec` is null if the job was not yet to start, or if another daemon started it.
Verdict blame_for_start(const guard::JobStatus& status, const guard::JobSpec* spec, const Circumstances& at);
// Nothing if the job's end is its own result.
std::optional<Verdict> blame_for_exit(const guard::JobStatus& status, const slots::Resources& slot,
                                      const Circumstances& at);
Verdict blame_for_input(const WorkerReport& report, const Circumstances& at);
// Nothing if the transfer is to be tried again: finished work is kept for as long as the lease lasts.
std::optional<Verdict> blame_for_output(const WorkerReport& report, bool lease_is_over,
                                        const Circumstances& at);
Verdict blame_for_lost_supervisor();

// The jobs that were given back for trouble of the node, by GlobalJobId.
class Suspects {
 public:
  void note_trouble(const std::string& job);
  void note_success();
  // The node has failed its test, which explains all trouble so far.
  void acquit_all() { *this = {}; }
  int troubles_of(const std::string& job) const;
  // It has met trouble again and again, while other jobs ran well or, for longer, only its own cluster met
  // any.
  bool includes(const std::string& job, int tolerance) const;

 private:
  struct Record {
    int troubles = 0;
    std::int64_t successes_before = 0;
  };

  std::map<std::string, Record> records_;
  std::set<std::string> clusters_troubled_since_success_;
  std::int64_t successes_ = 0;
};

}  // namespace startd::job
