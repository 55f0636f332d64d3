#include "agent/guard/call_listener.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <string>

#include "agent/guard/call_filter.h"
#include "agent/guard/job_memory.h"
#include "agent/guard/process.h"
#include "agent/guard/process_tree.h"
#include "probes/base/files.h"

namespace startd::guard {
namespace {

// "online" would be the job's own view.
CpuSet cpus_of_machine() {
  const auto listed = [](std::string_view name) {
    return CpuSet::parse(read_file(fmt::format("/sys/devices/system/cpu/{}", name)).value_or(""))
        .value_or({});
  };
  CpuSet cpus = listed("present") - listed("offline");
  if (!cpus.empty()) return cpus;
  for (int cpu = static_cast<int>(sysconf(_SC_NPROCESSORS_CONF)); cpu-- > 0;) cpus.insert(cpu);
  return cpus;
}

// Like the kernel, reads no more of the mask than the machine has CPUs for.
Result<CpuSet> read_mask(OneCallAtATime& reads, const seccomp_notif& call, const CpuSet& machine) {
  const std::size_t word = (call.data.arch & __AUDIT_ARCH_64BIT) != 0 ? 8 : 4;
  const std::size_t needed = (machine.last() / (word * CHAR_BIT) + 1) * word;
  const std::size_t size = std::min<std::size_t>(static_cast<std::uint32_t>(call.data.args[1]), needed);
  std::string mask = TRY(read_job_memory(reads, static_cast<pid_t>(call.pid), call.data.args[2], size));
  mask.resize(needed);
  const std::size_t byte_order = std::endian::native == std::endian::big ? word - 1 : 0;
  CpuSet named;
  for (const int cpu : machine) {
    const auto byte = static_cast<unsigned char>(mask[(cpu / CHAR_BIT) ^ byte_order]);
    if ((byte >> (cpu % CHAR_BIT) & 1) != 0) named.insert(cpu);
  }
  return named;
}

}  // namespace

Result<> CallListener::answer(const std::optional<CpuSet>& slot, const Translate& translate) {
  pollfd state{listener_.get(), POLLIN, 0};
  if (poll(&state, 1, 0) <= 0) return {};
  // With no process left under the filter, receiving would block.
  if ((state.revents & POLLHUP) != 0) listener_.reset();
  seccomp_notif call{};
  if (state.revents != POLLIN || ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) return {};
  if (is_affinity_call(call.data.arch, call.data.nr)) {
    reply(call.id, bind(call, slot, translate));
  } else if (is_allocation_call(call.data.arch, call.data.nr)) {
    hold_allocation(call);
  } else if (call.data.args[0] != SECCOMP_SET_MODE_FILTER || call.data.args[2] == 0) {
    reply(call.id, std::nullopt);  // it only asks what the kernel can do
  } else {
    step_aside(call);
    return fail(
        "the job has a seccomp listener of its own, so from now on it cannot bind threads or preallocate "
        "large files");
  }
  return {};
}

// Before Linux 5.19 a signal ends the wait, and the thread calls again. It keeps its place then.
void CallListener::hold_allocation(const seccomp_notif& call) {
  const auto& arguments = call.data.args;
  const WaitingAllocation waiting{
      call.id,
      {static_cast<pid_t>(call.pid), static_cast<int>(arguments[0]), static_cast<std::int64_t>(arguments[2]),
       static_cast<std::int64_t>(arguments[3])}};
  const auto earlier = std::ranges::find(allocations_, waiting.call.thread,
                                         [](const WaitingAllocation& other) { return other.call.thread; });
  (earlier != allocations_.end() ? *earlier : allocations_.emplace_back()) = waiting;
}

std::optional<AllocationCall> CallListener::waiting_allocation() const {
  return allocations_.empty() ? std::nullopt : std::optional(allocations_.front().call);
}

void CallListener::answer_allocation(std::optional<int> error) {
  reply(allocations_.front().id, error);
  allocations_.erase(allocations_.begin());
}

std::optional<int> CallListener::bind(const seccomp_notif& call, const std::optional<CpuSet>& slot,
                                      const Translate& translate) {
  const pid_t thread =
      descendant_known_as(static_cast<pid_t>(call.data.args[0]), static_cast<pid_t>(call.pid));
  if (thread == 0) return std::nullopt;  // not the job's: the caller's own rights decide
  if (machine_cpus_.empty()) machine_cpus_ = cpus_of_machine();
  const Result<CpuSet> named = read_mask(mask_reads_, call, machine_cpus_);
  if (!named && named.error().code == ETIMEDOUT) return 0;  // while its memory hangs, nothing changes
  if (!named && named.error().code == EFAULT) return EFAULT;
  if (named && named->empty()) return EINVAL;
  // If the caller has ended, its id may be another process's by now.
  if (ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id) != 0) return ESRCH;

  // Where we may not look or act, nothing must fail that would work outside a slot.
  if (slot) return named && set_affinity(thread, translate(*named, *slot)) ? std::optional(0) : std::nullopt;
  // A thread that asks for every CPU gets its cpuset, and follows that when it changes.
  if (!named || !set_affinity(thread, {})) return 0;
  const CpuSet cpuset = affinity_of(thread).value_or({});
  if (const CpuSet cpus = translate(*named, cpuset); cpus != cpuset) (void)set_affinity(thread, cpus);
  return 0;
}

void CallListener::reply(std::uint64_t call, std::optional<int> error) const {
  seccomp_notif_resp response{.id = call, .error = -error.value_or(0)};
  if (!error) response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  if (ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &response) == 0 || errno != EINVAL) return;
  // Before Linux 5.5 a call cannot be passed on.
  response = {.id = call, .error = -EPERM};
  ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &response);
}

// The kernel allows one listener for a process, so ours must be closed after the reply and before the caller
// runs again. We wait on its CPU, and as a batch thread it does not push us off when it wakes.
void CallListener::step_aside(const seccomp_notif& call) {
  while (!allocations_.empty()) answer_allocation(std::nullopt);
  const auto caller = static_cast<pid_t>(call.pid);
  const CpuSet ours = affinity_of(0).value_or({});
  const CpuSet theirs = affinity_of(caller).value_or({0});
  const sched_param no_priority{};
  const bool is_ordinary = sched_getscheduler(caller) == SCHED_OTHER;
  if (is_ordinary) sched_setscheduler(caller, SCHED_BATCH, &no_priority);
  for (const pid_t thread : {caller, 0}) (void)set_affinity(thread, {theirs.first()});
  sched_yield();  // for a whole time slice
  reply(call.id, std::nullopt);
  listener_.reset();
  if (is_ordinary) sched_setscheduler(caller, SCHED_OTHER, &no_priority);
  (void)set_affinity(caller, theirs);
  (void)set_affinity(0, ours);
}

}  // namespace startd::guard
