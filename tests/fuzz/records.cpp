// Claim records: the input as a record's file, and as the fields of a record whose checksum is right.
//
// For the latter each line is `part name value`. The parts are restored as a restarted daemon restores them.
// The part "worker" is a transfer worker's report, from which a record gets its manifest and its failure.
// An input is also tried as the file of standing orders, and as the time of a drain.
#include <map>

#include "agent/cli/clock_text.h"
#include "agent/daemon/claims/claim_record.h"
#include "agent/daemon/store/record_store.h"
#include "agent/daemon/store/standing_orders.h"
#include "agent/job/transfer/manifest.h"
#include "agent/job/transfer/worker_task.h"
#include "agent/pool/wire/claim_id.h"
#include "probes/base/files.h"
#include "probes/gpu/kernel_files.h"
#include "probes/probe.h"
#include "slots/ads/slot_ad.h"
#include "slots/config/load.h"
#include "slots/policy/cron_output.h"
#include "slots/policy/slot_state.h"
#include "slots/sizing/inventory.h"
#include "tests/fuzz/scratch.h"

namespace startd::fuzz {
namespace {

// A partitionable slot and a static one.
struct Node {
  Node() {
    machine.topology = must(probes::load_topology("pack:2 numa:1 l3:1 core:2 pu:2"));
    const config::Sources sources{.sealed_text =
                                      "SLOT_TYPE_1 = cpus=6, GPUs=2\nSLOT_TYPE_1_PARTITIONABLE = true\n"
                                      "NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_2 = cpus=2\nNUM_SLOTS_TYPE_2 = 1\n"
                                      "MACHINE_RESOURCE_GPUs = a, b\n"};
    settings = must(config::compile(must(config::load(
        {.hardware = config::HardwareFacts{.threads = 8, .cores = 4, .memory_mib = 8000}}, sources))));
    slots::Hardware hardware{.topology = machine.topology,
                             .memory_mib = 8000,
                             .volumes = {{settings.any_slot.execute, {"disk", 8'000'000}}}};
    must(slots::add_listed_resource(hardware.inventory, settings.sizing.resources.at(0)));
    layout = std::make_shared<const slots::Layout>(must(slots::size_slots(hardware, settings)));
    ads.emplace(machine, settings, *layout, slots::Abilities(), slots::Readings());
  }

  probes::Machine machine;
  config::Settings settings;
  std::shared_ptr<const slots::Layout> layout;
  std::optional<slots::AdBuilder> ads;
};

void load_as_file(std::string_view input) {
  const Scratch folder;
  daemon::RecordStore store = must(daemon::RecordStore::open(folder.path(), "x"));
  must(replace_file(folder.path() + "/other", input, 0600));
  must(store.save("good", Fields().add("text", std::string(input))));
  const std::vector<daemon::Record> records = store.load();
  require(!records.empty() && records[0].fields.text("text") == input, "a bad record costs no good one");
}

void read_as_order(std::string_view input) {
  if (const auto orders = daemon::StandingOrders::decode(input))
    must(daemon::StandingOrders::decode(orders->encode()));
  constexpr std::int64_t kToday = 1'798'700'000;
  if (const auto time = cli::parse_future_time(input, kToday))
    require(*time > kToday, "a deadline lies ahead");
}

void restore_slots(const std::map<std::string_view, Fields>& parts) {
  static const Node node;
  slots::SlotManager manager(node.layout);
  for (const auto& [part, fields] : parts) {
    if (auto allocation = slots::Allocation::from_fields(fields))
      (void)manager.restore(*std::move(allocation));
  }
  manager.repair();
  (void)manager.take({.amounts = {.cpus = 1}});
  node.ads->all_ads(manager);
  while (!manager.allocations().empty()) manager.release(std::string(manager.allocations().front().name));
  require(static_cast<bool>(manager.take({.amounts = {.cpus = 6}})), "no CPU stays taken");
}

void restore_claim(const Fields& fields) {
  if (const auto id = wire::ClaimId::parse(fields.text("claim"))) id->public_text();
  if (const auto record = daemon::ClaimRecord::from_fields(fields))
    must(daemon::ClaimRecord::from_fields(record->to_fields({})));
  (void)job::Manifest::decode(fields.text("manifest"));
  Result<policy::SlotState> state = policy::SlotState::from_fields(fields);
  if (!state) return;
  classad::Ad ad;
  state->publish(ad, {});
  state->end_job(1000);
  must(policy::SlotState::from_fields(state->to_fields()));
}

// As each of the files in which the kernel tells of GPUs, and as what a monitor prints.
void read_as_gpu_report(std::string_view input) {
  const Scratch root;
  for (const std::string file :
       {"/proc/driver/nvidia/gpus/0/information", "/proc/driver/nvidia-caps/mig-minors", "/proc/devices",
        "/sys/class/kfd/kfd/topology/nodes/1/properties",
        "/sys/class/kfd/kfd/topology/nodes/1/mem_banks/0/properties"}) {
    must(make_folder(root.path() + file.substr(0, file.rfind('/')), 0700));
    must(replace_file(root.path() + file, input, 0600));
  }
  for (const probes::Gpu& card : probes::list_nvidia_cards(root.path()))
    require(!card.nodes.empty(), "a card has a node");
  (void)probes::list_amd_gpus(root.path());
  require(probes::mig_nodes(0, 1, 0, root.path()).size() <= 2, "an instance has two nodes of its own");
  slots::JobUse use;
  std::vector<std::string> problems;
  for (policy::CronAd& ad : policy::CronParser("").feed(input)) {
    for (const slots::Metric& metric : policy::take_metrics(ad.attributes, {"SUM:A", "PEAK:A"}, problems))
      use.add(metric);
  }
  (void)must(slots::JobUse::from_fields(use.to_fields())).attributes();
}

}  // namespace

void fuzz_records(std::string_view input) {
  read_as_order(input);
  if (input.starts_with("startd")) return load_as_file(input);
  if (input.starts_with("#gpu")) return read_as_gpu_report(input);
  std::map<std::string_view, Fields> parts;
  std::map<std::string_view, Fields> resources;
  while (!input.empty()) {
    std::string_view line = take_until(input, '\n');
    const std::string_view part = take_until(line, ' ');
    const std::string_view name = take_until(line, ' ');
    if (name.empty()) continue;
    const bool is_of_resource = name.starts_with('.');
    (is_of_resource ? resources : parts)[part].add(name.substr(is_of_resource ? 1 : 0), std::string(line));
  }
  for (const auto& [part, fields] : resources) parts[part].add("resource", fields.encode());
  restore_slots(parts);
  restore_claim(parts["claim"]);
  (void)job::parse_worker_message(parts["worker"]);
}

}  // namespace startd::fuzz
