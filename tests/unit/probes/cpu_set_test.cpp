#include "probes/cpu/cpu_set.h"

#include <random>
#include <set>

#include "tests/unit/support.h"

namespace startd {

TEST_CASE("walking a CPU set finds its members, however far apart") {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    const auto width = 1 + random() % 1000;
    std::set<int> members;
    CpuSet cpus;
    for (auto left = random() % 6; left > 0; --left)
      cpus.insert(*members.insert(static_cast<int>(random() % width)).first);
    if (!members.empty() && round % 3 == 0) cpus.erase(members.extract(*members.rbegin()).value());
    std::vector<int> walked;
    for (const int cpu : cpus) walked.push_back(cpu);
    REQUIRE(walked == std::vector(members.begin(), members.end()));
  }
}

}  // namespace startd
