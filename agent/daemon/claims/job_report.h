// What a job's supervisor measured, in the words of HTCondor's ads and holds.
#pragma once

#include "agent/daemon/slot.h"
#include "agent/guard/job_status.h"
#include "agent/job/ending.h"
#include "agent/job/hold.h"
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
// For `agent status`: the use at this moment.
classad::Ad present_use(const guard::JobStatus& status);
// What `agent history` keeps of a job. `status` is null if it never ran.
classad::Ad history_entry(const Slot& slot, const classad::Ad& slot_ad, const guard::JobStatus* status,
                          const classad::Ad& job, const job::Ending& ending);
// What the job adds to the machine's load average.
double load_of(const guard::JobStatus& status);

// ToE, which makes the user log say that a job ended of its own accord.
classad::Ad ticket_of_execution(const guard::JobStatus& status);
classad::Ad resumption_update();
// The slot's resources, and what the job's ulog_execute_attrs asks for.
classad::Ad attributes_for_execute_event(const classad::Ad& slot, const classad::Ad& job);

job::Hold hold_by_policy(std::string reason, int subcode);

}  // namespace startd::daemon
