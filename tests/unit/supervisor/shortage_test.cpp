#include "agent/guard/shortage.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "probes/base/text.h"
#include "tests/unit/support.h"

namespace startd::guard {
namespace {

constexpr pid_t kShell = 10, kChild = 11;
constexpr int kExited137 = 137 << 8;

ShortageWitness witness_of_large_child() {
  ShortageWitness witness(5, kShell);
  CHECK_FALSE(witness.lost_a_process(1, 5, {{kShell, kMiB}, {kChild, 200 * kMiB}}));
  return witness;
}

}  // namespace

TEST_CASE("a large child that vanishes with a kill was its victim") {
  CHECK(witness_of_large_child().lost_a_process(2, 6, {{kShell, kMiB}}));
  CHECK(witness_of_large_child().lost_a_process(2, 6, {{kShell, kMiB}, {kChild, 0}}));
  CHECK(witness_of_large_child().ended_it(2, 6, 0, 200 * kMiB));
}

TEST_CASE("without a kill, no end is a shortage") {
  CHECK_FALSE(witness_of_large_child().lost_a_process(2, 5, {{kShell, kMiB}}));
  CHECK_FALSE(witness_of_large_child().ended_it(2, 5, SIGKILL, 200 * kMiB));
}

TEST_CASE("a job that outlives a neighbour's kill ends as it likes") {
  ShortageWitness witness = witness_of_large_child();
  CHECK_FALSE(witness.lost_a_process(2, 6, {{kShell, kMiB}, {kChild, 200 * kMiB}}));
  CHECK_FALSE(witness.lost_a_process(3, 6, {{kShell, kMiB}}));
  CHECK_FALSE(ShortageWitness(witness).ended_it(4, 6, 0, 200 * kMiB));
  CHECK_FALSE(witness.ended_it(400, 6, kExited137, 200 * kMiB));
}

TEST_CASE("a process that no look has seen is known by its status or its size") {
  CHECK(ShortageWitness(5, kShell).ended_it(1, 6, SIGKILL, kMiB));
  CHECK(ShortageWitness(5, kShell).ended_it(1, 6, kExited137, kMiB));
  CHECK(ShortageWitness(5, kShell).ended_it(1, 6, 0, 200 * kMiB));
  CHECK_FALSE(ShortageWitness(5, kShell).ended_it(1, 6, 0, 10 * kMiB));
}

TEST_CASE("a look that finds only the kill does not hide a victim that grew between looks") {
  ShortageWitness witness(5, kShell);
  CHECK_FALSE(witness.lost_a_process(1, 6, {{kShell, kMiB}}));
  CHECK(ShortageWitness(witness).ended_it(1.1, 6, 0, 200 * kMiB));
  CHECK_FALSE(witness.ended_it(10, 6, 0, 200 * kMiB));
}

TEST_CASE("a process is doomed from the moment of its SIGKILL", "[kernel]") {
  const pid_t child = fork();
  if (child == 0) _exit(pause());
  REQUIRE(child > 0);
  CHECK_FALSE(is_doomed(child));
  kill(child, SIGKILL);
  CHECK(is_doomed(child));
  waitpid(child, nullptr, 0);
}

}  // namespace startd::guard
