// What `agent run` says about a job that has ended.
#pragma once

#include <string>

#include "agent/local/slot_grant.h"
#include "slots/classad/ad.h"

namespace startd::local {

// Why the guard ended the job, or advice on its threads. Empty if all was well.
std::string guard_verdict(const guard::JobStatus& status, const guard::Guard& guard);

// As a shell gives it. Not for a job that failed to start for a reason of ours.
int shell_status(const guard::JobStatus& status);

// The job's final ad, with HTCondor's names.
classad::Ad final_job_ad(const RunRequest& request, const SlotGrant& grant, const LocalOutcome& outcome);

}  // namespace startd::local
