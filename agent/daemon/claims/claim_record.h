// What a claim stores, so that a restarted daemon can take it over. The slot's part is SlotTable's.
#pragma once

#include <optional>
#include <string>

#include "agent/job/job_ad.h"
#include "agent/job/life.h"
#include "agent/job/running/course.h"
#include "probes/base/fields.h"
#include "slots/policy/moment.h"

namespace startd::daemon {

struct ActivationRecord {
  std::string supervisor;
  job::JobSite site = {.transfers_files = false};
  std::string manifest;
  job::Fate fate;
  job::Course course;
  std::string hook_keyword;
  classad::Ad runtimes;
};

struct ClaimRecord {
  static Result<ClaimRecord> from_fields(const Fields& fields);
  // Adds to the slot's part.
  Fields to_fields(Fields slot) const;

  std::string claim;  // its id, which is a secret
  std::string schedd;
  policy::Seconds alive_interval = 0;
  double rank = 0;
  classad::Ad claimant;
  classad::Ad job;  // without an activation, only the terms of the lease
  std::optional<ActivationRecord> activation;
};

}  // namespace startd::daemon
