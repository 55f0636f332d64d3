#include "agent/node/host_claims.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <functional>
#include <map>
#include <utility>

#include "agent/guard/process.h"
#include "probes/base/files.h"

namespace startd::node {
namespace {

// Version 1 of the layout: the byte of a claim is OWNER * kBytesPerOwner + CPU. The first kOwners owners are
// agents on the host, and the next kOwners those inside another agent's job, which has claimed their CPUs.
constexpr std::int64_t kBytesPerOwner = CpuSet::kMaxCpus;
constexpr std::int64_t kOwnersPerNetwork = std::int64_t{1} << 29;
constexpr std::int64_t kNetworks = std::int64_t{1} << 16;
constexpr std::int64_t kOwners = kNetworks * kOwnersPerNetwork;
// Any process can take such locks, so the work that they cause is limited.
constexpr int kMaxLocksRead = 1024;
constexpr std::int64_t kMaxClaimsRead = 32768;
constexpr int kMaxClaimableCpus = 8192;  // the most that a kernel can be built for
constexpr int kTurnAttempts = 100;
constexpr useconds_t kTurnPauseMicroseconds = 1000;

// Kernels before 5.6 have no time namespaces. There, containers with networks of their own stay apart.
Fd open_claims_file() {
  Result<Fd> file = open_at(AT_FDCWD, "/proc/self/ns/time", O_RDONLY);
  return file ? *std::move(file) : open_at(AT_FDCWD, "/proc/self/ns/net", O_RDONLY).value_or({});
}

std::int64_t owner_number(std::string_view owner) {
  struct stat network {};
  stat("/proc/self/ns/net", &network);
  return static_cast<std::int64_t>(network.st_ino % kNetworks * kOwnersPerNetwork +
                                   std::hash<std::string_view>()(owner) % kOwnersPerNetwork);
}

struct flock byte_range(int type, std::int64_t start, std::int64_t end) {
  return {.l_type = static_cast<short>(type), .l_whence = SEEK_SET, .l_start = start, .l_len = end - start};
}

}  // namespace

HostClaims::Turn::Turn(HostClaims& claims) : file_(claims.file_.get()) {
  // Whoever keeps the lock delays us once, not for each job.
  int attempts = claims.turn_is_stuck_ ? 1 : kTurnAttempts;
  while (flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && --attempts > 0)
    usleep(kTurnPauseMicroseconds);
  claims.turn_is_stuck_ = attempts == 0;
}

HostClaims::Turn::~Turn() { flock(file_, LOCK_UN); }

HostClaims::HostClaims(std::string_view owner)
    : file_(open_claims_file()),
      first_owner_(std::getenv("AGENT_CPU_LIST") != nullptr ? kOwners : 0),
      owner_(first_owner_ + owner_number(owner)) {}

HostClaims HostClaims::unshared() {
  return HostClaims(fmt::format("{} {}", getpid(), guard::seconds_since_1970()));
}

std::vector<slots::Neighbour> HostClaims::of_others() const {
  std::map<std::int64_t, CpuSet> by_owner;
  std::vector<std::pair<std::int64_t, std::int64_t>> unread{
      {first_owner_ * kBytesPerOwner, owner_ * kBytesPerOwner},
      {(owner_ + 1) * kBytesPerOwner, (first_owner_ + kOwners) * kBytesPerOwner}};
  // The kernel names any one lock of a range, which leaves the parts before and after it.
  std::int64_t claims = 0;
  for (int locks = 0; !unread.empty() && locks < kMaxLocksRead && claims < kMaxClaimsRead;) {
    const auto [from, to] = unread.back();
    unread.pop_back();
    struct flock lock = byte_range(F_WRLCK, from, to);
    if (from == to || fcntl(file_.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) continue;
    ++locks;
    const std::int64_t start = std::max<std::int64_t>(lock.l_start, from);
    const std::int64_t end = lock.l_len == 0 ? to : std::min<std::int64_t>(lock.l_start + lock.l_len, to);
    unread.insert(unread.end(), {{from, start}, {end, to}});
    const std::int64_t owner = start / kBytesPerOwner;
    const std::int64_t cpus_end = std::min<std::int64_t>(end - owner * kBytesPerOwner, kMaxClaimableCpus);
    for (std::int64_t cpu = start % kBytesPerOwner; cpu < cpus_end; ++cpu, ++claims)
      by_owner[owner].insert(static_cast<int>(cpu));
  }
  std::vector<slots::Neighbour> others;
  others.reserve(by_owner.size());
  for (auto& [owner, cpus] : by_owner)
    others.push_back({std::move(cpus), owner / kOwnersPerNetwork != owner_ / kOwnersPerNetwork});
  return others;
}

void HostClaims::claim(const CpuSet& cpus) {
  for (const int cpu : (cpus | claimed_) - (cpus & claimed_)) {
    const std::int64_t byte = owner_ * kBytesPerOwner + cpu;
    struct flock lock = byte_range(cpus.contains(cpu) ? F_RDLCK : F_UNLCK, byte, byte + 1);
    fcntl(file_.get(), F_OFD_SETLK, &lock);
  }
  claimed_ = cpus;
}

}  // namespace startd::node
