#include "agent/guard/cleanup.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <functional>

#include "agent/guard/cgroup.h"
#include "agent/guard/cgroup_tree.h"
#include "agent/guard/memory_protection.h"
#include "probes/base/files.h"
#include "probes/base/paths.h"

namespace startd::guard {
namespace {

constexpr int kExecMilliseconds = 20;
constexpr int kLongestPauseMilliseconds = 4096;

// v1 has no event for a group that became empty, and others' children cannot be waited for.
bool eventually(const std::function<bool()>& done) {
  for (int pause = 1; pause <= kLongestPauseMilliseconds; pause *= 2) {
    if (done()) return true;
    poll(nullptr, 0, pause);
  }
  return done();
}

// A damaged record must not name anything but a job's group.
std::vector<std::string> traced_groups(const Fields& cleanup) {
  std::vector<std::string> folders = cleanup.list("cgroup");
  std::erase_if(folders,
                [](const std::string& folder) { return !base_name(folder).starts_with(kJobGroupPrefix); });
  return folders;
}

bool kill_tagged(const std::string& tag) {
  if (tag.empty()) return false;
  const std::string variable = fmt::format("{}={}", kTagVariable, tag);
  std::vector<pid_t> processes = processes_with_variable(variable);
  if (processes.empty()) {
    // In the middle of an exec, a process shows no environment.
    poll(nullptr, 0, kExecMilliseconds);
    processes = processes_with_variable(variable);
  }
  for (const pid_t pid : processes) kill(pid, SIGKILL);
  return !processes.empty();
}

}  // namespace

Fields cleanup_record(const CgroupBase& base, const std::string& tag, bool may_hide_devices) {
  Fields cleanup;
  cleanup.add_list("cgroup", job_group_folders(base, tag, may_hide_devices))
      .add("ceiling", ceiling_group_folder(base))
      .add_flag("cgroup_v1", base.kind == Enforcement::cgroup1);
  if (base.kind == Enforcement::affinity) cleanup.add("tag", tag);
  return cleanup;
}

Result<> clean_up_job(const Fields& cleanup) {
  if (!eventually(
          [&] { return !kill_groups(traced_groups(cleanup)) && !kill_tagged(cleanup.text("tag")); })) {
    return fail("some processes of the job do not end after SIGKILL");
  }
  return remove_job_groups(cleanup);
}

Result<> remove_job_groups(const Fields& cleanup) {
  for (const std::string& folder : traced_groups(cleanup)) {
    // A record of 0.1.0 lacks the flag. The group itself tells then, since only v2 has memory.low.
    const std::int64_t protection = cleanup.flag("cgroup_v1") ? 0 : protected_bytes(folder);
    if (!eventually([&] { return remove_group_tree(folder); }))
      return fail_errno("cannot remove the cgroup {}", folder);
    if (protection > 0) pass_protection_up(folder_of(folder));
  }
  // This fails, as it should, while other jobs are in it.
  if (const std::string ceiling = cleanup.text("ceiling"); !ceiling.empty()) rmdir(ceiling.c_str());
  return {};
}

}  // namespace startd::guard
