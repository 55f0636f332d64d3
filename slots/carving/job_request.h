// From a job's ad to what it gets of a partitionable slot.
#pragma once

#include "probes/base/result.h"
#include "slots/carving/slot_manager.h"
#include "slots/classad/ad.h"
#include "slots/settings/settings.h"

namespace startd::slots {

struct JobRequest {
  Request request;  // not movable: that is the caller's to decide
  classad::Ad job;  // with the requests as MODIFY_REQUEST_EXPR_* left them
};

// Applies MODIFY_REQUEST_EXPR_* or the consumption policy, Request<Resource> and Require<Resource>. Where the
// slot's Requirements refuse the rounded requests, the job's own are used, unless MUST_MODIFY_REQUEST_EXPRS
// forbids that. Fails if the slot's Requirements refuse the job, or a request is missing or no valid amount.
Result<JobRequest> request_of_job(const classad::Ad& job, const classad::Ad& slot_ad, const SlotSpec& slot,
                                  const Layout& layout, const config::Settings& settings,
                                  const classad::EvalOptions& options = {});

}  // namespace startd::slots
