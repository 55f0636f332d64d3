// The file ID.job in the jobs folder: what a job leaves behind, and how it ended.
//
// Its supervisor keeps it locked, so a record that can be locked belongs to a dead one, whatever has become
// of its process id. It holds encoded Fields with a version, and is only ever appended to.
#pragma once

#include <string>
#include <vector>

#include "agent/guard/cgroup_base.h"
#include "agent/root/supervisor/launcher.h"

namespace startd::root {

// Locked, for appending. Fails if the id is in use.
Result<Fd> create_job_record(int jobs_folder, const std::string& id, Fields content);
// Also removes the job's socket.
void remove_job_record(int jobs_folder, const std::string& id);
bool has_job_record(int jobs_folder, const std::string& id);
std::vector<std::string> recorded_jobs(int jobs_folder);
// Empty if the job has no record, or no sandbox.
std::string recorded_execute_folder(int jobs_folder, const std::string& id);
// Empty if the job has no record, or no credential.
std::string recorded_credential_account(int jobs_folder, const std::string& id);

// Cleans up after every dead supervisor, and removes our sandboxes that have no record. May take long.
void sweep_dead_jobs(int jobs_folder, const LaunchPolicy& policy, const guard::CgroupBase& base);

}  // namespace startd::root
