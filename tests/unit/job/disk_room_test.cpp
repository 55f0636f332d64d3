#include "agent/job/disk_room.h"

#include <random>

#include "probes/base/text.h"
#include "tests/unit/support.h"

namespace startd::job {
namespace {

// In MiB, on a disk of 1600 with a margin of 100, and an inode for each 16 KiB.
DiskUser disk_user(std::int64_t promised, std::int64_t taken,
                   DiskUser::Stage stage = DiskUser::Stage::growing) {
  return {promised * kMiB, {taken * kMiB, 10}, stage};
}

DiskState disk_with(std::int64_t free, std::vector<DiskUser> users, std::int64_t free_inodes = 100'000) {
  return {{{free * kMiB, free_inodes}, {1600 * kMiB, 102'400}}, std::move(users)};
}

int culprit_on(const DiskState& disk) {
  const std::optional<DiskCulprit> culprit = find_culprit(disk);
  return culprit ? static_cast<int>(culprit->user) : -1;
}

DiskUser wishing(std::int64_t promised, std::int64_t taken, std::int64_t wished) {
  DiskUser user = disk_user(promised, taken);
  user.wished_bytes = wished * kMiB;
  return user;
}

}  // namespace

TEST_CASE("a wish for room is granted once it is known to harm nobody") {
  using enum WishAnswer;
  const DiskUser neighbour = disk_user(500, 0);
  const DiskUser leaving = disk_user(0, 1000, DiskUser::Stage::leaving);
  const std::tuple<std::string_view, DiskState, std::int64_t, bool, WishAnswer> cases[] = {
      {"room is left", disk_with(1600, {neighbour, wishing(1, 0, 1000)}), 0, false, grant},
      {"it may be short", disk_with(1600, {neighbour, wishing(1, 0, 1200)}), 0, false, survey},
      {"and has held nobody", disk_with(1600, {neighbour, wishing(1, 0, 1200)}), 0, true, grant},
      {"another's does not hold it up", disk_with(600, {leaving, wishing(1, 0, 10), wishing(900, 0, 900)}), 0,
       false, grant},
      {"a small step", disk_with(400, {neighbour, wishing(1, 0, 10)}), 0, false, grant},
      {"alone", disk_with(600, {leaving, wishing(1, 0, 590)}), 0, false, grant},
      {"the last grant may not show yet", disk_with(1600, {neighbour, wishing(1, 0, 10)}), 600, false, wait},
      {"but was small", disk_with(1600, {neighbour, wishing(1, 0, 10)}), 10, false, grant},
      {"its room is on its way back", disk_with(600, {leaving, wishing(900, 0, 900)}), 0, true, wait},
      {"that would not be enough", disk_with(100, {leaving, wishing(900, 0, 1200)}), 0, true, grant},
  };
  for (const auto& [name, disk, just_granted, is_surveyed, answer] : cases) {
    CAPTURE(name);
    CHECK(answer_to_wish(disk, 1, just_granted * kMiB, is_surveyed) == answer);
  }
}

TEST_CASE("a wish counts as taken, for whoever has made it") {
  const DiskState greedy = with_wishes_granted(disk_with(1600, {disk_user(500, 0), wishing(1, 0, 1500)}));
  REQUIRE(culprit_on(greedy) == 1);
  CHECK_THAT(find_culprit(greedy)->hold.reason, Catch::Contains("asked for") && Catch::Contains("= 1501M"));
  CHECK(culprit_on(with_wishes_granted(disk_with(600, {wishing(900, 0, 900), disk_user(1, 1000)}))) == 1);
  CHECK(bytes_to_keep_free(disk_with(600, {wishing(1, 0, 900)})) == 1100 * kMiB);
}

TEST_CASE("fallocate takes only what the file lacks") {
  CHECK(guard::bytes_to_allocate(0, 100, 0, 0) == 100);
  CHECK(guard::bytes_to_allocate(0, 100, 60, 60) == 40);
  CHECK(guard::bytes_to_allocate(0, 100, 100, 30) == 70);
  CHECK(guard::bytes_to_allocate(10, 20, 100, 0) == 20);
  CHECK(guard::bytes_to_allocate(0, 100, 10, 80) == 20);
  CHECK(guard::bytes_to_allocate(500, 100, 10, 80) == 100);
  CHECK(guard::bytes_to_allocate(INT64_MAX, INT64_MAX, 0, 0) == INT64_MAX);
  CHECK(guard::bytes_to_allocate(INT64_MIN, 100, 10, 10) == 0);
  CHECK(guard::needs_no_grant(0, 0));
  CHECK(guard::needs_no_grant(100 * kMiB, 100'000 * kMiB));
  CHECK_FALSE(guard::needs_no_grant(1000 * kMiB, 100'000 * kMiB));
  CHECK_FALSE(guard::needs_no_grant(kMiB, 8000 * kMiB));
}

TEST_CASE("a job is held for its disk only if it takes room that another needs") {
  using enum DiskUser::Stage;
  const std::tuple<std::string_view, DiskState, int> cases[] = {
      {"there is room", disk_with(700, {disk_user(500, 0), disk_user(1, 900)}), -1},
      {"a quick neighbour would not find its room", disk_with(200, {disk_user(500, 0), disk_user(1, 1400)}),
       1},
      {"unless a shared input fills its request",
       disk_with(200, {{.promised_bytes = 500 * kMiB, .shared_bytes = 450 * kMiB}, disk_user(1, 1400)}), -1},
      {"a large promise that nobody fills",
       {{{5000 * kMiB, 0}, {100'000 * kMiB, 0}}, {disk_user(50'000, 0), disk_user(1, 95'000)}},
       -1},
      {"until its next part is in danger",
       {{{4000 * kMiB, 0}, {100'000 * kMiB, 0}}, {disk_user(50'000, 0), disk_user(1, 96'000)}},
       1},
      {"room runs out as it is filled", disk_with(99, {disk_user(500, 101), disk_user(1, 1400)}), 1},
      {"the rest of the promise fits", disk_with(60, {disk_user(500, 450), disk_user(1, 1090)}), -1},
      {"a small neighbour arrives", disk_with(60, {disk_user(1, 0), disk_user(1, 1540)}), -1},
      {"and has next to nothing left", disk_with(20, {disk_user(1, 0), disk_user(1, 1580)}), 1},
      {"the furthest over, not the largest", disk_with(20, {disk_user(1000, 1100), disk_user(1, 480)}), 1},
      {"alone", disk_with(0, {disk_user(1, 1600)}), -1},
      {"something else fills the disk", disk_with(0, {disk_user(500, 0), disk_user(1, 20)}), -1},
      {"and many are a little over", disk_with(0, std::vector(60, disk_user(1, 4))), -1},
      {"many fill it themselves", disk_with(0, std::vector(40, disk_user(1, 40))), 0},
      {"a hold would not be enough", disk_with(0, {disk_user(500, 0), disk_user(1, 70)}), -1},
      {"a sandbox is being removed",
       disk_with(0, {disk_user(500, 0), disk_user(1, 600), disk_user(0, 1000, leaving)}), -1},
      {"output is being sent",
       disk_with(50, {disk_user(500, 0), disk_user(1, 550), disk_user(1, 1000, finishing)}), -1},
      {"which may take too long",
       disk_with(10, {disk_user(500, 0), disk_user(1, 590), disk_user(1, 1000, finishing)}), 1},
  };
  for (const auto& [name, disk, culprit] : cases) {
    INFO(name);
    CHECK(culprit_on(disk) == culprit);
  }
}

TEST_CASE("inodes are promised in proportion to the request, where their number is fixed") {
  DiskState disk = disk_with(1500, {disk_user(800, 0), {kMiB, {kMiB, 64'000}}}, 38'000);
  CHECK(culprit_on(disk) == -1);
  disk.reading.free.inodes = 6000;
  REQUIRE(culprit_on(disk) == 1);
  CHECK(
      find_culprit(disk)->hold ==
      Hold{
          34, 104,
          "The job had 64000 files with a request_disk of 1 MiB, and the node ran short of inodes. Submit it "
          "with request_disk = 1001M or more."});
  disk.reading.free.inodes = disk.reading.size.inodes = 0;
  CHECK(culprit_on(disk) == -1);
  CHECK_FALSE(disk.reading.is_full());
}

TEST_CASE("inodes that a file system makes of its free bytes are not what runs short") {
  const std::int64_t inode_bytes = GENERATE(256, 512, 2048);
  const DiskUser many_files{800 * kMiB, {700 * kMiB, 50'000}};
  for (const std::int64_t free : {0L, 64 * kKiB, kMiB}) {
    const std::int64_t inodes = free / inode_bytes;
    const DiskReading reading{{free, inodes}, {1600 * kMiB, 50'010 + inodes}};
    CHECK(culprit_on({reading, {many_files, disk_user(800, 0)}}) == -1);
    CHECK_FALSE(is_past_promise(many_files, reading));
    CHECK(blame_for_full_disk(many_files, reading).party == Party::node);
  }
  // A fixed number still runs out on a disk with few bytes left.
  CHECK(culprit_on(disk_with(30, {{800 * kMiB, {kMiB, 102'000}}, disk_user(1, 0)}, 300)) == 0);
}

TEST_CASE("a job that is alone is surveyed only while the cache can give way") {
  DiskState disk = disk_with(90, {disk_user(1, 1000)});
  CHECK_FALSE(survey_is_due(disk, std::nullopt));
  CHECK(seconds_to_next_reading(disk, 0) == 0.01);
  disk.reading.cache_bytes = 500 * kMiB;
  CHECK(survey_is_due(disk, std::nullopt));
  CHECK(culprit_on(disk) == -1);
}

TEST_CASE("a large disk is read seldom, and its sandboxes are left alone") {
  const DiskState disk{{{kMiB << 19, 1 << 25}, {kMiB << 20, 1 << 26}}, std::vector(64, disk_user(2000, 0))};
  CHECK(seconds_to_next_reading(disk, 0) == 10);
  CHECK_FALSE(survey_is_due(disk, std::nullopt));
  CHECK_FALSE(survey_is_due(disk, DiskSurvey{.age = 1e6}));
}

TEST_CASE("no job is held in the place of one that is slow to measure, or of 0.1.0") {
  const DiskUser unknown{.promised_bytes = kMiB, .is_measured = false};
  CHECK(culprit_on(disk_with(0, {disk_user(1, 200), unknown})) == -1);
  CHECK(culprit_on(disk_with(0, {disk_user(1, 1000), unknown})) == 0);
  CHECK(culprit_on(disk_with(0, {disk_user(1, 0), {kMiB, {9000 * kMiB}, DiskUser::Stage::growing, false}})) ==
        -1);
}

TEST_CASE("the room that a failed job gives back does not spare the one that took the rest") {
  DiskState disk = disk_with(200, {disk_user(1, 1400)});
  CHECK(is_roomy(disk));
  disk.denied = {200 * kMiB, 10};
  CHECK(survey_is_due(disk, DiskSurvey{disk.reading.free, 0, true}));
  CHECK(culprit_on(disk) == 0);
}

TEST_CASE("a nearly full disk is read less often while it rests, and slow surveys are rare") {
  const DiskState disk = disk_with(10, {disk_user(800, 795), disk_user(800, 795)});
  CHECK(seconds_to_next_reading(disk, 0) == 0.01);
  CHECK(seconds_to_next_reading(disk, 60) == 0.5);
  CHECK_FALSE(has_moved(disk.reading.free, {10 * kMiB - 4096, 99'999}));
  CHECK(has_moved(disk.reading.free, {9 * kMiB, 100'000}));
  CHECK(survey_is_due(disk, DiskSurvey{disk.reading.free, 60, true, 0.1}));
  CHECK_FALSE(survey_is_due(disk, DiskSurvey{disk.reading.free, 60, true, 40}));
}

TEST_CASE("a writer of any speed is found before the disk is full, with few surveys") {
  std::mt19937 random(GENERATE(1U, 2U, 3U, 4U, 5U, 6U, 7U, 8U));
  const std::int64_t size = std::uniform_int_distribution<std::int64_t>(10'000, 2'000'000)(random) * kMiB;
  const double speed = std::uniform_real_distribution(1e8, 4e9)(random);
  const std::int64_t promised = random() % 2 == 0 ? kMiB : size / 2;
  DiskState disk{{{size, 0}, {size, 0}}, {{promised}, {kMiB}}};
  std::optional<DiskSurvey> last;
  int surveys = 0;
  while (!last || culprit_on(disk) != 1) {
    const double pause = seconds_to_next_reading(disk, 0);
    disk.reading.free.bytes -= static_cast<std::int64_t>(speed * pause);
    REQUIRE(disk.reading.free.bytes > 100 * kMiB);
    if (last) last->age += pause;
    if (!survey_is_due(disk, last)) continue;
    ++surveys;
    disk.users[1].taken.bytes = size - disk.reading.free.bytes;
    last = DiskSurvey{disk.reading.free, 0, true, 5};
  }
  CHECK(surveys <= 12);
}

TEST_CASE("a job that fails on a full disk runs again, unless it has filled the disk") {
  const DiskReading full = disk_with(0, {}).reading;
  CHECK(full.is_full());
  CHECK(blame_for_full_disk(disk_user(1, 20), full).party == Party::node);
  CHECK(blame_for_full_disk(disk_user(1000, 1000), full).party == Party::node);
  CHECK(blame_for_full_disk(disk_user(1, 1000), full).party == Party::job);
  const DiskUser small_files{100 * kMiB, {50 * kMiB, 20'000}};
  CHECK(blame_for_full_disk(small_files, disk_with(0, {}, 80'000).reading).party == Party::node);
}

}  // namespace startd::job
