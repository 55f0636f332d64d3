#include "agent/cli/status_screen.h"

#include <ctime>

#include "tests/unit/slots/fixtures.h"

namespace startd::cli {
namespace {

// Two sockets of 128 cores, which these jobs fill.
struct CrowdedNode {
  CrowdedNode(int threads_per_core, int jobs)
      : node(fmt::format("pack:2 numa:4 l3:4 core:8 pu:{}", threads_per_core), {}) {
    const auto layout = std::make_shared<const slots::Layout>(node.layout());
    slots::SlotManager manager(layout);
    for (int i = 0; i < jobs; ++i)
      test::must(manager.take(slots::cpus_request(256 * threads_per_core / jobs, 50)));
    const std::int64_t now = std::time(nullptr);
    daemon::DaemonStatus& status = view.status;
    status.slots =
        slots::AdBuilder(node.machine, node.settings, *layout, {"cgroup2"}, {.start_time = now - 99'999})
            .all_ads(manager);
    for (int i = 1; i <= jobs; ++i) {
      status.slots[i].update(slots::ad_from(fmt::format(
          R"([State = "Claimed"; Activity = "Busy"; JobId = "1234567.{0}"; JobPid = {1}; JobStart = {2};
              RemoteUser = "physicist{3}@example.org"; Cmd = "/home/a/simulate"; CpusUsage = Cpus * 0.9;
              CurrentCpusUsage = Cpus * 0.5; MemoryUsage = 40; CurrentMemoryUsage = 35; DiskUsage = 9000000])",
          i, 4'000'000 + i, now - 4000, i % 9)));
    }
    status.slots[1].update(
        slots::ad_from(R"([JobStage = "Input"; TransferSeconds = 42.0; TransferredFiles = 3;
                                              TransferredBytes = 5000000000; AssignedGPUs = "GPU-6a96bd13"])"));
    status.links = {{"collector", "cm.example.org", true, "as condor@example.org"}};
    status.scripts = {{"cvmfs", {}, "it ended with exit code 1", "Probing /cvmfs/sft.cern.ch... Failed!"}};
    status.mishaps.assign(
        9, slots::ad_from(fmt::format(
               R"([JobId = "77.0"; RemoteUser = "bob@x"; Outcome = "held"; Cause = "memory limit";
                                     CompletionDate = {}])",
               now)));
    view.pressure = {{"CPU", 12}, {"memory", 0}, {"I/O", 3}};
  }

  slots::TestNode node;
  NodeView view{.has_daemon = true};
};

}  // namespace

TEST_CASE("the screen of a node of 256 cores fits 80 columns and its rows") {
  const int threads_per_core = GENERATE(1, 2);
  const CrowdedNode crowded(threads_per_core, GENERATE(4, 256));
  for (const int rows : {23, 49}) {
    const std::string screen = draw_status(crowded.view, crowded.node.machine, {.width = 80}, rows);
    INFO(screen);
    CHECK(std::ssize(split_lines(screen)) <= rows);
    for (const std::string_view line : split_lines(screen)) CHECK(line.size() <= 80);
    CHECK((screen.find("socket 1") != std::string::npos) == (threads_per_core == 1 || rows > 23));
    if (threads_per_core == 1 && screen.find("SLOT ") != std::string::npos)
      CHECK(screen.find("PID") != std::string::npos);
    for (const char* part : {"CPU", "MEAN", "DISK", "GPU", "stalls: CPU 12%", "Failed!",
                             "receiving input for 42s", "77.0 of bob held: memory limit"})
      CHECK(screen.find(part) != std::string::npos);
  }
}

}  // namespace startd::cli
