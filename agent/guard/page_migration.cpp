#include "agent/guard/page_migration.h"

#include <linux/mempolicy.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <csignal>
#include <set>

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
// A job may leave this much behind, or a quarter of what it takes along. Its libraries are among that.
constexpr std::int64_t kNegligibleBytes = 64 * kMiB;

// Bits of /proc/PID/pagemap.
constexpr std::uint64_t kPageIsPresent = std::uint64_t{1} << 63;
constexpr std::uint64_t kPageIsOfAFile = std::uint64_t{1} << 61;  // or of shared memory

struct Mapping {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
};

struct Target {
  pid_t pid = 0;
  int pidfd = -1;
  Fd pagemap;

  bool has_ended() const { return is_readable(pidfd); }
};

std::uint64_t leading_address(std::string_view text) {
  std::uint64_t address = 0;
  std::from_chars(text.data(), text.data() + text.size(), address, 16);
  return address;
}

// Of a line of numa_maps: "7f00c000 bind:0 anon=3 ...". It shows the process's policy if the mapping has
// none.
bool shows_policy(std::string_view line) {
  const std::string_view policy = line.substr(line.find(' ') + 1);
  return !line.empty() && !policy.starts_with("default") && !policy.starts_with("local");
}

// A short read makes the kernel walk the pages of the first mapping only.
bool has_memory_policy(pid_t process) {
  const Result<Fd> file = open_at(AT_FDCWD, fmt::format("/proc/{}/numa_maps", process), O_RDONLY);
  std::array<char, 24> start{};
  const ssize_t bytes = file ? read(file->get(), start.data(), start.size()) : 0;
  return bytes > 0 && shows_policy({start.data(), static_cast<std::size_t>(bytes)});
}

// Those that are private, writable and without a policy, the smallest first.
std::vector<Mapping> movable_mappings(pid_t process) {
  if (has_memory_policy(process)) return {};
  std::set<std::uint64_t> bound;
  const std::string policies = read_file(fmt::format("/proc/{}/numa_maps", process)).value_or("");
  for (const std::string_view line : split_lines(policies)) {
    if (shows_policy(line)) bound.insert(leading_address(line));
  }
  std::vector<Mapping> mappings;
  const std::string maps = read_file(fmt::format("/proc/{}/maps", process)).value_or("");
  for (const std::string_view line : split_lines(maps)) {
    const Mapping mapping{leading_address(line), leading_address(line.substr(line.find('-') + 1))};
    const std::string_view rights = line.substr(line.find(' ') + 1, 4);
    if (rights.starts_with("rw") && rights.ends_with('p') && !bound.contains(mapping.start))
      mappings.push_back(mapping);
  }
  std::ranges::sort(mappings, {}, [](const Mapping& mapping) { return mapping.end - mapping.start; });
  return mappings;
}

// A file's page may be another job's too, and moving it waits for its file system, which may hang.
bool is_anonymous_page(std::uint64_t entry) {
  return (entry & (kPageIsPresent | kPageIsOfAFile)) == kPageIsPresent;
}

// Linux 6.1 to 6.4 miss a page that NUMA balancing has marked, until someone reads it. Reading a page that
// has gone meanwhile would bring it back.
void touch_pages(const Target& target, const std::vector<std::uint64_t>& pages) {
  for (const std::uint64_t page : pages) {
    std::uint64_t entry = 0;
    const auto offset = static_cast<off_t>(page / static_cast<std::uint64_t>(getpagesize()) * sizeof entry);
    if (pread(target.pagemap.get(), &entry, sizeof entry, offset) <= 0) return;
    if (!is_anonymous_page(entry)) continue;
    char byte = 0;
    const iovec ours{&byte, 1};
    const iovec theirs{reinterpret_cast<void*>(page), 1};
    if (process_vm_readv(target.pid, &ours, 1, &theirs, 1, 0) < 0 && errno != EFAULT) return;
  }
}

Result<> move_pages_to(int node, const Target& target, std::vector<std::uint64_t> pages) {
  const std::vector<int> nodes(pages.size(), node);
  long failures = 0;
  for (int round = 0; round < kMigrationRounds && !pages.empty(); ++round) {
    if (round > 0) touch_pages(target, pages);
    if (target.has_ended()) return {};
    // After a failure the kernel tries no further page, and says nothing of those.
    std::vector<int> outcomes(pages.size(), -EBUSY);
    const auto call = [&](int flags) {
      return syscall(SYS_move_pages, target.pid, pages.size(), pages.data(), nodes.data(), outcomes.data(),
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

}  // namespace

Result<> migrate_process(pid_t pid, int pidfd, int node) {
  Result<Fd> pagemap = open_at(AT_FDCWD, fmt::format("/proc/{}/pagemap", pid), O_RDONLY);
  if (!pagemap)
    return pagemap.error().code == ENOENT || pagemap.error().code == ESRCH ? Result<>() : pagemap.error();
  const Target target{pid, pidfd, *std::move(pagemap)};
  const auto page_bytes = static_cast<std::uint64_t>(getpagesize());
  std::vector<std::uint64_t> entries(kPagesPerCall);
  std::vector<std::uint64_t> pages;
  Result<> outcome;
  const auto flush = [&] {
    if (const Result<> moved = move_pages_to(node, target, std::exchange(pages, {})); !moved) outcome = moved;
  };
  for (const Mapping& mapping : movable_mappings(pid)) {
    for (std::uint64_t page = mapping.start / page_bytes, end = mapping.end / page_bytes; page < end;) {
      const ssize_t bytes =
          pread(target.pagemap.get(), entries.data(), std::min(entries.size(), end - page) * sizeof page,
                static_cast<off_t>(page * sizeof page));
      if (bytes <= 0) return outcome;
      for (std::size_t i = 0; i < bytes / sizeof page; ++i, ++page) {
        if (is_anonymous_page(entries[i])) pages.push_back(page * page_bytes);
      }
      if (pages.size() >= kPagesPerCall) flush();
      // A page that a device has pinned is no reason to give up on the others. A full node is.
      if (!outcome && outcome.error().code != EBUSY) return outcome;
    }
  }
  flush();
  return outcome;
}

bool memory_can_follow(const std::vector<pid_t>& processes, std::int64_t used_bytes) {
  std::int64_t anonymous = 0;
  std::int64_t shared = 0;
  std::int64_t others = 0;
  for (const pid_t process : processes) {
    const std::string status = read_file(fmt::format("/proc/{}/status", process)).value_or("");
    const auto bytes = [&](std::string_view key) { return keyed_number(status, key).value_or(0) * kKiB; };
    anonymous += bytes("RssAnon");
    shared += bytes("RssShmem");
    others += bytes("RssFile") + bytes("HugetlbPages");
  }
  // Only the charge tells of the job's files in a tmpfs.
  const std::int64_t left_behind = others + std::max(shared, used_bytes - anonymous);
  return left_behind <= std::max(kNegligibleBytes, anonymous / 4) &&
         std::ranges::none_of(processes, has_memory_policy);
}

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
  // All are held at once: the last one's number could be reused while the first is being moved.
  std::vector<std::pair<pid_t, Fd>> held;
  for (const pid_t pid : processes) {
    if (Result<Fd> pidfd = open_pidfd(pid)) {
      held.emplace_back(pid, *std::move(pidfd));
    } else if (pidfd.error().code != ESRCH) {
      code = pidfd.error().code;
    }
  }
  for (const auto& [pid, pidfd] : held) {
    if (const Result<> moved = migrate_process(pid, pidfd.get(), node); !moved) code = moved.error().code;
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
