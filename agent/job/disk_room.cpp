#include "agent/job/disk_room.h"

#include <algorithm>
#include <array>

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
};

constexpr Dimension kBytes{&Room::bytes, 4e9, 1 << 30};
constexpr Dimension kInodes{&Room::inodes, 200'000, 100'000};
constexpr std::array kDimensions{kBytes, kInodes};

constexpr double kShortestReadingPause = 0.01;
constexpr double kLongestReadingPause = 10;
// Of the free room, what may go between two surveys.
constexpr double kStep = 1.0 / 8;
constexpr double kSecondsToMeasureAFile = 5e-6;

// One dimension of a file system. Real numbers, since requests can add up to anything.
class Balance {
 public:
  Balance(const DiskReading& reading, const Dimension& dimension)
      : reading_(reading), dimension_(dimension) {}

  double of(const Room& room) const { return static_cast<double>(room.*dimension_.of); }
  bool counts() const { return of(reading_.size) > 0 && reading_.size.bytes > 0; }
  double free() const { return of(reading_.free); }
  double margin() const { return std::min(of(reading_.size) / 16, dimension_.largest_margin); }
  double bytes_each() const { return static_cast<double>(reading_.size.bytes) / of(reading_.size); }
  double promise(const DiskUser& user) const {
    return static_cast<double>(user.promised_bytes) / bytes_each();
  }
  double excess(const DiskUser& user) const { return std::max(0.0, of(user.taken) - promise(user)); }
  double owed(const DiskUser& user) const { return std::max(0.0, promise(user) - of(user.taken)); }
  // Most jobs set no request and are a little over it. That is not what fills a disk.
  bool matters(double excess) const { return excess > 0 && excess >= margin() / 2; }

  // Below 0, room is short.
  double spare(const std::vector<DiskUser>& users) const {
    double soon = free();
    double promises_less_returns = 0;
    for (const DiskUser& user : users) {
      if (user.stage == DiskStage::growing) promises_less_returns += owed(user);
      if (user.stage == DiskStage::finishing) promises_less_returns -= of(user.taken);
      if (user.stage == DiskStage::leaving) soon += of(user.taken);
    }
    return soon - std::max(promises_less_returns, 0.0) - margin();
  }

  // If every job had yet to write all.
  double least_spare(const std::vector<DiskUser>& users) const {
    double room = free() - margin();
    for (const DiskUser& user : users) room -= user.stage == DiskStage::growing ? promise(user) : 0;
    return room;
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

bool has_neighbours(const DiskState& disk) {
  return std::ranges::count(disk.users, DiskStage::growing, &DiskUser::stage) > 1;
}

double seconds_to_survey(const DiskState& disk) {
  double files = 0;
  for (const DiskUser& user : disk.users) files += static_cast<double>(user.taken.inodes);
  return files * kSecondsToMeasureAFile;
}

Hold hold_for_room(const DiskUser& user, const DiskReading& reading, const Dimension& dimension) {
  const Balance balance(reading, dimension);
  const auto needed_mib = static_cast<std::int64_t>(balance.of(user.taken) * balance.bytes_each() / kMiB) + 1;
  const std::string request = format_size(user.promised_bytes);
  const std::string what =
      dimension.of == kBytes.of
          ? fmt::format("used {} of disk with a request_disk of {}, and the node ran short of room",
                        format_size(user.taken.bytes), request)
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
  return !has_neighbours(disk) || !in_any_dimension(disk.reading, [&](const Balance& balance) {
    return balance.least_spare(disk.users) < 0;
  });
}

double seconds_to_next_reading(const DiskState& disk) {
  double seconds = kLongestReadingPause;
  for (const Dimension& dimension : kDimensions) {
    const Balance balance(disk.reading, dimension);
    if (!balance.counts() || !has_neighbours(disk)) continue;
    const double room = std::max(balance.spare(disk.users), balance.free() * kStep);
    seconds = std::min(seconds, room / dimension.fastest_per_second);
  }
  return std::max(seconds, kShortestReadingPause);
}

// A job that fills its own request looks like one that takes another's room, until it is measured again. One
// that has deleted files is owed more than it seems.
bool survey_is_due(const DiskState& disk, const std::optional<DiskSurvey>& last) {
  if (is_roomy(disk)) return false;
  const double cost = seconds_to_survey(disk);
  if (last && last->age >= std::max(30.0, 500 * cost)) return true;
  return in_any_dimension(disk.reading, [&](const Balance& balance) {
    if (!last) return balance.least_spare(disk.users) < 0;
    if (balance.spare(disk.users) >= 0) return false;
    const double before = balance.of(last->free);
    if (balance.free() < before * (1 - kStep)) return true;
    return (balance.free() < before || !last->had_same_jobs) && last->age >= std::max(1.0, 100 * cost);
  });
}

bool fills_too_fast(const DiskState& disk, const Room& earlier, double seconds) {
  const double horizon = 5 + 4 * seconds_to_survey(disk);
  return in_any_dimension(disk.reading, [&](const Balance& balance) {
    return (balance.of(earlier) - balance.free()) * horizon > balance.free() * seconds;
  });
}

std::int64_t bytes_to_keep_free(const DiskState& disk) {
  const Balance balance(disk.reading, kBytes);
  if (!balance.counts()) return 0;
  double bytes = 2 * balance.margin();
  for (const DiskUser& user : disk.users) bytes += user.stage == DiskStage::growing ? balance.owed(user) : 0;
  return static_cast<std::int64_t>(std::min(bytes, 0x1p62));
}

bool is_past_promise(const DiskUser& user, const DiskReading& reading) {
  return in_any_dimension(reading, [&](const Balance& balance) { return balance.excess(user) > 0; });
}

std::optional<DiskCulprit> find_culprit(const DiskState& disk) {
  for (const Dimension& dimension : kDimensions) {
    const Balance balance(disk.reading, dimension);
    if (!balance.counts() || !has_neighbours(disk) || balance.spare(disk.users) >= 0) continue;
    const auto excess = [&](const DiskUser& user) {
      return user.stage == DiskStage::growing ? balance.excess(user) : 0;
    };
    double total = 0;
    for (const DiskUser& user : disk.users) total += excess(user);
    if (!balance.matters(total)) continue;
    const auto furthest = std::ranges::max_element(disk.users, {}, excess);
    return DiskCulprit{static_cast<std::size_t>(furthest - disk.users.begin()),
                       hold_for_room(*furthest, disk.reading, dimension)};
  }
  return std::nullopt;
}

Verdict blame_for_full_disk(const DiskUser& user, const DiskReading& reading) {
  for (const Dimension& dimension : kDimensions) {
    const Balance balance(reading, dimension);
    if (balance.counts() && balance.matters(balance.excess(user)))
      return {Party::job, hold_for_room(user, reading, dimension)};
  }
  return {Party::node,
          {node::kHeldOutOfResources, hold_code::kOutOfDiskSubcode,
           "the job failed while others had filled the node's disk"}};
}

}  // namespace startd::job
