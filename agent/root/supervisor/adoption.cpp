#include "agent/root/supervisor/adoption.h"

#include "agent/guard/cgroup_base.h"
#include "agent/guard/process.h"
#include "agent/guard/process_tree.h"
#include "probes/base/files.h"

namespace startd::root {
namespace {

bool belongs_to(pid_t pid, uid_t uid) {
  const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  return status.find(fmt::format("\nUid:\t{0}\t{0}\t{0}\t{0}\n", uid)) != std::string::npos;
}

}  // namespace

Result<Adoptee> verify_adoption(const Adoption& adoption) {
  const auto [pid, parent, uid] = adoption;
  if (uid == 0) return fail("root's processes are not adopted");
  Adoptee adoptee{TRY(guard::open_pidfd(pid)), TRY(guard::open_pidfd(parent))};
  if (!belongs_to(pid, uid) || !belongs_to(parent, uid) || guard::parent_of(pid) != parent) {
    return fail("process {} is not a child of process {} of user {}", pid, parent, uid);
  }
  // Adoption would take it out of that job's guard.
  if (TRY(read_file(fmt::format("/proc/{}/cgroup", pid))).find(fmt::format("/{}", guard::kJobGroupPrefix)) !=
      std::string::npos) {
    return fail("process {} belongs to a job already", pid);
  }
  // While both live, what we read was about them.
  if (is_readable(adoptee.process.get()) || is_readable(adoptee.parent.get()))
    return fail("process {} has ended", pid);
  return adoptee;
}

}  // namespace startd::root
