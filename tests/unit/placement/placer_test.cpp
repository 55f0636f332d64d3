#include "tests/unit/placement/machines.h"

namespace startd::placement {
namespace {

struct PlaceCase {
  std::string situation;
  std::vector<Holding> holdings;
  Request request;  // an empty allowed set stands for the whole machine
  std::string cpus;
  std::string moves;
};

void check_cases(const probes::Topology& topology, Unit unit, const std::vector<PlaceCase>& cases) {
  const Placer placer(topology, unit);
  for (PlaceCase row : cases) {
    INFO(row.situation);
    if (row.request.allowed.empty()) row.request.allowed = topology.cpus;
    const Placement placed = test::must(placer.place(row.holdings, row.request));
    CHECK(placed.cpus.to_string() == row.cpus);
    CHECK(listed(placed.moves) == row.moves);
  }
}

}  // namespace

TEST_CASE("a wide job gets whole cores in the smallest domain that fits") {
  check_cases(
      two_sockets(), Unit::kThread,
      {{"an empty machine", {}, {4}, "0-3"},
       {"the tightest L3 group", {pinned("24-27")}, {4}, "28-31"},
       {"another L3 group before two", {pinned("0-3")}, {8}, "8-15"},
       {"another node before two", {pinned("0-1")}, {16}, "16-31"},
       {"one node before whole L3 groups", {pinned("0-1,8-9,16-23")}, {12}, "2-7,10-15"},
       {"two nodes if it must", {pinned("0-7"), pinned("16-23")}, {16}, "8-15,24-31"},
       {"no core of a pinned job", {pinned("0"), pinned("3")}, {4}, "4-7"},
       {"half cores if nothing else is left", {pinned("0,2,4-31")}, {2}, "1,3"},
       {"an odd thread on a core of its own", {pinned("0-2")}, {3}, "4-6"},
       {"only allowed CPUs", {}, {4, cpus("6-9,17-31")}, "18-21"},
       {"near its GPU", {pinned("0-3")}, {.count = 4, .near = cpus("16-31")}, "16-19"},
       {"far if there is no room near", {pinned("16-29")}, {.count = 4, .near = cpus("16-31")}, "0-3"},
       {"unknown CPUs are ignored", {pinned("0-1,900"), movable("901")}, {2, cpus("0-999")}, "2-3"}});
}

TEST_CASE("one-CPU jobs step aside within their node") {
  check_cases(two_sockets(), Unit::kThread,
              {{"to idle cores", {movable("0"), pinned("8-11"), pinned("16-31")}, {8}, "0-7", "0>12"},
               {"doubling up if need be",
                {movable("0"), movable("2"), pinned("8-13"), pinned("16-31")},
                {8},
                "0-7",
                "0>14 1>15"},
               {"not if idle cores serve as well", {movable("0"), movable("4")}, {4}, "2-3,6-7"},
               {"never to another node", {movable("0"), pinned("16-29")}, {16}, "2-15,30-31"},
               {"never a pinned one", {pinned("0"), pinned("8"), pinned("16-31")}, {8}, "2-7,10-11"},
               {"never a wider one", {movable("0-1"), movable("8-9"), pinned("16-31")}, {8}, "2-7,10-11"},
               {"never another slot's", {movable("0")}, {2, cpus("1-2")}, "1-2"}});
}

TEST_CASE("a one-CPU job gets an idle core") {
  const std::vector<Holding> half_cores{pinned("0,2,4,6,8,10,12,14")};
  check_cases(
      two_sockets(), Unit::kThread,
      {{"beside the other jobs", {pinned("24-27")}, {1}, "28"},
       {"before a sibling", {movable("0")}, {.movable = true}, "2"},
       {"in another node while the machine is roomy", half_cores, {1}, "16"},
       {"near its GPU", {}, {.near = cpus("24-31")}, "24"},
       {"else that of another mover", {pinned("0"), movable("2"), pinned("4-31")}, {.movable = true}, "3"},
       {"or, if pinned, of a pinned job", {movable("0"), pinned("2"), pinned("4-31")}, {1}, "3"}});
}

TEST_CASE("a small job keeps off the node that is likelier to fall empty") {
  // Both nodes have 4 CPUs free. Node 0 needs one job to end; node 1 needs four.
  const std::vector<Holding> holdings{pinned("0-3"), movable("8"), movable("10"), movable("12"),
                                      movable("14")};
  check_cases(synthetic("pack:2 numa:1 core:4 pu:2"), Unit::kThread, {{"", holdings, {2}, "8-9", "1>11"}});
}

TEST_CASE("a job stays on one kind of core, the fastest that can hold it") {
  check_cases(hybrid(), Unit::kThread,
              {{"fast first", {}, {4}, "4-7"},
               {"slow before mixed", {pinned("4-5")}, {4}, "0-3"},
               {"slowest before mixed", {pinned("1-6")}, {2}, "8-9"},
               {"mixed, with all the fast ones", {}, {6}, "0-1,4-7"},
               {"one CPU, fast", {}, {1}, "4"},
               {"a slow core before half a fast one", {pinned("4"), pinned("6")}, {1}, "0"}});
}

TEST_CASE("without hyperthreads counted, a job owns all threads of its cores") {
  const Placer placer(ragged(), Unit::kCore);
  CHECK(placer.count(ragged().cpus) == 5);
  CHECK(placer.count(cpus("2-3,200,999")) == 2);
  CHECK(Placer(ragged(), Unit::kThread).count(cpus("2-3,200,999")) == 3);
  check_cases(ragged(), Unit::kCore,
              {{"a wide core", {}, {1}, "2-4"},
               {"uneven cores in one node", {}, {2}, "70-72"},
               {"less a reserved thread", {}, {1, cpus("3-4")}, "3-4"},
               {"one held thread takes the core", {pinned("3"), pinned("70")}, {1}, "71-72"},
               {"CPUs under no node come last", {pinned("2-4,70-72")}, {2}, "130-132,200"}});
}

TEST_CASE("jobs share CPUs only on request, and then evenly") {
  const probes::Topology topology = synthetic("pack:2 numa:1 core:2 pu:2");
  check_cases(
      topology, Unit::kThread,
      {{"not while some are free", {pinned("0-5")}, {.count = 2, .may_share = true}, "6-7"},
       {"the free ones, and their neighbours", {pinned("0-5")}, {.count = 4, .may_share = true}, "4-7"},
       {"the least used", {pinned("0-7"), pinned("0-1,4-7")}, {.count = 2, .may_share = true}, "2-3"},
       {"all, if that is too few", {pinned("0")}, {.count = 100, .may_share = true}, "0-7"}});

  const Placer placer(topology, Unit::kThread);
  const std::vector<Holding> holdings{pinned("0-4")};
  CHECK(test::error_of(placer.place(holdings, {8, topology.cpus})) == "needs 8 CPUs, 3 are free");
  CHECK(test::error_of(placer.place(holdings, {0, topology.cpus})) == "needs at least 1 CPU, not 0");
  CHECK(test::error_of(placer.place(holdings, {.may_share = true})) == "needs 1 CPU, 0 are free");
}

TEST_CASE("rebalancing gives one-CPU jobs the best that their node has") {
  const Placer placer(two_sockets(), Unit::kThread);
  const auto moves = [&](const std::vector<Holding>& holdings, std::string_view allowed = "0-31") {
    return listed(placer.rebalance(holdings, cpus(allowed)));
  };
  CHECK(moves({movable("0"), movable("1")}) == "0>2");
  CHECK(moves({pinned("0"), movable("1")}) == "1>2");
  CHECK(moves({movable("0"), movable("0"), pinned("2-15")}) == "0>1");
  CHECK(moves({movable("0"), movable("1")}, "0-1,12-31") == "0>12");
  CHECK(moves({movable("0"), movable("2")}).empty());
  CHECK(moves({pinned("0"), pinned("1")}).empty());
  CHECK(moves({movable("0"), movable("1"), pinned("2-15")}).empty());

  const std::vector<Holding> on_a_slow_core{movable("8"), pinned("4-5")};
  CHECK(listed(Placer(hybrid(), Unit::kThread).rebalance(on_a_slow_core, hybrid().cpus)) == "0>6");
}

TEST_CASE("the largest free domains count on one-CPU jobs stepping aside") {
  const Placer placer(two_sockets(), Unit::kThread);
  const auto largest = [&](const std::vector<Holding>& holdings) {
    const LargestFree free = placer.largest_free(holdings, cpus("0-31"));
    return fmt::format("{} {}", free.numa, free.l3);
  };
  CHECK(largest({}) == "16 8");
  CHECK(largest({pinned("0"), pinned("8"), pinned("16-31")}) == "14 7");
  CHECK(largest({movable("0"), movable("8"), pinned("16-31")}) == "14 8");
  CHECK(largest({pinned("0-31")}) == "0 0");
  CHECK(Placer(synthetic("core:2 pu:1"), Unit::kThread).largest_free({}, cpus("0-1")).l3 == 0);
}

TEST_CASE("a placement gives its reason") {
  const Placer placer(two_sockets(), Unit::kThread);
  const auto why = [&](const std::vector<Holding>& holdings, int count) {
    return test::must(placer.place(holdings, {.count = count, .allowed = cpus("0-31"), .may_share = true}))
        .why;
  };
  CHECK(why({}, 1) == "1 thread of an idle core in 1 L3 group on NUMA node 0: the best fit");
  CHECK(why({movable("0"), pinned("8-11,16-31")}, 8) ==
        "4 whole cores in 1 L3 group on NUMA node 0: the best fit; moves 1 one-CPU job");
  CHECK(why({}, 20) == "10 whole cores in 3 L3 groups on NUMA nodes 0-1: no one node has room");
  CHECK(why({pinned("0-31")}, 2) ==
        "1 whole core in 1 L3 group on NUMA node 0: the least used CPUs, shared because too few are free");
}

TEST_CASE("a machine without CPUs refuses, and breaks nothing") {
  const Placer placer({}, Unit::kThread);
  CHECK_FALSE(placer.place({}, {.allowed = cpus("0-3"), .may_share = true}));
  CHECK(placer.largest_free({}, cpus("0-3")).numa == 0);
  CHECK(placer.partition(Layout::kMachine, cpus("0-3")).empty());
  CHECK(listed(placer.divide(std::vector{1, 2}, cpus("0-3"))) == "- -");
}

}  // namespace startd::placement
