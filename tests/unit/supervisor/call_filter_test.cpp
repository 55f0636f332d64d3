#include "agent/guard/call_filter.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <random>

#include "agent/guard/call_listener.h"
#include "agent/guard/cpu_aliases.h"
#include "probes/host/privileges.h"
#include "tests/unit/supervisor/keeper_fixture.h"

namespace startd::root {
namespace {

// Runs `check` under the filter, and answers its calls as for a job on `slot`.
bool holds_under_filter(const CpuSet& slot, const std::function<bool()>& check,
                        const std::function<std::optional<int>(const guard::AllocationCall&)>& judge = {}) {
  auto [ours, theirs] = must(make_socket_pair());
  const pid_t pid = fork();
  if (pid == 0) {
    guard::reset_signals();
    std::vector<Fd> fds;
    fds.push_back(guard::filter_calls(true, judge != nullptr).value_or({}));
    _exit(Channel(std::move(theirs)).send_blocking({}, std::move(fds)) && check() ? 0 : 1);
  }
  theirs.reset();
  guard::CallListener listener(std::move(must(Channel(std::move(ours)).receive_blocking()).fds.at(0)));
  guard::CpuAliases aliases;
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    pollfd call{listener.fd(), POLLIN, 0};
    poll(&call, 1, 5);
    (void)listener.answer(slot, std::bind_front(&guard::CpuAliases::translate, &aliases));
    if (const auto allocation = listener.waiting_allocation()) listener.answer_allocation(judge(*allocation));
  }
  return status == 0;
}

int binding_error(pid_t thread, const CpuSet& cpus) {
  const Result<> bound = guard::set_affinity(thread, cpus);
  return bound ? 0 : bound.error().code;
}

}  // namespace

TEST_CASE("under the filter, a CPU that exists lands in the slot and any other is refused", "[kernel]") {
  if (!runs_if(guard::can_filter_affinity_calls(), "seccomp")) return;
  const CpuSet allowed = must(guard::affinity_of(0));
  const CpuSet slot{allowed.last()};
  CHECK(holds_under_filter(
      slot, [&] { return binding_error(0, {allowed.first()}) == 0 && must(guard::affinity_of(0)) == slot; }));
  CHECK(holds_under_filter(
      slot, [&] { return binding_error(getpid(), {}) == 0 && must(guard::affinity_of(0)) == slot; }));
  CHECK(holds_under_filter(slot, [] { return binding_error(0, {8191}) == EINVAL; }));
  CHECK(holds_under_filter(slot, [] { return binding_error(INT32_MAX, {}) == ESRCH; }));
  // OpenMP runtimes find the size of a mask in this way.
  CHECK(holds_under_filter(slot, [] { return sched_setaffinity(0, 8, nullptr) != 0 && errno == EFAULT; }));
}

TEST_CASE("only an fallocate that can take much room waits, and the kernel still carries it out",
          "[kernel]") {
  if (!runs_if(guard::can_filter_affinity_calls() && sizeof(long) == 8, "seccomp and 64 bits")) return;
  constexpr std::int64_t kWithoutLowHalf = std::int64_t{1} << 32;
  const Fd file(memfd_create("file", 0));
  const auto error_of = [&](int mode, std::int64_t offset, std::int64_t length) {
    return fallocate(file.get(), mode, offset, length) == 0 ? 0 : errno;
  };
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges;
  CHECK(holds_under_filter(
      {0},
      [&] {
        return error_of(0, 0, kMiB - 1) == 0 &&
               error_of(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kWithoutLowHalf) == 0 &&
               error_of(0, 7, kMiB) == 0 && error_of(FALLOC_FL_KEEP_SIZE, 0, kWithoutLowHalf) == ENOSPC;
      },
      [&](const guard::AllocationCall& call) {
        CHECK(call.fd == file.get());
        ranges.emplace_back(call.offset, call.length);
        return call.length > kMiB ? std::optional(ENOSPC) : std::nullopt;
      }));
  CHECK(ranges == decltype(ranges){{7, kMiB}, {0, kWithoutLowHalf}});
  CHECK(lseek(file.get(), 0, SEEK_END) == kMiB + 7);
}

TEST_CASE("a mask whose page never comes does not hang whoever answers", "[kernel]") {
  const bool has_userfaultfd = static_cast<bool>(Fd(static_cast<int>(syscall(SYS_userfaultfd, 0))));
  if (!runs_if(guard::can_filter_affinity_calls() && has_userfaultfd, "seccomp and userfaultfd")) return;
  CHECK(holds_under_filter({must(guard::affinity_of(0)).last()}, [] {
    const int faults = static_cast<int>(syscall(SYS_userfaultfd, 0));
    const auto size = static_cast<std::size_t>(getpagesize());
    void* page = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uffdio_api api{.api = UFFD_API};
    uffdio_register range{{reinterpret_cast<std::uintptr_t>(page), size}, UFFDIO_REGISTER_MODE_MISSING};
    return ioctl(faults, UFFDIO_API, &api) == 0 && ioctl(faults, UFFDIO_REGISTER, &range) == 0 &&
           syscall(SYS_sched_setaffinity, 0, 8, page) == 0;
  }));
}

TEST_CASE("root with a container's capabilities still answers for another user", "[kernel]") {
  const CpuSet allowed = must(guard::affinity_of(0));
  if (!runs_if(privileges().switches_users && allowed.size() >= 2, "root and two CPUs")) return;
  const pid_t pid = fork();
  if (pid == 0) {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    constexpr std::uint32_t kKept = 1U << CAP_SETUID | 1U << CAP_SETGID;
    std::array<__user_cap_data_struct, 2> capabilities{{{kKept, kKept, 0}}};
    const bool holds =
        syscall(SYS_capset, &header, capabilities.data()) == 0 && holds_under_filter({allowed.last()}, [&] {
          return setgid(65534) == 0 && setuid(65534) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0 &&
                 binding_error(0, {8191}) == EINVAL && binding_error(0, {allowed.first()}) == 0 &&
                 must(guard::affinity_of(0)) == CpuSet{allowed.last()};
        });
    _exit(holds && geteuid() == 0 ? 0 : 1);
  }
  int status = -1;
  waitpid(pid, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("a pool job that needs no setuid binds within its slot, with or without root and cgroups") {
  const CpuSet allowed = must(guard::affinity_of(0));
  if (!runs_if(allowed.size() >= 2 && guard::can_filter_affinity_calls(), "two CPUs and seccomp")) return;
  const bool has_cgroups = GENERATE(true, false);
  Keeper keeper([&](LaunchPolicy& policy) {
    policy.cgroups.enabled = has_cgroups;
    policy.no_new_privileges = true;
  });
  SupervisorLink link = keeper.start(
      "a", shell_job(fmt::format("taskset -c {} grep Cpus_allowed_list /proc/self/status", allowed.last())));
  keeper.until(link, guard::Phase::exited);
  CHECK(keeper.output("a") == fmt::format("Cpus_allowed_list:\t{}\n", allowed.first()));
}

#ifdef __x86_64__
TEST_CASE("the filter also covers 32-bit programs", "[kernel]") {
  const auto probe = [] {
    int result = 241;  // sched_setaffinity
    asm volatile("int $0x80"
                 : "+a"(result)
                 : "b"(INT32_MIN), "c"(0), "d"(0)
                 : "r8", "r9", "r10", "r11", "memory");
    return result;
  };
  const bool has_abi = holds_in_child([&] { return probe() == -ESRCH; });
  if (!runs_if(has_abi && guard::can_filter_affinity_calls(), "seccomp and the 32-bit ABI")) return;
  CHECK(holds_under_filter({0}, [&] { return probe() == -EBUSY; }));
}
#endif

TEST_CASE("a job's own CPUs keep their numbers, and a mask as wide as the slot is the slot") {
  guard::CpuAliases aliases;
  const CpuSet slot{4, 5, 6, 7};
  CHECK(aliases.translate({0, 1, 2, 3}, slot) == slot);
  CHECK(aliases.translate({1}, slot) == CpuSet{5});
  CHECK(aliases.translate({6}, slot) == CpuSet{6});
  CHECK(aliases.translate({1, 6}, slot) == CpuSet{5, 6});
  CHECK(aliases.translate({1}, {2, 3}) == CpuSet{3});
}

TEST_CASE("a stand-in gives way when the program names that CPU itself") {
  guard::CpuAliases aliases;
  const CpuSet slot{4, 5, 6, 7};
  std::vector<int> threads;
  for (const int cpu : {0, 2, 4, 6}) {
    const int given = aliases.translate({cpu}, slot).first();
    for (const auto [from, to] : aliases.take_displacements()) std::ranges::replace(threads, from, to);
    threads.push_back(given);
  }
  CHECK(threads == std::vector{5, 7, 4, 6});
  CHECK(aliases.translate({0}, slot) == CpuSet{5});
}

TEST_CASE("threads that are bound to different CPUs stay apart") {
  std::mt19937 random(1);
  const auto some_cpus = [&](int count) {
    CpuSet cpus;
    while (cpus.size() < count) cpus.insert(static_cast<int>(random() % 16));
    return cpus;
  };
  for (int round = 0; round < 500; ++round) {
    const int count = 1 + static_cast<int>(random() % 8);
    const CpuSet slot = some_cpus(count);
    CpuSet from_zero;
    CpuSet elsewhere;
    for (int cpu = 0; cpu < count; ++cpu) from_zero.insert(cpu);
    for (const int cpu : some_cpus(count)) elsewhere.insert(16 + cpu);
    for (const CpuSet& named : {from_zero, elsewhere, slot}) {
      guard::CpuAliases aliases;
      aliases.translate({slot.last()}, slot);
      std::vector<int> order(named.begin(), named.end());
      std::ranges::shuffle(order, random);
      CpuSet given;
      for (const int cpu : order) given |= aliases.translate({cpu}, slot);
      CAPTURE(slot.to_string(), named.to_string());
      REQUIRE(given == slot);
    }
  }
}

}  // namespace startd::root
