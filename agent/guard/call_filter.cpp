#include "agent/guard/call_filter.h"

#include <linux/falloc.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <vector>

#include "agent/guard/enforcement.h"
#include "agent/guard/seccomp_code.h"

namespace startd::guard {
namespace {

// SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, since Linux 5.19: no signal interrupts a call that is being
// answered.
constexpr unsigned long kWaitKillably = 1UL << 5;
// The kernel knows no such process. The filter gives another error for it, and so can be recognized.
constexpr pid_t kProbePid = INT_MIN;
constexpr int kProbeError = EBUSY;

// A loop of smaller calls is little faster than writing.
constexpr std::uint32_t kLargeAllocationBytes = 1 << 20;
// Each 32-bit ABI splits the arguments in its own way.
constexpr bool kKnowsAllocations = sizeof(long) == sizeof(std::int64_t);

// A call can be passed on to the kernel since Linux 5.5, which only a flag of 5.7 gives away beforehand.
bool can_pass_calls_on() {
  constexpr unsigned long kSyncWithoutThreadId = 1UL << 4;  // SECCOMP_FILTER_FLAG_TSYNC_ESRCH
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kSyncWithoutThreadId, nullptr) != 0 && errno == EFAULT;
}

// Goes on behind its end for any other call.
std::vector<sock_filter> allocation_clause() {
  constexpr std::uint32_t kTakesNoRoom =
      FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE;
  return {load_word(offsetof(seccomp_data, arch)),
          jump_if(BPF_JSET, __AUDIT_ARCH_64BIT, 0, 9),
          load_word(offsetof(seccomp_data, nr)),
          jump_if(BPF_JEQ, SYS_fallocate, 0, 7),
          load_int_argument(1),
          jump_if(BPF_JSET, kTakesNoRoom, 5, 0),
          load_high_half_of_argument(3),
          jump_if(BPF_JEQ, 0, 0, 2),
          load_int_argument(3),
          jump_if(BPF_JGE, kLargeAllocationBytes, 0, 1),
          verdict(SECCOMP_RET_USER_NOTIF)};
}

std::vector<sock_filter> filter_program(bool with_allocations) {
  const std::vector<sock_filter> on_set_affinity{
      load_int_argument(0), jump_if(BPF_JEQ, static_cast<std::uint32_t>(kProbePid), 0, 1),
      verdict(SECCOMP_RET_ERRNO | kProbeError), verdict(SECCOMP_RET_USER_NOTIF)};
  const std::vector<sock_filter> on_seccomp{load_int_argument(1),
                                            jump_if(BPF_JSET, SECCOMP_FILTER_FLAG_NEW_LISTENER, 0, 1),
                                            verdict(SECCOMP_RET_USER_NOTIF), verdict(SECCOMP_RET_ALLOW)};
  constexpr std::size_t kInstructionsPerAbi = 5;
  const std::vector<CallNumbers> abis = call_numbers();
  std::vector<sock_filter> code;
  for (const CallNumbers& calls : abis) {
    const std::size_t to_handlers = abis.size() * kInstructionsPerAbi - code.size() - kInstructionsPerAbi + 1;
    code.insert(code.end(), {load_word(offsetof(seccomp_data, arch)), jump_if(BPF_JEQ, calls.abi, 0, 3),
                             load_word(offsetof(seccomp_data, nr)),
                             jump_if(BPF_JEQ, calls.set_affinity, to_handlers + 1, 0),
                             jump_if(BPF_JEQ, calls.seccomp, to_handlers + on_set_affinity.size(), 0)});
  }
  code.push_back(verdict(SECCOMP_RET_ALLOW));
  code.insert(code.end(), on_set_affinity.begin(), on_set_affinity.end());
  code.insert(code.end(), on_seccomp.begin(), on_seccomp.end());
  if (with_allocations && kKnowsAllocations && can_pass_calls_on()) {
    const std::vector<sock_filter> clause = allocation_clause();
    code.insert(code.begin(), clause.begin(), clause.end());
  }
  return code;
}

Fd install_filter(const sock_fprog* program) {
  // Without SPEC_ALLOW, kernels before 5.16 slow every filtered process with speculation barriers.
  constexpr unsigned long kFlags = SECCOMP_FILTER_FLAG_SPEC_ALLOW | SECCOMP_FILTER_FLAG_NEW_LISTENER;
  long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kFlags | kWaitKillably, program);
  if (listener < 0 && errno == EINVAL)
    listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kFlags, program);
  return Fd(static_cast<int>(listener));
}

}  // namespace

bool can_filter_affinity_calls() {
  // A kernel that has listeners gets as far as reading the program.
  return !call_numbers().empty() && !affinity_calls_are_filtered() && !install_filter(nullptr) &&
         errno == EFAULT;
}

Result<Fd> filter_calls(bool may_disable_setuid, bool with_allocations) {
  // The outer supervisor would give up its listener for ours.
  if (affinity_calls_are_filtered()) return fail("it runs inside another job");
  std::vector<sock_filter> code = filter_program(with_allocations);
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  Fd listener = install_filter(&program);
  if (!listener && errno == EACCES && may_disable_setuid && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
    listener = install_filter(&program);
  if (!listener) return fail_errno("cannot install a seccomp filter");
  if (!affinity_calls_are_filtered()) return fail("the seccomp filter has no effect");
  return listener;
}

std::string call_filter_code() {
  const std::vector<sock_filter> code = filter_program(true);
  return {reinterpret_cast<const char*>(code.data()), code.size() * sizeof(sock_filter)};
}

bool affinity_calls_are_filtered() {
  return syscall(SYS_sched_setaffinity, kProbePid, 0, nullptr) != 0 && errno == kProbeError;
}

bool is_affinity_call(std::uint32_t abi, int number) {
  return std::ranges::any_of(call_numbers(), [&](const CallNumbers& calls) {
    return calls.abi == abi && calls.set_affinity == static_cast<std::uint32_t>(number);
  });
}

bool is_allocation_call(std::uint32_t abi, int number) {
  return kKnowsAllocations && (abi & __AUDIT_ARCH_64BIT) != 0 && number == SYS_fallocate;
}

}  // namespace startd::guard
