#include "agent/guard/job_memory.h"

#include <fcntl.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>

#include "probes/base/files.h"

namespace startd::guard {
namespace {

constexpr std::chrono::seconds kLongestRead{2};

// Root in a container has no CAP_SYS_PTRACE. These two ids are per thread, and ours ends after this.
ssize_t read_as_owner(pid_t thread, std::uint64_t address, std::string& bytes) {
  const std::string folder = fmt::format("/proc/{}", thread);
  struct stat owner {};
  if (stat(folder.c_str(), &owner) != 0) return -1;
  setfsgid(owner.st_gid);
  setfsuid(owner.st_uid);
  const Result<Fd> memory = open_at(AT_FDCWD, folder + "/mem", O_RDONLY);
  if (!memory) return -1;
  return std::max<ssize_t>(pread(memory->get(), bytes.data(), bytes.size(), static_cast<off_t>(address)), 0);
}

Result<std::string> read_however_long(pid_t thread, std::uint64_t address, std::size_t size) {
  std::string bytes(size, '\0');
  const iovec ours{bytes.data(), size};
  const iovec theirs{reinterpret_cast<void*>(address), size};
  ssize_t got = process_vm_readv(thread, &ours, 1, &theirs, 1, 0);
  if (got < 0 && errno == EPERM) got = read_as_owner(thread, address, bytes);
  if (got == static_cast<ssize_t>(size)) return bytes;
  return system_error(got < 0 ? errno : EFAULT, "cannot read the job's memory");
}

}  // namespace

Result<std::string> read_job_memory(OneCallAtATime& reads, pid_t thread, std::uint64_t address,
                                    std::size_t size) {
  const auto read = [=] { return read_however_long(thread, address, size); };
  return TRY(reads.call_within(kLongestRead, read, system_error(ETIMEDOUT, "cannot read the job's memory")));
}

}  // namespace startd::guard
