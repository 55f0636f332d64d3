#include "slots/sizing/gpus.h"

#include "slots/ads/job_use.h"
#include "tests/unit/slots/fixtures.h"

namespace startd::slots {
namespace {

using NodeNumbers = std::vector<std::uint64_t>;

Inventory inventory_of_cards(const std::string& listed) {
  Inventory inventory{.gpus = three_gpus()};
  for (int i = 0; i < 3; ++i) {
    probes::Gpu& gpu = inventory.gpus[i];
    gpu.ordinal = i;
    gpu.handle = gpu.id;
    gpu.nodes = {{static_cast<std::uint64_t>(i), fmt::format("/dev/nvidia{}", i)}};
  }
  test::must(add_listed_resource(inventory, {.name = "GPUs", .quantity = listed}));
  recognise_gpus(inventory);
  return inventory;
}

NodeNumbers hidden_from(const Inventory& inventory, const std::vector<std::string>& ids, double amount) {
  return foreign_gpu_nodes(inventory, {.custom = {{"GPUs", amount}}}, {{"GPUs", ids}});
}

TEST_CASE("a job never loses a GPU that may be its own") {
  const Inventory named = inventory_of_cards("CUDA1 GPU-cc OCL0");
  CHECK(hidden_from(named, {"CUDA1"}, 1) == NodeNumbers{0, 2});
  CHECK(hidden_from(named, {"CUDA1", "GPU-cc"}, 2) == NodeNumbers{0});
  CHECK(hidden_from(named, {"CUDA1", "OCL0"}, 2).empty());
  CHECK(hidden_from(named, {}, 0) == NodeNumbers{0, 1, 2});
  CHECK(hidden_from(inventory_of_cards("3"), {}, 1).empty());
  CHECK(
      gpu_node_paths(named, {{"GPUs", {"GPU-cc"}}}) ==
      std::vector<std::string>{"/dev/nvidia-uvm", "/dev/nvidia-uvm-tools", "/dev/nvidia2", "/dev/nvidiactl"});
  CHECK(gpu_node_paths(named, {}).empty());
}

TEST_CASE("a GPU that is gone has a fault until it is back") {
  Inventory inventory = inventory_of_cards("CUDA0 CUDA1 CUDA1");
  const std::vector<probes::Gpu> all = inventory.gpus;
  update_gpu_faults(inventory, {all[0]}, "");
  CHECK(inventory.find(kGpus)->faults() == std::vector<std::string>{"CUDA1: the driver no longer lists it"});
  CHECK(inventory.find(kGpus)->device_ids() == std::vector<std::string>{"CUDA0"});
  update_gpu_faults(inventory, all, "");
  CHECK(inventory.find(kGpus)->device_ids().size() == 3);
}

TEST_CASE("too many copies of the GPUs are refused") {
  Inventory inventory{.gpus = three_gpus()};
  CHECK(!add_detected_gpus(inventory,
                           {.name = "GPUs", .discovery_options = {"-repeat", "9223372036854775807"}}));
}

TEST_CASE("a job's use adds up over its devices, and its peak is the highest") {
  JobUse use;
  use.add(
      probes::GpuUse::between({.total_joules = 50}, {.busy = 1, .memory_mib = 10, .total_joules = 80}, 5));
  use.add(probes::GpuUse::between({.total_joules = 80}, {.busy = 0, .memory_mib = 7, .total_joules = 1}, 15));
  use.add(probes::GpuUse{.handle = "idle", .seconds = 20, .peak_memory_mib = 1, .joules = 5});
  use.add(probes::GpuUse{.handle = "instance", .peak_memory_mib = 2});
  for (const char* resource : {"GPUs", "Cards"}) {
    use.add(Metric{resource, "a", false, 1, 2});
    use.add(Metric{resource, "a", false, 0, 2});
    use.add(Metric{resource, "b", false, 2, 2});
  }
  classad::Ad ad = test::must(JobUse::from_fields(use.to_fields())).attributes();
  CHECK(ad == ad_from("[GPUsAverageUsage = 0.25; GPUsMemoryUsage = 10; GPUsEnergyUsage = 35.0; "
                      "AssignedGPUsIdle = 1; CardsAverageUsage = 1.25]"));
  ad.set("AssignedGPUs", "a,a");
  CHECK(idle_gpu_advice(ad) == "left its GPU idle; request none");
}

}  // namespace
}  // namespace startd::slots
