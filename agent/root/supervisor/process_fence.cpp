#include "agent/root/supervisor/process_fence.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

#include "probes/base/fd.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

// Older headers lack the last field and its flag.
struct LandlockRuleset {
  std::uint64_t handled_access_fs = 0;
  std::uint64_t handled_access_net = 0;
  std::uint64_t scoped = 0;
};
constexpr std::uint64_t kLandlockScopeSignal = 2;

}  // namespace

// Any Landlock domain confines tracing, but must restrict something else too. A rule on files would forbid
// mounts, and one on sockets would cut the job off from services. Without CAP_SYS_ADMIN it would cost the job
// its setuid programs.
void fence_off_other_processes() {
  if (!privileges().mounts) return;
  const LandlockRuleset rules{.scoped = kLandlockScopeSignal};
  const Fd ruleset(static_cast<int>(syscall(SYS_landlock_create_ruleset, &rules, sizeof rules, 0)));
  if (ruleset) syscall(SYS_landlock_restrict_self, ruleset.get(), 0);
}

}  // namespace startd::root
