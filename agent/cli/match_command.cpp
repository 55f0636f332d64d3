#include <algorithm>
#include <cmath>
#include <memory>
#include <tuple>

#include "agent/cli/ad_file.h"
#include "agent/cli/command.h"
#include "agent/cli/described_memory.h"
#include "agent/cli/idle_ads.h"
#include "agent/cli/obstacle_text.h"
#include "agent/job/ignored_attributes.h"
#include "probes/base/log.h"
#include "slots/ads/obstacles.h"
#include "slots/carving/job_request.h"
#include "slots/settings/site_maps.h"

namespace startd::cli {
namespace {

class MatchTrial {
 public:
  MatchTrial(const node::Node& node, classad::Ad job)
      : node_(node),
        builder_(idle_ad_builder(node)),
        ads_(builder_.all_ads(slots::SlotManager(node.layout))),
        job_(std::move(job)) {
    for (std::size_t i = 0; i < ads_.size(); ++i)
      builder_.share_attributes(node.layout->slots[i].name, ads_[i], shared_);
  }

  // In the order that the negotiator would try them: by the job's Rank, and backfill slots last.
  std::vector<const slots::SlotSpec*> slots_by_rank() const {
    std::vector<std::tuple<bool, double, int>> order;
    for (const slots::SlotSpec& slot : node_.layout->slots) {
      const double rank = job_.real("Rank", &ads_[slot.id - 1]).value_or(0);
      order.emplace_back(slot.backfill, std::isnan(rank) ? 0 : -rank, slot.id);
    }
    std::ranges::sort(order);
    std::vector<const slots::SlotSpec*> slots;
    slots.reserve(order.size());
    for (const auto& entry : order) slots.push_back(&node_.layout->slots[std::get<int>(entry) - 1]);
    return slots;
  }

  // A failure is the explanation, in indented lines.
  Result<slots::Grant> try_slot(const slots::SlotSpec& slot) const {
    TRY(check(job_, ads_[slot.id - 1], ""));
    slots::SlotManager manager(node_.layout);
    if (!slot.partitionable) return indented(manager.occupy(slot.name));
    const slots::JobRequest wanted =
        TRY(indented(slots::request_of_job(job_, ads_[slot.id - 1], slot, *node_.layout, node_.settings)));
    slots::Grant grant = TRY(indented(manager.carve(slot.name, wanted.request)));
    classad::Ad dynamic = builder_.slot_ad(manager, grant.allocation.name);
    dynamic.update(shared_);
    // With a consumption policy, the slot rather than the job decides how much is enough.
    if (!slot.settings.consumption_policy) {
      TRY(check(wanted.job, dynamic,
                "  The job matches this slot, but not the dynamic slot that it would get.\n"));
    }
    return grant;
  }

  void print_success(const slots::Grant& grant) const {
    const slots::Allocation& held = grant.allocation;
    fmt::print("The job would run in {}.\n", shown(builder_.full_name(held.name)));
    fmt::print("  CPUs:   {} ({})\n", held.cpus.to_string(), grant.why);
    fmt::print("  Memory: {} MiB\n  Disk:   {} KiB\n", held.resources.memory_mib, held.resources.disk_kib);
    for (const auto& [name, amount] : held.resources.custom) {
      const std::vector<std::string>& ids = slots::ids_of(held.devices, name);
      fmt::print("  {:7} {}\n", name + ":",
                 ids.empty() ? fmt::format("{:.12g}", amount) : shown(join(ids, ",")));
    }
  }

 private:
  static Result<> check(const classad::Ad& job, const classad::Ad& slot, std::string_view preface) {
    const std::vector<slots::Obstacle> obstacles = slots::find_obstacles(job, slot);
    if (obstacles.empty()) return {};
    std::string text(preface);
    for (const slots::Obstacle& obstacle : obstacles) text += describe_obstacle(obstacle);
    return Error{text};
  }

  template <typename T>
  static Result<T> indented(Result<T> result) {
    if (result) return result;
    return fail("  The slot cannot be made: {}\n", shown(result.error().message));
  }

  const node::Node& node_;
  slots::AdBuilder builder_;
  std::vector<classad::Ad> ads_;
  classad::Ad shared_;
  classad::Ad job_;
};

// The slots that refuse the job for the same reasons.
struct Refusers {
  std::string reasons;
  std::vector<std::string> slots;
};

Result<int> match_job(const std::string& path, const node::NodeSource& source) {
  classad::Ad job = TRY(read_job_file(path));
  const node::Node node = TRY(node::load_node(source));
  TRY(config::use_site_maps(*node.settings.config));
  warn_of_borrowed_memory(node);
  for (const std::string& note : job::describe_ignored_attributes(job)) log::info("note: {}", note);

  const MatchTrial trial(node, std::move(job));
  std::vector<Refusers> groups;
  for (const slots::SlotSpec* slot : trial.slots_by_rank()) {
    const Result<slots::Grant> grant = trial.try_slot(*slot);
    if (grant) {
      trial.print_success(*grant);
      return kExitSuccess;
    }
    const auto known = std::ranges::find(groups, grant.error().message, &Refusers::reasons);
    (known != groups.end() ? *known : groups.emplace_back(Refusers{grant.error().message}))
        .slots.push_back(slot->name);
  }
  fmt::print("The job would not run here.\n");
  for (const Refusers& group : groups) fmt::print("{}:\n{}", names_text(group.slots), group.reasons);
  return kExitFailure;
}

}  // namespace

Command match_command() {
  auto path = std::make_shared<std::optional<std::string>>();
  return {.name = "match",
          .summary = "Tell whether a job would run on this node when idle, or which clause stops it",
          .examples =
              "  condor_q -long 1234.0 > job.ad && agent match job.ad\n"
              "  echo 'RequestCpus = 8' | agent match --config new.conf -\n",
          .arguments = {{.name = "JOB_AD",
                         .target = path.get(),
                         .help = "A file with the job's ad, in long, new or JSON form; - for standard input",
                         .required = true}},
          .accepts_other_machine = true,
          .run = [path](const node::NodeSource& source) { return match_job(**path, source); }};
}

}  // namespace startd::cli
