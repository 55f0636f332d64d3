// What a job's supervisor measured, in the words of HTCondor's ads and holds.
#pragma once

#include <optional>

#include "agent/guard/job_status.h"
#include "agent/job/job_command.h"
#include "slots/carving/slot_manager.h"

namespace startd::daemon {

// "12.0"
std::string job_id_of(const classad::Ad& job);
// AssignedCpuList, AssignedNumaNodes, Assigned<Resource> and <Resource>Provisioned.
classad::Ad assigned_attributes(const slots::SlotManager& manager, const slots::Allocation& slot);
// For the slot's ad.
classad::Ad usage_attributes(const guard::JobStatus& status);
// For the shadow and the policy: the usage, the job's state and, once it has ended, how.
classad::Ad shadow_update(const guard::JobStatus& status);
// What `agent history` keeps of a job.
classad::Ad history_entry(const classad::Ad& slot, const guard::JobStatus& status, const classad::Ad& job);
// What the job adds to the machine's load average.
double load_of(const guard::JobStatus& status);

// The hold for a job that the guard ended.
std::optional<job::Hold> hold_for_overrun(const guard::JobStatus& status, const slots::Resources& slot);
// The hold for a job that never ran. Nothing if the node is to blame.
std::optional<job::Hold> hold_for_start_failure(const guard::JobStatus& status,
                                                const job::JobCommand* command);
// Set if the sandbox is gone. Whatever became of the job then is no doing of its own.
std::optional<std::string> fault_of_sandbox(const std::string& sandbox);
job::Hold hold_by_policy(std::string reason, int subcode);

}  // namespace startd::daemon
