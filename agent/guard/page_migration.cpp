#include "agent/guard/page_migration.h"

#include <linux/mempolicy.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <csignal>

#include "agent/guard/process.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::guard {
namespace {

// The job waits only for the page that is being copied, but each call interrupts every CPU.
constexpr std::size_t kPagesPerCall = 16384;
constexpr int kMigrationRounds = 3;
// Ends the search through a vast and empty address space, such as a sanitizer's.
constexpr unsigned kLongestMigrationSeconds = 60;

// Bits of /proc/PID/pagemap.
constexpr std::uint64_t kPageIsPresent = std::uint64_t{1} << 63;
constexpr std::uint64_t kPageIsOfAFile = std::uint64_t{1} << 61;  // or of shared memory
constexpr std::uint64_t kPageIsMappedOnce = std::uint64_t{1} << 56;

struct Mapping {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  bool is_shared = false;
};

// The smallest first.
std::vector<Mapping> writable_mappings(pid_t process) {
  std::vector<Mapping> mappings;
  const std::string maps = read_file(fmt::format("/proc/{}/maps", process)).value_or("");
  for (const std::string_view line : split_lines(maps)) {
    const std::vector<std::string> words = split(line.substr(0, line.find(' ')), "-");
    const std::string_view rights = line.substr(line.find(' ') + 1, 4);
    if (words.size() != 2 || !rights.starts_with("rw")) continue;
    Mapping& mapping = mappings.emplace_back(Mapping{.is_shared = rights.ends_with('s')});
    std::from_chars(words[0].data(), words[0].data() + words[0].size(), mapping.start, 16);
    std::from_chars(words[1].data(), words[1].data() + words[1].size(), mapping.end, 16);
  }
  std::ranges::sort(mappings, {}, [](const Mapping& mapping) { return mapping.end - mapping.start; });
  return mappings;
}

// A file's page that another process maps too may be another job's.
bool is_own_page(std::uint64_t entry, const Mapping& mapping) {
  if ((entry & kPageIsPresent) == 0) return false;
  return (entry & kPageIsOfAFile) == 0 || (mapping.is_shared && (entry & kPageIsMappedOnce) != 0);
}

// Linux 6.1 to 6.4 miss a page that NUMA balancing has marked, until someone reads it.
void touch_pages(pid_t process, const std::vector<std::uint64_t>& pages) {
  for (const std::uint64_t page : pages) {
    char byte = 0;
    const iovec ours{&byte, 1};
    const iovec theirs{reinterpret_cast<void*>(page), 1};
    if (process_vm_readv(process, &ours, 1, &theirs, 1, 0) < 0 && errno != EFAULT) return;
  }
}

Result<> move_pages_to(int node, pid_t process, std::vector<std::uint64_t> pages) {
  const std::vector<int> nodes(pages.size(), node);
  long failures = 0;
  for (int round = 0; round < kMigrationRounds && !pages.empty(); ++round) {
    if (round > 0) touch_pages(process, pages);
    // After a failure the kernel tries no further page, and says nothing of those.
    std::vector<int> outcomes(pages.size(), -EBUSY);
    const auto call = [&](int flags) {
      return syscall(SYS_move_pages, process, pages.size(), pages.data(), nodes.data(), outcomes.data(),
                     flags);
    };
    // Only root may move what the job's processes still share since a fork.
    failures = call(MPOL_MF_MOVE_ALL);
    if (failures < 0 && errno == EPERM) failures = call(MPOL_MF_MOVE);
    // A process that is ending gives either of these.
    if (failures < 0) return errno == ESRCH || errno == EINVAL ? Result<>() : fail_errno("cannot move pages");
    std::size_t left = 0;
    for (std::size_t i = 0; i < pages.size(); ++i) {
      if (outcomes[i] == -ENOENT || outcomes[i] == -EFAULT || outcomes[i] == -EBUSY) pages[left++] = pages[i];
    }
    pages.resize(left);
  }
  return failures == 0 ? Result<>() : system_error(EBUSY, "cannot move pages");
}

Result<> migrate_process(pid_t process, int node) {
  const Result<Fd> pagemap = open_at(AT_FDCWD, fmt::format("/proc/{}/pagemap", process), O_RDONLY);
  if (!pagemap) return pagemap.error().code == EACCES ? pagemap.error() : Result<>();
  const auto page_bytes = static_cast<std::uint64_t>(getpagesize());
  std::vector<std::uint64_t> entries(kPagesPerCall);
  std::vector<std::uint64_t> pages;
  Result<> outcome;
  const auto flush = [&] {
    if (const Result<> moved = move_pages_to(node, process, std::exchange(pages, {})); !moved)
      outcome = moved;
  };
  for (const Mapping& mapping : writable_mappings(process)) {
    for (std::uint64_t page = mapping.start / page_bytes, end = mapping.end / page_bytes; page < end;) {
      const ssize_t bytes =
          pread(pagemap->get(), entries.data(), std::min(entries.size(), end - page) * sizeof page,
                static_cast<off_t>(page * sizeof page));
      if (bytes <= 0) return outcome;
      for (std::size_t i = 0; i < bytes / sizeof page; ++i, ++page) {
        if (is_own_page(entries[i], mapping)) pages.push_back(page * page_bytes);
      }
      if (pages.size() >= kPagesPerCall) flush();
      // A page that a device has pinned is no reason to give up on the others. A full node is.
      if (!outcome && outcome.error().code != EBUSY) return outcome;
    }
  }
  flush();
  return outcome;
}

}  // namespace

bool can_migrate_pages_of(pid_t process) {
  return syscall(SYS_move_pages, process, 0UL, nullptr, nullptr, nullptr, 0) == 0;
}

Result<pid_t> start_page_migration(const std::vector<pid_t>& processes, int node) {
  const pid_t child = TRY(fork_into(0));
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  leave_descriptors_behind({});
  reset_signals();
  alarm(kLongestMigrationSeconds);
  set_process_title("startd-migrate", "");
  int code = 0;
  for (const pid_t process : processes) {
    if (const Result<> moved = migrate_process(process, node); !moved) code = moved.error().code;
  }
  _exit(code);
}

std::int64_t coarse_mib(std::int64_t bytes) {
  const std::int64_t mib = std::max<std::int64_t>((bytes + kMiB - 1) / kMiB, 1);
  const auto step = std::max<std::int64_t>(
      128, static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(mib))) / 4);
  return (mib + step - 1) / step * step;
}

}  // namespace startd::guard
