#include "slots/sizing/layout.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "slots/sizing/apportion.h"
#include "slots/sizing/layout_steps.h"
#include "slots/sizing/shares.h"

namespace startd::slots {
namespace {

using Severity = config::Finding::Severity;

// One resource to divide, and how to speak of it.
struct Supply {
  Commodity commodity = Commodity::custom;
  double total = 0;
  std::string noun;  // "CPUs", "MiB of memory"
  std::string remark;
};

class Sizer {
 public:
  Sizer(const Hardware& hardware, const config::Settings& settings)
      : hardware_(hardware), settings_(settings) {}

  // Each step goes on after an error, to report more of them; later steps are skipped.
  Layout run() && {
    layout_.inventory = hardware_.inventory;
    for (const auto step : {&Sizer::offer_cpus, &Sizer::offer_the_rest, &Sizer::list_slots, &Sizer::size_all,
                            &Sizer::give_cpus, &Sizer::give_all_devices, &Sizer::split, &Sizer::review}) {
      if (std::ranges::count(layout_.findings, Severity::error, &config::Finding::severity) > 0) break;
      (this->*step)();
    }
    return std::move(layout_);
  }

  Layout run_closed() && {
    layout_.inventory = hardware_.inventory;
    is_closed_ = true;
    offer_cpus();
    offer_the_rest();
    list_slots();
    if (layout_.slots.empty()) add_slots(settings_.sizing.untyped, 1);
    for (SlotSpec& slot : layout_.slots) {
      slot.cpus = layout_.topology.cpus;
      slot.total_disk_kib = volume_of(slot).free_kib;
    }
    layout_.total.memory_mib = std::max<std::int64_t>(layout_.total.memory_mib, 0);
    layout_.findings.clear();
    return std::move(layout_);
  }

 private:
  struct Type {
    const config::SlotType* settings = nullptr;
    Shares shares;
  };

  void report(Severity severity, config::Origin origin, std::string message) {
    layout_.findings.push_back(
        {.severity = severity, .origin = std::move(origin), .message = std::move(message)});
  }

  CpuSet reserved_cpus() {
    const config::Origin origin = settings_.origin_of("RESERVED_CPU_LIST");
    const Result<CpuSet> reserved = CpuSet::parse(settings_.hardware.reserved_cpu_list);
    if (!reserved) {
      report(Severity::error, origin, "RESERVED_CPU_LIST: " + reserved.error().message);
      return {};
    }
    if (reserved->includes(layout_.online_cpus)) {
      report(Severity::error, origin,
             fmt::format("RESERVED_CPU_LIST leaves no CPU for jobs: the agent has only {}",
                         layout_.online_cpus.to_string()));
      return {};
    }
    if (const CpuSet absent = *reserved - layout_.online_cpus; !absent.empty()) {
      report(Severity::note, origin,
             fmt::format("RESERVED_CPU_LIST names CPUs that the agent does not have anyway: {}",
                         absent.to_string()));
    }
    return *reserved;
  }

  std::int64_t count_cpus(const probes::Topology& topology) const {
    return layout_.unit == placement::Unit::kThread ? topology.cpus.size() : std::ssize(topology.cores);
  }

  void offer_cpus() {
    const config::HardwareSettings& knobs = settings_.hardware;
    layout_.unit = knobs.count_hyperthreads ? placement::Unit::kThread : placement::Unit::kCore;
    layout_.online_cpus = hardware_.topology.cpus;
    const CpuSet reserved = reserved_cpus();
    layout_.topology =
        reserved.empty() ? hardware_.topology : probes::without_cpus(hardware_.topology, reserved);
    const std::int64_t present = count_cpus(hardware_.topology);
    const std::int64_t usable = count_cpus(layout_.topology);
    const std::int64_t wanted = knobs.num_cpus > 0 ? knobs.num_cpus : present;
    layout_.shares_cpus = wanted > present;
    layout_.total.cpus = layout_.shares_cpus ? wanted : std::min(wanted, usable);
    const config::Origin origin = settings_.origin_of("NUM_CPUS");
    if (wanted > kMaxCpusOnOffer) {
      report(Severity::error, origin,
             fmt::format("NUM_CPUS is {}, and the limit is {}", wanted, kMaxCpusOnOffer));
    } else if (knobs.num_cpus_is_set && layout_.total.cpus < wanted) {
      report(Severity::warning, origin,
             fmt::format("NUM_CPUS is {}, but RESERVED_CPU_LIST leaves only {}", wanted, usable));
    }
  }

  void offer_the_rest() {
    const config::HardwareSettings& knobs = settings_.hardware;
    const std::int64_t memory = knobs.memory_mib.value_or(0) > 0 ? *knobs.memory_mib : hardware_.memory_mib;
    layout_.total.memory_mib = std::min(memory, kMaxAmount) - knobs.reserved_memory_mib;
    if (layout_.total.memory_mib < 1) {
      report(Severity::error, settings_.origin_of("RESERVED_MEMORY"),
             fmt::format("RESERVED_MEMORY is {} MiB, which leaves nothing of {} MiB",
                         knobs.reserved_memory_mib, memory));
    }
    layout_.total.swap_kib = hardware_.swap_kib;
    for (const CustomResource& resource : layout_.inventory.resources) {
      layout_.total.custom[resource.name] = resource.quantity;
    }
  }

  Volume volume_of(const SlotSpec& slot) const {
    const config::HardwareSettings& knobs = settings_.hardware;
    if (knobs.disk_kib) return {"", std::clamp<std::int64_t>(*knobs.disk_kib, 0, kMaxAmount)};
    const auto found = hardware_.volumes.find(slot.settings.execute);
    if (found == hardware_.volumes.end()) return {};
    const std::int64_t reserved = std::min(knobs.reserved_disk_mib, kMaxAmount) * kKiB;
    return {found->second.id, std::clamp<std::int64_t>(found->second.free_kib - reserved, 0, kMaxAmount)};
  }

  void list_slots() {
    const config::SizingSettings& knobs = settings_.sizing;
    for (const config::SlotType& type : knobs.types) add_slots(type, type.count);
    if (!knobs.types.empty()) return;
    const std::int64_t by_default = knobs.untyped.partitionable ? 1 : layout_.total.cpus;
    add_slots(knobs.untyped, knobs.untyped.count > 0 ? knobs.untyped.count : by_default);
  }

  void add_slots(const config::SlotType& type, std::int64_t count) {
    Result<Shares> shares = is_closed_ ? Shares() : parse_shares(type.shares, layout_.inventory);
    const auto about_type = [&](const std::string& text) {
      return fmt::format("SLOT_TYPE_{}: {}", type.id, text);
    };
    if (!shares) return report(Severity::error, type.shares_origin, about_type(shares.error().message));
    for (const std::string& warning : shares->warnings)
      report(Severity::warning, type.shares_origin, about_type(warning));
    if (count > kMaxSlots - std::ssize(layout_.slots)) {
      return report(Severity::error, type.count_origin,
                    fmt::format("{} slots are too many; the limit is {} in all", count, kMaxSlots));
    }
    types_[type.id] = {&type, *std::move(shares)};
    for (std::int64_t i = 0; i < count; ++i) {
      const int id = static_cast<int>(layout_.slots.size()) + 1;
      layout_.slots.push_back({.id = id,
                               .type_id = type.id,
                               .name = fmt::format("{}{}", type.name_prefix, id),
                               .partitionable = type.partitionable,
                               .backfill = type.backfill,
                               .settings = settings_.for_slot(id, type.id)});
    }
  }

  // Backfill slots divide the whole machine a second time.
  std::vector<SlotSpec*> slots_of_class(bool backfill) {
    std::vector<SlotSpec*> group;
    for (SlotSpec& slot : layout_.slots) {
      if (slot.backfill == backfill) group.push_back(&slot);
    }
    return group;
  }

  void report_overdraft(const Supply& supply, const Overdraft& overdraft,
                        const std::vector<SlotSpec*>& group) {
    const SlotSpec& unfit = *group[overdraft.first_unfit];
    const double needed = std::ceil(overdraft.needed * 100 - kAmountTolerance) / 100;
    report(
        Severity::error, origin_of_type(*types_[unfit.type_id].settings),
        fmt::format("{}{} {:.14g} {}, {:.14g} more than the {:.14g} on offer{}; {} ({}) is the first that "
                    "does not fit",
                    group.size() == 1 ? "the slot" : fmt::format("the {} slots", group.size()),
                    group.size() == 1 ? " needs" : " need", needed, supply.noun,
                    std::round((needed - supply.total) * 100) / 100, supply.total, supply.remark, unfit.name,
                    unfit.type_id == 0 ? "NUM_SLOTS" : fmt::format("SLOT_TYPE_{}", unfit.type_id)));
  }

  template <typename GetShare, typename SetAmount>
  void divide(const std::vector<SlotSpec*>& group, const Supply& supply, GetShare share_of, SetAmount set) {
    std::vector<Share> shares;
    shares.reserve(group.size());
    for (const SlotSpec* slot : group) shares.push_back(std::invoke(share_of, types_[slot->type_id].shares));
    const Portions portions = apportion(supply.commodity, supply.total, shares);
    if (portions.overdraft) return report_overdraft(supply, *portions.overdraft, group);
    for (std::size_t i = 0; i < group.size(); ++i) set(group[i]->resources, portions.amounts[i]);
  }

  void divide_standard(const std::vector<SlotSpec*>& group, const Supply& supply, Share Shares::*share,
                       std::int64_t Resources::*field) {
    divide(group, supply, share,
           [&](Resources& into, double amount) { into.*field = static_cast<std::int64_t>(amount); });
  }

  void divide_disks(const std::vector<SlotSpec*>& group) {
    std::map<std::string, std::vector<SlotSpec*>> by_volume;
    for (SlotSpec* slot : group) by_volume[volume_of(*slot).id].push_back(slot);
    std::int64_t total = 0;
    for (const auto& [id, slots] : by_volume) {
      const std::int64_t size = volume_of(*slots.front()).free_kib;
      for (SlotSpec* slot : slots) slot->total_disk_kib = size;
      divide_standard(slots, {Commodity::space, static_cast<double>(size), "KiB of disk"}, &Shares::disk,
                      &Resources::disk_kib);
      total += size;
    }
    layout_.total.disk_kib = std::max(layout_.total.disk_kib, total);
  }

  void size_class(const std::vector<SlotSpec*>& group) {
    const Resources& total = layout_.total;
    const bool hides_threads = layout_.unit == placement::Unit::kCore &&
                               layout_.topology.cpus.size() > std::ssize(layout_.topology.cores);
    divide_standard(group,
                    {Commodity::cpus, static_cast<double>(total.cpus), "CPUs",
                     hides_threads ? " (COUNT_HYPERTHREAD_CPUS is false, so a CPU is a core)" : ""},
                    &Shares::cpus, &Resources::cpus);
    divide_standard(group, {Commodity::memory, static_cast<double>(total.memory_mib), "MiB of memory"},
                    &Shares::memory, &Resources::memory_mib);
    divide_standard(group, {Commodity::space, static_cast<double>(total.swap_kib), "KiB of swap"},
                    &Shares::swap, &Resources::swap_kib);
    divide_disks(group);
    for (const CustomResource& resource : layout_.inventory.resources) {
      const std::string remark =
          resource.offline.empty() ? "" : fmt::format(" (not counting {} offline)", resource.offline.size());
      divide(
          group, {Commodity::custom, resource.quantity, resource.name, remark},
          [&](const Shares& shares) { return shares.custom.at(resource.name); },
          [&](Resources& into, double amount) {
            into.custom[resource.name] = resource.is_named() ? std::floor(amount) : amount;
          });
    }
  }

  void size_all() {
    for (const bool backfill : {false, true}) size_class(slots_of_class(backfill));
  }

  void give_cpus() {
    for (SlotSpec& slot : layout_.slots) slot.cpus = layout_.topology.cpus;
    const std::vector<SlotSpec*> group = slots_of_class(false);
    if (group.empty() || (group.size() == 1 && group[0]->partitionable)) return;
    std::vector<int> sizes;
    sizes.reserve(group.size());
    for (const SlotSpec* slot : group) sizes.push_back(static_cast<int>(slot->resources.cpus));
    std::vector<CpuSet> sets =
        placement::Placer(layout_.topology, layout_.unit).divide(sizes, layout_.topology.cpus);
    for (std::size_t i = 0; i < group.size(); ++i) group[i]->cpus = std::move(sets[i]);
  }

  const classad::Expr* constraint_of(const SlotSpec& slot, const CustomResource& resource) {
    const ByResource<classad::Expr>& constraints = types_[slot.type_id].shares.constraints;
    const auto found = constraints.find(resource.name);
    return found == constraints.end() ? nullptr : &found->second;
  }

  // A slot type may also name a device by its position.
  static bool suits(const CustomResource& resource, std::size_t index, const classad::Expr* constraint) {
    if (constraint == nullptr) return true;
    const std::optional<classad::Value> literal = constraint->literal();
    if (literal && literal->is_number()) return literal->integer() == static_cast<std::int64_t>(index);
    return satisfies(resource.devices[index], *constraint);
  }

  void give_devices(SlotSpec& slot, const CustomResource& resource, std::vector<std::size_t>& unassigned) {
    const classad::Expr* constraint = constraint_of(slot, resource);
    std::vector<std::size_t> suitable = unassigned;
    std::erase_if(suitable, [&](std::size_t index) { return !suits(resource, index, constraint); });
    double& amount = slot.resources.custom[resource.name];
    if (static_cast<double>(suitable.size()) < amount) {
      const Type& type = types_[slot.type_id];
      if (type.shares.custom.at(resource.name).kind == Share::Kind::absolute) {
        report(
            Severity::error, origin_of_type(*type.settings),
            fmt::format("{} (SLOT_TYPE_{}) needs {:.0f} of {}, and only {} that meet its constraint are left",
                        slot.name, slot.type_id, amount, resource.name, suitable.size()));
      }
      amount = static_cast<double>(suitable.size());
    }
    std::stable_partition(suitable.begin(), suitable.end(), [&](std::size_t index) {
      return resource.devices[index].near.intersects(slot.cpus);
    });
    suitable.resize(static_cast<std::size_t>(amount));
    for (const std::size_t index : suitable) {
      slot.devices[resource.name].push_back(resource.devices[index].id);
      std::erase(unassigned, index);
    }
  }

  void give_all_devices() {
    for (const CustomResource& resource : layout_.inventory.resources) {
      if (!resource.is_named()) continue;
      for (const bool backfill : {false, true}) {
        std::vector<std::size_t> unassigned(resource.devices.size());
        std::iota(unassigned.begin(), unassigned.end(), 0);
        // From opposite ends, the two classes meet on a device as late as possible.
        if (backfill) std::ranges::reverse(unassigned);
        std::vector<SlotSpec*> group = slots_of_class(backfill);
        // The choosy slots go first.
        std::stable_partition(group.begin(), group.end(),
                              [&](SlotSpec* slot) { return constraint_of(*slot, resource) != nullptr; });
        for (SlotSpec* slot : group) give_devices(*slot, resource, unassigned);
      }
    }
  }

  void split() {
    if (settings_.sizing.slot_layout == config::SlotDomain::machine) return;
    const std::vector<SlotSpec*> group = slots_of_class(false);
    if (group.size() != 1 || !group[0]->partitionable) {
      return report(Severity::warning, settings_.origin_of("SLOT_LAYOUT"),
                    "SLOT_LAYOUT has no effect: it divides a sole partitionable slot, and NUM_SLOTS or the "
                    "slot types ask for others");
    }
    std::vector<SlotSpec> slots =
        split_slot(*group[0], layout_, settings_, placement::Placer(layout_.topology, layout_.unit));
    for (SlotSpec* backfill : slots_of_class(true)) slots.push_back(std::move(*backfill));
    for (std::size_t i = 0; i < slots.size(); ++i) {
      SlotSpec& slot = slots[i];
      slot.id = static_cast<int>(i) + 1;
      slot.name = fmt::format("{}{}", types_[slot.type_id].settings->name_prefix, slot.id);
      slot.settings = settings_.for_slot(slot.id, slot.type_id);
    }
    layout_.slots = std::move(slots);
  }

  void review() {
    std::ranges::move(review_layout(layout_, settings_), std::back_inserter(layout_.findings));
  }

  const Hardware& hardware_;
  const config::Settings& settings_;
  std::map<int, Type> types_;
  Layout layout_;
  bool is_closed_ = false;
};

}  // namespace

config::Origin origin_of_type(const config::SlotType& type) {
  return type.shares_origin.is_set() ? type.shares_origin : type.count_origin;
}

Result<Layout> size_slots(const Hardware& hardware, const config::Settings& settings) {
  Layout layout = Sizer(hardware, settings).run();
  std::vector<std::string> errors;
  for (const config::Finding& finding : layout.findings) {
    if (finding.severity == Severity::error) errors.push_back(finding.placed_message());
  }
  if (!errors.empty()) return Error{join(errors, "\n")};
  return layout;
}

std::vector<config::Finding> check_slots(const Hardware& hardware, const config::Settings& settings) {
  return Sizer(hardware, settings).run().findings;
}

Layout closed_layout(const Hardware& hardware, const config::Settings& settings) {
  return Sizer(hardware, settings).run_closed();
}

Layout restricted_to(Layout layout, const CpuSet& online_cpus) {
  layout.topology = probes::without_cpus(std::move(layout.topology), layout.online_cpus - online_cpus);
  layout.online_cpus &= online_cpus;
  for (SlotSpec& slot : layout.slots) slot.cpus &= online_cpus;
  return layout;
}

}  // namespace startd::slots
