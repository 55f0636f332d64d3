// All that the policy of one slot depends on, at one moment.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "slots/classad/ad.h"
#include "slots/policy/moment.h"
#include "slots/settings/settings.h"

namespace startd::policy {

struct Drain {
  // The longest retirement left among the jobs that were running when the drain began.
  Seconds retirement_left = 0;
  bool complete = false;  // none of those is left
  bool evicts = true;     // false if it is peaceful, or goes by a deadline and not by retirement
};

struct Situation {
  Moment now;
  classad::Ad slot;                  // after add_policy()
  const classad::Ad* job = nullptr;  // the running job, else the last one or the claim's request
  bool exempt = false;               // a local job, which only an administrator can disturb
  bool challenged = false;           // another claim waits for this slot
  // Something that the policy may read is still to come, as after a restart. Claims stay as they are.
  bool uninformed = false;
  std::optional<Drain> drain;
  classad::EvalOptions options;  // its `now` is replaced by ours

  // An attribute of the slot with the job as TARGET, and the reverse.
  classad::Value of_slot(std::string_view name) const;
  classad::Value of_job(std::string_view name) const;
  bool holds(std::string_view name) const { return of_slot(name).is_true(); }
  // For an expression that would disturb the job.
  bool demands(std::string_view name) const { return !exempt && !uninformed && holds(name); }
};

// Adds the expressions that a slot does not publish, under their knobs' names.
void add_policy(classad::Ad& slot, const config::PolicySettings& policy);

// True if no expression can ever disturb a running job or give the slot to its owner.
bool is_passive(const config::PolicySettings& policy);

}  // namespace startd::policy
