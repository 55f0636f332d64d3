#include "agent/guard/project_filter.h"

#include <linux/fs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "agent/guard/seccomp_code.h"

namespace startd::guard {

Result<> refuse_changes_of_project() {
  constexpr std::uint32_t kFileSetattr = 469;  // on every architecture, since Linux 6.17
  constexpr std::uint32_t kWithoutX32 = 0x3fffffff;
  std::vector<sock_filter> code;
  // The answer is that of a file system without attributes, which programs that copy files expect.
  for (const CallNumbers& calls : call_numbers()) {
    code.insert(
        code.end(),
        {load_word(offsetof(seccomp_data, arch)), jump_if(BPF_JEQ, calls.abi, 0, 7),
         load_word(offsetof(seccomp_data, nr)), jump_if(BPF_JEQ, calls.ioctl, 0, 5), load_int_argument(1),
         jump_if(BPF_JEQ, FS_IOC_FSSETXATTR, 2, 0), jump_if(BPF_JEQ, FS_IOC_SETFLAGS, 1, 0),
         jump_if(BPF_JEQ, FS_IOC32_SETFLAGS, 0, 1), verdict(SECCOMP_RET_ERRNO | EOPNOTSUPP)});
  }
  code.insert(code.end(),
              {load_word(offsetof(seccomp_data, nr)), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, kWithoutX32),
               jump_if(BPF_JEQ, kFileSetattr, 0, 1), verdict(SECCOMP_RET_ERRNO | ENOSYS),
               verdict(SECCOMP_RET_ALLOW)});
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) != 0)
    return fail_errno("cannot keep the job within its project quota by a seccomp filter");
  return {};
}

}  // namespace startd::guard
