// A node made from a machine's description and a few knobs, without touching this host.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "probes/probe.h"
#include "slots/ads/slot_ad.h"
#include "slots/classad/ad_text.h"
#include "slots/config/load.h"
#include "slots/sizing/gpus.h"
#include "slots/sizing/inventory.h"
#include "tests/unit/support.h"

namespace startd::slots {

using Knobs = std::vector<std::string>;

// Nodes 0-7 and 8-15, each one L3 group of four cores with adjacent siblings.
inline constexpr const char* kTwoNodes = "pack:2 numa:1 l3:1 core:4 pu:2";
inline constexpr const char* kFourCores = "pack:1 numa:1 l3:1 core:4 pu:1";

inline CpuSet cpu_list(std::string_view list) { return test::must(CpuSet::parse(list)); }
inline classad::Ad ad_from(std::string_view text) { return test::must(classad::parse_ad(text)); }

inline Request cpus_request(std::int64_t count, std::int64_t memory_mib = 0) {
  return {.amounts = {.cpus = count, .memory_mib = memory_mib}};
}

inline Request gpus_request(std::int64_t cpus, double gpus) {
  return {.amounts = {.cpus = cpus, .custom = {{"GPUs", gpus}}}};
}

// Two small GPUs near the first node of kTwoNodes, and a large one near the second.
inline std::vector<probes::Gpu> three_gpus() {
  return {
      {.id = "GPU-aa", .near_cpus = cpu_list("0-7"), .uuid = "aa-1", .capability = 7.5, .ecc_enabled = true},
      {.id = "GPU-bb", .near_cpus = cpu_list("0-7"), .uuid = "bb-2", .capability = 7.5, .ecc_enabled = true},
      {.id = "GPU-cc",
       .near_cpus = cpu_list("8-15"),
       .uuid = "cc-3",
       .capability = 9.0,
       .ecc_enabled = true}};
}

// It has 16000 MiB of memory and 8,000,000 KiB of disk.
struct TestNode {
  explicit TestNode(const std::string& description, const Knobs& knobs = {},
                    const std::vector<probes::Gpu>& gpus = {}, const CpuSet& offline = {}) {
    machine.topology = probes::without_cpus(test::must(probes::load_topology(description)), offline);
    const config::HostFacts facts{
        .hardware = config::HardwareFacts{.threads = machine.topology.cpus.size(),
                                          .cores = std::ssize(machine.topology.cores),
                                          .memory_mib = 16000},
        .is_described = true,
        .arch = "X86_64",
        .full_hostname = "node.example.org"};
    settings = test::must(
        config::compile(test::must(config::load(facts, {.overrides = knobs, .default_root_files = {}}))));
    hardware = {.topology = machine.topology,
                .memory_mib = 16000,
                .swap_kib = 16'000'000,
                .volumes = {{settings.any_slot.execute, {"disk", 8'000'000}}}};
    hardware.inventory.gpus = gpus;
    for (const config::MachineResource& resource : settings.sizing.resources) {
      test::must(resource.quantity.empty() ? add_detected_gpus(hardware.inventory, resource)
                                           : add_listed_resource(hardware.inventory, resource));
    }
  }

  Layout layout() const { return test::must(size_slots(hardware, settings)); }
  SlotManager manager() const { return SlotManager(std::make_shared<const Layout>(layout())); }
  AdBuilder builder(const Readings& readings = {}) const {
    return {machine, settings, layout(), {}, readings};
  }

  // As the daemon does on a reconfiguration.
  SlotManager succeeding(const SlotManager& old) const {
    SlotManager next = manager();
    for (const Allocation& held : old.allocations()) {
      test::must(next.restore(test::must(Allocation::from_fields(held.to_fields()))));
    }
    return next;
  }

  probes::Machine machine;
  config::Settings settings;
  Hardware hardware;
};

}  // namespace startd::slots
