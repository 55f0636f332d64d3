#include "agent/job/disk_room.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "agent/node/job_outcome.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

using guard::Room;
using DiskStage = DiskUser::Stage;

struct Dimension {
  std::int64_t Room::*of;
  double fastest_per_second;
  double largest_margin;
  double largest_reserve;  // promised room beyond this is lent until the free room comes down to it
};

constexpr Dimension kBytes{&Room::bytes, 4e9, 1 << 30, 4.0 * (1 << 30)};
constexpr Dimension kInodes{&Room::inodes, 200'000, 100'000, 0};
constexpr std::array kDimensions{kBytes, kInodes};

constexpr double kShortestReadingPause = 0.01;
constexpr double kLongestReadingPause = 10;
// Of the free room, what may go between two surveys.
constexpr double kStep = 1.0 / 8;
constexpr double kLongestPauseAtRest = 0.5;
// XFS and ZFS make inodes of free bytes, at most this many for each, so their number shrinks as they fill.
constexpr double kLargestInodeBytes = 2048;

// One dimension of a file system. Real numbers, since requests can add up to anything.
class Balance {
 public:
  Balance(const DiskReading& reading, const Dimension& dimension)
      : reading_(reading), dimension_(dimension) {}

  double of(const Room& room) const { return static_cast<double>(room.*dimension_.of); }
  bool is_bytes() const { return dimension_.of == kBytes.of; }
  // Inodes do only while they could run out first.
  bool counts() const {
    return of(reading_.size) > 0 && reading_.size.bytes > 0 &&
           (is_bytes() || free() * kLargestInodeBytes < static_cast<double>(reading_.free.bytes));
  }
  double free() const { return of(reading_.free); }
  double margin() const { return std::min(of(reading_.size) / 16, dimension_.largest_margin); }
  double bytes_each() const { return static_cast<double>(reading_.size.bytes) / of(reading_.size); }
  double promise(const DiskUser& user) const {
    return static_cast<double>(user.promised_bytes) / bytes_each();
  }
  double excess(const DiskUser& user) const { return std::max(0.0, of(user.taken) - promise(user)); }
  double owed(const DiskUser& user) const {
    return std::max(0.0, promise(user) - of(user.taken) - of({user.shared_bytes, 0}));
  }
  // Most jobs set no request and are a little over it. That is not what fills a disk.
  bool matters(double excess) const { return excess > 0 && excess >= margin() / 2; }
  double reserve() const { return std::max(margin(), dimension_.largest_reserve); }
  // By the requests alone, since a job may have deleted files since it was measured.
  double low_mark(const DiskState& disk) const {
    double promises = 0;
    for (const DiskUser& user : disk.users) promises += user.stage == DiskStage::growing ? promise(user) : 0;
    return std::clamp(promises, margin(), reserve());
  }
  bool is_low(const DiskState& disk) const { return free() - of(disk.denied) < low_mark(disk); }

  // By how much the free room falls short of what the jobs have yet to fill, counted up to `most`.
  double deficit(const DiskState& disk, double most) const {
    double soon = free() - of(disk.denied);
    double promises_less_returns = 0;
    for (const DiskUser& user : disk.users) {
      if (user.stage == DiskStage::growing) promises_less_returns += owed(user);
      if (user.stage == DiskStage::finishing) promises_less_returns -= of(user.taken);
      if (user.stage == DiskStage::leaving) soon += of(user.taken);
    }
    return std::clamp(promises_less_returns, margin() / 4, most) - soon;
  }

  // The most that a job can be over which has not been measured.
  double hidden_excess(const DiskState& disk) const {
    double unexplained = of(reading_.size) - free();
    for (const DiskUser& user : disk.users) unexplained -= user.is_measured ? of(user.taken) : 0;
    double most = 0;
    for (const DiskUser& user : disk.users) {
      if (!user.is_measured && user.stage == DiskStage::growing)
        most = std::max(most, unexplained - promise(user));
    }
    return most;
  }

 private:
  const DiskReading& reading_;
  const Dimension& dimension_;
};

template <typename Test>
bool in_any_dimension(const DiskReading& reading, Test test) {
  return std::ranges::any_of(kDimensions, [&](const Dimension& dimension) {
    const Balance balance(reading, dimension);
    return balance.counts() && test(balance);
  });
}

std::ptrdiff_t growing_jobs(const DiskState& disk) {
  return std::ranges::count(disk.users, DiskStage::growing, &DiskUser::stage);
}

bool has_neighbours(const DiskState& disk) { return growing_jobs(disk) > (disk.denied == Room() ? 1 : 0); }

Hold hold_for_room(const DiskUser& user, const DiskReading& reading, const Dimension& dimension) {
  const Balance balance(reading, dimension);
  const auto needed_mib = static_cast<std::int64_t>(balance.of(user.taken) * balance.bytes_each() / kMiB) + 1;
  const std::string request = format_size(user.promised_bytes);
  const std::string what =
      balance.is_bytes()
          ? fmt::format("{} {} of disk with a request_disk of {}, and the node ran short of room",
                        user.wished_bytes > 0 ? "asked for" : "used", format_size(user.taken.bytes), request)
          : fmt::format("had {} files with a request_disk of {}, and the node ran short of inodes",
                        user.taken.inodes, request);
  return {node::kHeldOutOfResources, hold_code::kOutOfDiskSubcode,
          fmt::format("The job {}. Submit it with request_disk = {}M or more.", what, needed_mib)};
}

}  // namespace

bool DiskReading::is_full() const {
  return in_any_dimension(*this,
                          [](const Balance& balance) { return balance.free() < balance.of(guard::kNoRoom); });
}

bool is_roomy(const DiskState& disk) {
  const bool cache_can_help = disk.reading.cache_bytes > 0 && growing_jobs(disk) > 0;
  return !in_any_dimension(disk.reading, [&](const Balance& balance) {
    return (has_neighbours(disk) || (cache_can_help && balance.is_bytes())) && balance.is_low(disk);
  });
}

bool has_moved(const Room& earlier, const Room& free) {
  return std::ranges::any_of(kDimensions, [&](const Dimension& dimension) {
    return std::abs(earlier.*dimension.of - free.*dimension.of) > earlier.*dimension.of / 64;
  });
}

double seconds_to_next_reading(const DiskState& disk, double seconds_at_rest) {
  double seconds = kLongestReadingPause;
  for (const Dimension& dimension : kDimensions) {
    const Balance balance(disk.reading, dimension);
    // Also for a job that is alone: its input may have gone into the cache since this reading.
    if (!balance.counts() || growing_jobs(disk) == 0) continue;
    const double room = std::max(balance.free() - balance.low_mark(disk), balance.free() * kStep);
    seconds = std::min(seconds, room / dimension.fastest_per_second);
  }
  return std::max(seconds, std::clamp(seconds_at_rest / 32, kShortestReadingPause, kLongestPauseAtRest));
}

// A job that fills its own request looks like one that takes another's room, until it is measured again. One
// that has deleted files is owed more than it seems.
bool survey_is_due(const DiskState& disk, const std::optional<DiskSurvey>& last) {
  if (is_roomy(disk)) return false;
  if (!last || disk.denied != Room() || last->age >= std::max(30.0, 100 * last->duration)) return true;
  return in_any_dimension(disk.reading, [&](const Balance& balance) {
    if (!balance.is_low(disk)) return false;
    const double before = balance.of(last->free);
    if (balance.free() < before * (1 - kStep)) return true;
    return (balance.free() < before || !last->had_same_jobs) &&
           last->age >= std::max(1.0, 20 * last->duration);
  });
}

bool fills_too_fast(const DiskState& disk, const Room& earlier, double seconds, double last_survey_duration) {
  const double horizon = 5 + 2 * last_survey_duration;
  return in_any_dimension(disk.reading, [&](const Balance& balance) {
    return (balance.of(earlier) - balance.free()) * horizon > balance.free() * seconds;
  });
}

std::int64_t bytes_to_keep_free(const DiskState& disk) {
  const Balance balance(disk.reading, kBytes);
  if (!balance.counts()) return 0;
  double bytes = 2 * balance.margin();
  for (const DiskUser& user : disk.users) {
    if (user.stage == DiskStage::growing)
      bytes += std::max(balance.owed(user), balance.of({user.wished_bytes, 0}));
  }
  return static_cast<std::int64_t>(std::min(bytes, 0x1p62));
}

bool is_past_promise(const DiskUser& user, const DiskReading& reading) {
  return in_any_dimension(reading, [&](const Balance& balance) { return balance.excess(user) > 0; });
}

DiskState with_wishes_granted(DiskState disk) {
  for (DiskUser& user : disk.users) {
    user.taken.bytes += user.wished_bytes;
    disk.reading.free.bytes -= user.wished_bytes;
  }
  return disk;
}

// A step as small as a writer takes between two surveys needs no more care than that.
WishAnswer answer_to_wish(DiskState disk, std::size_t user, std::int64_t just_granted, bool is_surveyed) {
  const std::int64_t wished = disk.users.at(user).wished_bytes;
  const std::int64_t free = disk.reading.free.bytes;
  const auto is_large = [free](std::int64_t bytes) {
    return bytes > 0 && static_cast<double>(bytes) > kStep * static_cast<double>(free);
  };
  if (is_large(just_granted)) return WishAnswer::wait;
  const std::int64_t left = disk.reading.free.bytes -= wished;
  if (!is_surveyed && is_large(wished) && !is_roomy(disk)) return WishAnswer::survey;
  std::int64_t returning = 0;
  for (const DiskUser& other : disk.users)
    returning += other.stage != DiskStage::growing && other.wished_bytes == 0 ? other.taken.bytes : 0;
  const bool fits_only_later = left < guard::kNoRoom.bytes && left + returning >= guard::kNoRoom.bytes;
  return fits_only_later ? WishAnswer::wait : WishAnswer::grant;
}

std::optional<DiskCulprit> find_culprit(const DiskState& disk) {
  for (const Dimension& dimension : kDimensions) {
    const Balance balance(disk.reading, dimension);
    if (!balance.counts() || !has_neighbours(disk)) continue;
    const auto excess = [&](const DiskUser& user) {
      return user.stage == DiskStage::growing && user.is_measured ? balance.excess(user) : 0;
    };
    double total = 0;
    for (const DiskUser& user : disk.users) total += excess(user);
    const auto holding_cures = [&](double most) {
      const double deficit = balance.deficit(disk, most);
      return deficit > 0 && total >= deficit;
    };
    // Where others have taken promised room, a hold can still save the margin.
    if (!holding_cures(balance.reserve()) && !holding_cures(balance.margin())) continue;
    const auto furthest = std::ranges::max_element(disk.users, {}, excess);
    const bool jobs_are_the_cause =
        balance.matters(excess(*furthest)) || total >= balance.of(disk.reading.size) / 4;
    if (!jobs_are_the_cause || excess(*furthest) < balance.hidden_excess(disk)) continue;
    return DiskCulprit{static_cast<std::size_t>(furthest - disk.users.begin()),
                       hold_for_room(*furthest, disk.reading, dimension)};
  }
  return std::nullopt;
}

Verdict blame_for_full_disk(const DiskUser& user, const DiskReading& reading) {
  for (const Dimension& dimension : kDimensions) {
    const Balance balance(reading, dimension);
    // The reading may be from before the job wrote.
    if (balance.counts() && balance.matters(balance.excess(user)) &&
        balance.free() - balance.of(user.taken) < balance.margin())
      return {Party::job, hold_for_room(user, reading, dimension)};
  }
  return {Party::node,
          {node::kHeldOutOfResources, hold_code::kOutOfDiskSubcode,
           "the job failed while others had filled the node's disk"}};
}

}  // namespace startd::job
