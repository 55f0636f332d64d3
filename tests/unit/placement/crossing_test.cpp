#include <algorithm>

#include "tests/unit/placement/machines.h"

namespace startd::placement {
namespace {

Holding portable(std::string_view list, std::int64_t mib = 100) { return {cpus(list), true, mib}; }

// On nodes of four threads: 0-3, 4-7 and so on.
Placement place_on_small_nodes(int nodes, const std::vector<Holding>& holdings, Request request) {
  const probes::Topology topology = synthetic(fmt::format("pack:{} numa:1 l3:1 core:2 pu:2", nodes));
  request.allowed = topology.cpus;
  return test::must(Placer(topology, Unit::kThread).place(holdings, request));
}

std::string crossings_in(Placement placed) {
  std::erase_if(placed.moves, [](const Move& move) { return !move.crosses; });
  return listed(placed.moves);
}

}  // namespace

TEST_CASE("a one-CPU job crosses to keep a wide job whole") {
  const Placement placed =
      place_on_small_nodes(2, {portable("0"), portable("2"), portable("4")}, {.count = 4});
  CHECK(placed.cpus == cpus("4-7"));
  CHECK(crossings_in(placed) == "2>1");
  CHECK(placed.why.ends_with("moves 1 one-CPU job, 1 to another node"));
}

TEST_CASE("no job crosses in vain") {
  SECTION("a node has room") {
    CHECK(crossings_in(place_on_small_nodes(2, {pinned("0-1"), portable("2"), portable("4")}, {.count = 2}))
              .empty());
  }
  SECTION("the wide job would be split all the same") {
    const std::vector holdings{pinned("0"), portable("2"), movable("4"), portable("6")};
    CHECK(crossings_in(place_on_small_nodes(2, holdings, {.count = 4})).empty());
  }
}

TEST_CASE("a job crosses only to a node with the memory for it") {
  const std::vector holdings{portable("0", 500), portable("4", 200), portable("6", 200)};
  const auto with_spare = [&](std::int64_t first, std::int64_t second) {
    return place_on_small_nodes(
        2, holdings, {.count = 4, .spare_mib = [=](int node) { return node == 0 ? first : second; }});
  };
  CHECK(with_spare(0, 500).cpus == cpus("0-3"));
  CHECK(with_spare(400, 499).cpus == cpus("4-7"));
  CHECK(crossings_in(with_spare(399, 499)).empty());
}

TEST_CASE("the job with the least memory crosses") {
  const probes::Topology topology = synthetic("pack:2 numa:1 l3:1 core:4 pu:1");
  const std::vector holdings{portable("0", 900), portable("1", 100), pinned("4-5")};
  const Placement placed = test::must(Placer(topology, Unit::kThread).place(holdings, {3, topology.cpus}));
  CHECK(crossings_in(placed) == "1>6");
}

TEST_CASE("on a nearly full machine jobs cross to keep the last whole node") {
  std::vector holdings{pinned("0-3"), pinned("4-7"), pinned("8-9"), portable("10"), portable("11")};
  CHECK(place_on_small_nodes(4, holdings, {.count = 2}).cpus == cpus("10-11"));
  holdings.erase(holdings.begin());
  CHECK(crossings_in(place_on_small_nodes(4, holdings, {.count = 2})).empty());
}

}  // namespace startd::placement
