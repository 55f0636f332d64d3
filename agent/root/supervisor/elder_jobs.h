// The EXECUTE folders of jobs that started under an earlier configuration, perhaps of an earlier agent.
//
// Their sandboxes may lie in a folder that the policy no longer names, and they hide no folder that it has
// gained since.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace startd::root {

class ElderJobs {
 public:
  // Takes every job that has a record now for an elder.
  ElderJobs(int jobs_folder, const std::vector<std::string>& execute_folders);
  ElderJobs() = default;

  // Of those that still run. Empty if they and all new jobs have the same one.
  std::vector<std::string> folders();

 private:
  int jobs_folder_ = -1;
  std::map<std::string, std::vector<std::string>> ids_by_folder_;
};

}  // namespace startd::root
