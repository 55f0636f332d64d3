// What `agent run` says about a job that has ended.
#pragma once

#include <string>

#include "agent/local/slot_grant.h"
#include "slots/classad/ad.h"

namespace startd::node {

// Why the guard ended the job, or advice on its threads. Empty if all was well.
std::string guard_verdict(const launch::JobStatus& status, const launch::Guard& guard);

// As a shell gives it. Not for a job that failed to start for a reason of ours.
int shell_status(const launch::JobStatus& status);

// The job's final ad, with HTCondor's names.
classad::Ad final_job_ad(const RunRequest& request, const SlotGrant& grant,
                         const launch::LocalOutcome& outcome);

}  // namespace startd::node
