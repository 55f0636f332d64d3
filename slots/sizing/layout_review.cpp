#include <algorithm>

#include "slots/sizing/job_environment.h"
#include "slots/sizing/layout_steps.h"

namespace startd::slots {
namespace {

class LayoutReview {
 public:
  LayoutReview(const Layout& layout, const config::Settings& settings)
      : layout_(layout), settings_(settings) {
    for (const SlotSpec& slot : layout.slots) {
      if (slot.backfill) continue;
      primary_.push_back(&slot);
      given_ += slot.resources;
    }
  }

  std::vector<config::Finding> run() && {
    if (layout_.shares_cpus) {
      review_overcommitment();
    } else {
      review_limit();
      review_shared_cores();
      review_static_slots();
    }
    review_leftovers();
    review_environment_rules();
    return std::move(findings_);
  }

 private:
  void note(config::Origin origin, std::string message,
            config::Finding::Severity severity = config::Finding::Severity::note) {
    findings_.push_back({.severity = severity, .origin = std::move(origin), .message = std::move(message)});
  }

  config::Origin origin_of(const SlotSpec& slot) const {
    const auto type = std::ranges::find(settings_.sizing.types, slot.type_id, &config::SlotType::id);
    return origin_of_type(type == settings_.sizing.types.end() ? settings_.sizing.untyped : *type);
  }

  void review_overcommitment() {
    const std::string hardware = layout_.unit == placement::Unit::kThread
                                     ? count_of(layout_.topology.cpus.size(), "hardware thread")
                                     : count_of(std::ssize(layout_.topology.cores), "core");
    note(settings_.origin_of("NUM_CPUS"),
         fmt::format("NUM_CPUS is {} on {}, so jobs will share CPUs", layout_.total.cpus, hardware));
  }

  void review_limit() {
    const std::int64_t limit = settings_.hardware.detected_cpus_limit;
    if (limit <= 0 || layout_.total.cpus <= limit) return;
    note(settings_.origin_of("NUM_CPUS"),
         fmt::format("NUM_CPUS is {}, more than DETECTED_CPUS_LIMIT ({}), which reflects any CPU quota",
                     layout_.total.cpus, limit));
  }

  void review_shared_cores() {
    std::vector<const SlotSpec*> sharing;
    std::int64_t cores = 0;
    for (const probes::Core& core : layout_.topology.cores) {
      const auto is_on_core = [&](const SlotSpec* slot) { return slot->cpus.intersects(core.threads); };
      if (primary_.size() < 2 || std::ranges::count_if(primary_, is_on_core) < 2) continue;
      ++cores;
      std::ranges::copy_if(primary_, std::back_inserter(sharing), is_on_core);
    }
    if (cores == 0) return;
    std::ranges::sort(sharing);
    sharing.erase(std::unique(sharing.begin(), sharing.end()), sharing.end());
    note(origin_of(*sharing.front()),
         fmt::format(
             "these {} slots share {}: {}. Their CPUs are hyperthreads; with COUNT_HYPERTHREAD_CPUS = false "
             "each CPU is a whole core",
             sharing.size(), count_of(cores, "core"), names_of(sharing)));
  }

  static std::string names_of(const std::vector<const SlotSpec*>& slots) {
    constexpr std::size_t kMostNames = 4;
    std::vector<std::string> names;
    for (std::size_t i = 0; i < std::min(slots.size(), kMostNames); ++i) names.push_back(slots[i]->name);
    return join(names, ", ") +
           (slots.size() > kMostNames ? fmt::format(" and {} more", slots.size() - kMostNames) : "");
  }

  // A static slot's job gets all its CPUs, so their shape is that of every job.
  void review_static_slots() {
    const probes::Topology& topology = layout_.topology;
    int widest_node = 0;
    for (const probes::NumaNode& node : topology.numa_nodes)
      widest_node = std::max(widest_node, node.cpus.size());
    std::vector<const SlotSpec*> straddling;
    std::vector<const SlotSpec*> slow;
    for (const SlotSpec* slot : primary_) {
      if (slot->partitionable) continue;
      const auto holds_slot = [&](const probes::NumaNode& node) { return node.cpus.includes(slot->cpus); };
      const auto is_slow = [&](const probes::Core& core) {
        return core.kind > 0 && core.threads.intersects(slot->cpus);
      };
      if (slot->cpus.size() > 1 && slot->cpus.size() <= widest_node &&
          std::ranges::none_of(topology.numa_nodes, holds_slot)) {
        straddling.push_back(slot);
      }
      if (topology.kind_count > 1 && std::ranges::any_of(topology.cores, is_slow)) slow.push_back(slot);
    }
    if (!straddling.empty()) {
      note(origin_of(*straddling.front()),
           fmt::format("the slot sizes do not divide the NUMA nodes evenly, so these span nodes: {}",
                       names_of(straddling)));
    }
    if (!slow.empty() && slow.size() < primary_.size()) {
      note(origin_of(*slow.front()),
           fmt::format("this machine has {} kinds of core, and these slots have slower ones: {}",
                       topology.kind_count, names_of(slow)));
    }
  }

  void review_leftovers() {
    if (primary_.empty()) return;
    std::vector<std::string> unused;
    const Resources& total = layout_.total;
    if (given_.cpus < total.cpus) {
      unused.push_back(fmt::format("{} of {}", total.cpus - given_.cpus, count_of(total.cpus, "CPU")));
    }
    // Rounding loses up to 1 MiB for each slot.
    if (total.memory_mib - given_.memory_mib > std::ssize(primary_)) {
      unused.push_back(
          fmt::format("{} of {} MiB of memory", total.memory_mib - given_.memory_mib, total.memory_mib));
    }
    for (const auto& [name, amount] : total.custom) {
      const double left = amount - given_.amount_of(name);
      if (left >= 1) unused.push_back(fmt::format("{:.12g} of {:.12g} {}", left, amount, name));
    }
    if (!unused.empty())
      note(origin_of(*primary_.back()), fmt::format("no slot gets {}", join(unused, ", ")));
  }

  void review_environment_rules() {
    for (const CustomResource& resource : layout_.inventory.resources) {
      if (!resource.is_named()) continue;
      const std::string knob = "ENVIRONMENT_FOR_Assigned" + resource.name;
      if (const Result<> rule = in_context(knob, check_environment_rule(resource)); !rule) {
        note(settings_.origin_of(knob), rule.error().message, config::Finding::Severity::error);
      }
    }
  }

  const Layout& layout_;
  const config::Settings& settings_;
  std::vector<const SlotSpec*> primary_;
  Resources given_;
  std::vector<config::Finding> findings_;
};

}  // namespace

std::vector<config::Finding> review_layout(const Layout& layout, const config::Settings& settings) {
  return LayoutReview(layout, settings).run();
}

}  // namespace startd::slots
