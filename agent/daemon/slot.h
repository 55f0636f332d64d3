// A slot as the daemon keeps it, and whoever holds it: a schedd's claim or a local job.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "agent/daemon/cpu_story.h"
#include "agent/guard/job_spec.h"
#include "agent/guard/job_status.h"
#include "slots/ads/latches.h"
#include "slots/policy/slot_state.h"

namespace startd::daemon {

class Tenant {
 public:
  virtual ~Tenant() = default;

  virtual bool is_local() const = 0;
  // Empty if the job has none.
  virtual std::string supervisor_id() const = 0;
  // The ad of the running job, else of the last one or of the request.
  virtual const classad::Ad& job_ad() const = 0;
  // With what the job has said of itself, which only the site's expressions may go by.
  virtual const classad::Ad& job_ad_for_policy() const { return job_ad(); }
  virtual void publish(classad::Ad& slot_ad) const = 0;
  // What `agent status` shows besides, and the pool is not told.
  virtual void describe(classad::Ad& /*slot_ad*/) const {}
  // Makes the job do what the slot's state says, and stores that state.
  virtual void follow_state() = 0;
  // The slot's CPUs, or the idle ones, may have changed. Does nothing if they have not.
  virtual void assign_cpus(const guard::CpuAssignment& cpus) = 0;
  // False until the job has left the CPUs that were taken from it.
  virtual bool has_settled() const = 0;
  // Asks for fresh figures of the job's usage.
  virtual void sample() = 0;
  // Null until the job has started.
  virtual const guard::JobStatus* job_status() const = 0;
  // What the job adds to the machine's load.
  virtual double load() const = 0;
  // The slot is given up; the tenant is destroyed next.
  virtual void leave() = 0;
};

struct Slot {
  std::string name;  // "slot1_3"
  policy::SlotState state;
  std::unique_ptr<Tenant> tenant;
  std::optional<classad::Ad> challenger;  // the Preempting* attributes of a claim that waits for this slot

  CpuStory cpu_story;
  std::string ordered_by;        // who last told it to empty
  bool outlived_layout = false;  // it may hold what other slots now have as theirs
  double outside_load = 0;
  std::optional<policy::Seconds> cpu_busy_since;
  slots::Latches latches;
  std::shared_ptr<const classad::Ad> ad;  // null when out of date
  bool ad_lacks_figures = false;          // it is out of date, but only in what is not advertised at once
};

}  // namespace startd::daemon
