#include "agent/guard/page_migration.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "agent/guard/process.h"
#include "probes/base/files.h"
#include "tests/unit/skip.h"
#include "tests/unit/supervisor/keeper_fixture.h"

namespace startd::root {
namespace {

// Any attempt to move a page there fails, so it shows.
constexpr int kNoSuchNode = 1023;

bool has_numa_calls() { return test::runs_if(guard::can_migrate_pages_of(0), "the system call move_pages"); }

}  // namespace

TEST_CASE("memory that is shared, or in files, keeps a job in its node") {
  constexpr std::size_t kBytes = 256 * kMiB;
  const test::TempDir folder;
  const auto can_follow_with = [&](int flags) {
    return holds_in_child([&] {
      const Fd file = must(open_at(AT_FDCWD, folder.path() + "/data", O_RDWR | O_CREAT, 0600));
      if (ftruncate(file.get(), kBytes) != 0) return true;
      // A read of a private mapping maps the file's own page.
      const int rights = flags == MAP_PRIVATE ? PROT_READ : PROT_READ | PROT_WRITE;
      (void)mmap(nullptr, kBytes, rights, flags | MAP_POPULATE, file.get(), 0);
      return guard::memory_can_follow({getpid()}, 0);
    });
  };
  CHECK(can_follow_with(MAP_PRIVATE | MAP_ANONYMOUS));
  CHECK_FALSE(can_follow_with(MAP_SHARED | MAP_ANONYMOUS));
  CHECK_FALSE(can_follow_with(MAP_PRIVATE));
  // Charged, but mapped by no process: files in a tmpfs.
  CHECK(guard::memory_can_follow({}, 64 * kMiB));
  CHECK_FALSE(guard::memory_can_follow({}, 65 * kMiB));
}

TEST_CASE("a memory policy keeps a job and its pages in their node") {
  if (!has_numa_calls()) return;
  const int mode = GENERATE(as<int>(), MPOL_BIND, MPOL_PREFERRED, MPOL_INTERLEAVE);
  CHECK(holds_in_child([&] {
    const unsigned long all_nodes = ~0UL;
    return guard::memory_can_follow({getpid()}, 0) &&
           syscall(SYS_set_mempolicy, mode, &all_nodes, 64UL) == 0 &&
           !guard::memory_can_follow({getpid()}, 0) &&
           guard::migrate_process(getpid(), must(guard::open_pidfd(getpid())).get(), kNoSuchNode);
  }));
}

TEST_CASE("no page is moved of a process that only has the number of the job's") {
  if (!has_numa_calls()) return;
  const pid_t child = must(guard::fork_into(0));
  if (child == 0) _exit(0);
  const Fd ended = must(guard::open_pidfd(child));
  guard::wait_for_child(child);
  CHECK(guard::migrate_process(getpid(), ended.get(), kNoSuchNode));
  CHECK_FALSE(guard::migrate_process(getpid(), must(guard::open_pidfd(getpid())).get(), kNoSuchNode));
}

}  // namespace startd::root
