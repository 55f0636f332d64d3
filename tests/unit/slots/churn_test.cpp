#include <random>

#include "tests/unit/slots/fixtures.h"

namespace startd::slots {
namespace {

// Plays the daemon: knows of its jobs only what grants, moves and repairs have told it.
class ChurningDaemon {
 public:
  explicit ChurningDaemon(SlotManager manager) : manager_(std::move(manager)) {}

  const SlotManager& manager() const { return manager_; }

  void start(const Request& request) {
    const Result<Grant> grant = manager_.take(request);
    if (!grant) return;
    Resources used;
    for (const Allocation& held : manager_.allocations()) used += held.resources;
    REQUIRE(used.cpus <= manager_.layout().total.cpus);
    // Jobs from before a reconfiguration may hold more than there is now.
    if (request.amounts.memory_mib > 0) REQUIRE(used.memory_mib <= manager_.layout().total.memory_mib);
    REQUIRE(manager_.layout().topology.cpus.includes(grant->allocation.cpus));
    REQUIRE(jobs_.emplace(grant->allocation.name, grant->allocation.cpus).second);
    apply(grant->moves);
  }

  void stop(std::size_t which) {
    if (!jobs_.empty()) release(std::next(jobs_.begin(), static_cast<int>(which % jobs_.size()))->first);
  }

  void reconfigure(const TestNode& node) {
    manager_ = node.succeeding(manager_);
    const Repairs repairs = manager_.repair();
    for (const Move& move : repairs.moves) jobs_.at(move.slot) = move.cpus;
    for (const Stranded& stranded : repairs.stranded) release(stranded.slot);
  }

  void check() const {
    CpuSet cpus;
    std::vector<std::string> gpus = manager_.layout().inventory.find(kGpus)->device_ids();
    bool is_sound = jobs_.size() == manager_.allocations().size();
    for (const Allocation& held : manager_.allocations()) {
      is_sound = is_sound && jobs_.at(held.name) == held.cpus && !held.cpus.empty() &&
                 !held.cpus.intersects(cpus) && manager_.layout().online_cpus.includes(held.cpus);
      cpus |= held.cpus;
      for (const std::string& id : ids_of(held.devices, kGpus)) is_sound = is_sound && remove_one(gpus, id);
    }
    REQUIRE(is_sound);
  }

 private:
  void release(const std::string& slot) {
    apply(manager_.release(slot));
    jobs_.erase(jobs_.find(slot));
  }

  void apply(const std::vector<Move>& moves) {
    for (const Move& move : moves) {
      REQUIRE(manager_.find(move.slot)->movable);
      jobs_.at(move.slot) = move.cpus;
    }
  }

  SlotManager manager_;
  std::map<std::string, CpuSet> jobs_;
};

}  // namespace

TEST_CASE("no CPU or GPU is held twice under churn, reconfiguration and hotplug") {
  std::vector<TestNode> nodes;
  for (const Knobs& knobs : std::vector<Knobs>{{},
                                               {"SLOT_LAYOUT=numa"},
                                               {"NUM_SLOTS=3"},
                                               {"SLOT_TYPE_0_PARTITIONABLE=false"},
                                               {"SLOT_TYPE_0_PARTITIONABLE=false", "NUM_SLOTS=4"},
                                               {"COUNT_HYPERTHREAD_CPUS=false"},
                                               {"RESERVED_CPU_LIST=1-4", "MEMORY=9000"}}) {
    nodes.emplace_back(kTwoNodes, knobs, three_gpus());
    nodes.emplace_back(kTwoNodes, knobs, three_gpus(), cpu_list("0,9-11"));
  }
  std::mt19937 random(7);
  ChurningDaemon daemon(nodes[0].manager());
  for (int step = 0; step < 4000; ++step) {
    INFO("step " << step);
    const auto dice = random() % 100;
    if (dice < 3) {
      daemon.reconfigure(nodes[random() % nodes.size()]);
    } else if (dice < 35) {
      daemon.stop(random());
    } else {
      Request request = gpus_request(dice < 75 ? 1 : 1 + random() % 6, random() % 5 == 0 ? 1 : 0);
      request.amounts.memory_mib = static_cast<std::int64_t>(random() % 3 * 700);
      request.movable = random() % 4 != 0;
      daemon.start(request);
    }
    daemon.check();
  }
}

}  // namespace startd::slots
