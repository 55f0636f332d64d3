#include "tests/unit/placement/machines.h"

namespace startd::placement {

TEST_CASE("fixed slots are aligned with the hardware") {
  const auto divide = [](const probes::Topology& topology, const std::vector<int>& sizes,
                         Unit unit = Unit::kThread) {
    return listed(Placer(topology, unit).divide(sizes, topology.cpus));
  };
  CHECK(divide(two_sockets(), {16, 16}) == "0-15 16-31");
  CHECK(divide(two_sockets(), {8, 8}, Unit::kCore) == "0-15 16-31");
  CHECK(divide(two_sockets(), {4, 8, 4, 16}) == "24-27 16-23 28-31 0-15");
  CHECK(divide(two_sockets(), {0, 2, -1}) == "- 0-1 -");
  CHECK(divide(synthetic("pack:2 numa:2 core:2 pu:2"), {8, 8}) == "0-7 8-15");
  CHECK(divide(synthetic("pack:2 l3:3 core:1 pu:2"), {6, 6}) == "0-5 6-11");

  const probes::Topology small = synthetic("pack:2 numa:1 core:2 pu:2");
  CHECK(divide(small, {1, 1, 1, 1, 1, 1}) == "0 2 4 6 1 3");
  CHECK(divide(small, {1, 1, 1, 1}, Unit::kCore) == "0-1 2-3 4-5 6-7");
  CHECK(divide(small, {4, 4, 4, 4}) == "0-3 4-7 0-3 4-7");
  CHECK(divide(small, {1, 100}) == "0 0-7");
}

TEST_CASE("a slot layout covers CPUs under no node or cache, and none twice") {
  const auto partition = [](const probes::Topology& topology, Layout layout, std::string_view reserved = "") {
    return listed(Placer(topology, Unit::kThread).partition(layout, topology.cpus - cpus(reserved)));
  };
  CHECK(partition(two_sockets(), Layout::kMachine) == "0-31");
  CHECK(partition(two_sockets(), Layout::kSocket) == "0-15 16-31");
  CHECK(partition(two_sockets(), Layout::kL3, "0-8") == "9-15 16-23 24-31");
  CHECK(partition(hybrid(), Layout::kKind) == "4-7 0-3 8-9");
  CHECK(partition(hybrid(), Layout::kL3) == "0-7 8-9");
  CHECK(partition(ragged(), Layout::kNuma) == "2-4 70-72 130-132,200");
  CHECK(partition(ragged(), Layout::kL3) == "2-4,70-72 130-132,200");
}

}  // namespace startd::placement
