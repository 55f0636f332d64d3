#include "agent/root/supervisor/pacing.h"

#include "tests/unit/support.h"

namespace startd::root {

TEST_CASE("the lease runs from when a daemon last read, whether it is connected or not") {
  DaemonLease lease(80);
  lease.connected(1000);
  CHECK(lease.next_look() == 1010);
  lease.looked(1010, true);
  CHECK_FALSE(lease.is_over(5000));
  SECTION("it exits") {
    lease.disconnected(1015);
    CHECK_FALSE(lease.is_over(1094));
    CHECK(lease.is_over(1095));
  }
  SECTION("it hangs, and is killed later") {
    lease.looked(1020, false);
    CHECK_FALSE(lease.is_over(1089));
    CHECK(lease.is_over(1090));
    lease.disconnected(1080);
    CHECK(lease.is_over(1090));
  }
  SECTION("it hangs for a while") {
    lease.looked(1020, false);
    lease.looked(1080, true);
    CHECK_FALSE(lease.is_over(1200));
  }
}

TEST_CASE("a worker waits out a job only after a short one") {
  CHECK(worker_standby_seconds(0) == kStandbySeconds);
  CHECK(worker_standby_seconds(3) > 2 * 3);
  CHECK(worker_standby_seconds(3600) == kStandbySeconds);
}

TEST_CASE("a sandbox is measured less often the older and the larger it is") {
  CHECK(pause_after_measuring(2, 5) == 1);
  CHECK(pause_after_measuring(3600, 5) == 60);
  CHECK(pause_after_measuring(2, 100'000) == 200);
  CHECK(pause_after_measuring(3600, 10'000'000) == 300);
}

}  // namespace startd::root
