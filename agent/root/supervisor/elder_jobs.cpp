#include "agent/root/supervisor/elder_jobs.h"

#include "agent/root/supervisor/job_record.h"

namespace startd::root {

ElderJobs::ElderJobs(int jobs_folder, const std::vector<std::string>& execute_folders)
    : jobs_folder_(jobs_folder) {
  for (const std::string& id : recorded_jobs(jobs_folder)) {
    const std::string folder = recorded_execute_folder(jobs_folder, id);
    if (!folder.empty()) ids_by_folder_[folder].push_back(id);
  }
  if (ids_by_folder_.size() == 1 && execute_folders == std::vector{ids_by_folder_.begin()->first})
    ids_by_folder_.clear();
}

std::vector<std::string> ElderJobs::folders() {
  std::vector<std::string> found;
  for (auto& [folder, ids] : ids_by_folder_) {
    while (!ids.empty() && recorded_execute_folder(jobs_folder_, ids.back()).empty()) ids.pop_back();
    if (!ids.empty()) found.push_back(folder);
  }
  return found;
}

}  // namespace startd::root
