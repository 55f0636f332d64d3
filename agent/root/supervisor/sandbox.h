// A pool job's folder, and the mounts that keep the job to it.
#pragma once

#include <string>
#include <vector>

#include "agent/root/supervisor/account.h"
#include "agent/root/supervisor/supervisor_link.h"

namespace startd::root {

// What the tags of all jobs of this agent begin with. It tells them from those of HTCondor or another agent
// in the same EXECUTE folder, even after a reboot has emptied the jobs folder.
std::string tag_prefix(const std::string& jobs_folder);
std::string sandbox_name(const std::string& tag);

struct Sandbox {
  std::string execute_folder;
  std::string name;
  Fd parent;  // the real EXECUTE folder, even once it is hidden
  Fd folder;
  std::string
      mount_point;  // if `folder` is mounted on the real sandbox, which cannot be removed until that ends

  std::string path() const { return execute_folder + "/" + name; }
};

// A new folder that only we can enter, until give_sandbox().
Result<Sandbox> make_sandbox(const std::string& execute_folder, const std::string& tag);
Result<> give_sandbox(const Sandbox& sandbox, const Account& account);

struct Isolation {
  std::vector<std::string> mount_points;  // in the order of mounting
  bool wants_own_shm = false;
  std::vector<std::string> notes;  // on what was left out
};

// Needs a mount namespace. Hides other sandboxes and gives the job temporary folders of its own.
// While jobs run that do not hide this EXECUTE folder, or if none hides it and the job has a credential, the
// sandbox's `folder` becomes one inside it.
Result<Isolation> isolate_sandbox(Sandbox& sandbox, const Account& account, const LaunchPolicy& policy,
                                  const LaunchRequest& request);
Result<> unmount_all(std::vector<std::string> mount_points);
Result<> mount_own_shm();
bool shm_is_empty();
Result<> unmount_own_shm();

// For the first process of a PID namespace, in a mount namespace of its own.
Result<> mount_own_proc();

}  // namespace startd::root
