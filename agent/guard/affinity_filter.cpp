#include "agent/guard/affinity_filter.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "agent/guard/enforcement.h"

namespace startd::guard {
namespace {

struct AffinityCall {
  std::uint32_t abi;
  std::uint32_t number;
};

// Every ABI that a program on this kernel may use.
std::vector<AffinityCall> affinity_calls() {
#if defined(__x86_64__) || defined(__i386__)
  constexpr std::uint32_t kX32 = 0x40000000;
  return {{AUDIT_ARCH_X86_64, 203}, {AUDIT_ARCH_X86_64, kX32 | 203}, {AUDIT_ARCH_I386, 241}};
#elif defined(__aarch64__) || defined(__arm__)
  return {{AUDIT_ARCH_AARCH64, 122}, {AUDIT_ARCH_ARM, 241}};
#elif defined(__powerpc__)
  return {{AUDIT_ARCH_PPC64LE, 222}, {AUDIT_ARCH_PPC64, 222}, {AUDIT_ARCH_PPC, 222}};
#elif defined(__s390__)
  return {{AUDIT_ARCH_S390X, 239}, {AUDIT_ARCH_S390, 239}};
#elif defined(__riscv)
  return {{AUDIT_ARCH_RISCV64, 122}, {AUDIT_ARCH_RISCV32, 122}};
#else
  return {};
#endif
}

bool install_filter(const sock_fprog* program) {
  // Without SPEC_ALLOW, kernels before 5.16 slow every filtered process with speculation barriers.
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, program) == 0;
}

}  // namespace

bool can_ignore_affinity_calls() {
  // A kernel that has filters gets as far as reading the program.
  return !affinity_calls().empty() && !install_filter(nullptr) && errno == EFAULT;
}

Result<> ignore_affinity_calls() {
  std::vector<sock_filter> code;
  for (const auto& [abi, number] : affinity_calls()) {
    code.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)));
    code.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, abi, 0, 3));
    code.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)));
    code.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1));
    code.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO));  // with errno 0, which is success
  }
  code.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};

  bool installed = install_filter(&program);
  if (!installed && errno == EACCES) {
    installed = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && install_filter(&program);
  }
  if (!installed) return fail_errno("cannot install a seccomp filter");
  if (!affinity_calls_are_ignored()) return fail("the seccomp filter has no effect");
  return {};
}

bool affinity_calls_are_ignored() {
  // The kernel itself refuses an empty mask.
  const unsigned long empty = 0;
  return syscall(SYS_sched_setaffinity, 0, sizeof empty, &empty) == 0;
}

}  // namespace startd::guard
