#include "agent/job/transfer/input_failure.h"

#include "probes/base/text.h"
#include "tests/unit/job/helpers.h"

namespace startd::job {

TEST_CASE("a full disk is the node's fault only if the job kept within its request") {
  const Error full = system_error(GENERATE(ENOSPC, EDQUOT), "big");
  CHECK(write_failure(full, {5 * kMiB, 5 * kMiB, kGiB}).outcome == WorkerReport::Outcome::node_fault);

  const TransferFailure greedy = write_failure(full, {100 * kMiB, kMiB, kGiB});
  CHECK(greedy.outcome == WorkerReport::Outcome::hold);
  CHECK(greedy.hold.subcode == full.code);
  CHECK(greedy.hold.reason.ends_with("the input takes at least 100 MiB, so raise request_disk from 1 MiB"));
  CHECK(write_failure(full, {2 * kGiB, 4 * kGiB, kGiB}).hold.reason.ends_with("whole disk has 1 GiB"));
  CHECK(write_failure(system_error(EROFS, "big"), {2 * kGiB}).outcome == WorkerReport::Outcome::node_fault);
}

}  // namespace startd::job
