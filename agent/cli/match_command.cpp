#include <algorithm>
#include <cmath>
#include <memory>
#include <tuple>

#include "agent/cli/ad_file.h"
#include "agent/cli/command.h"
#include "agent/cli/idle_ads.h"
#include "agent/job/features/list.h"
#include "agent/job/ignored_attributes.h"
#include "probes/base/log.h"
#include "slots/ads/obstacles.h"
#include "slots/ads/requirements.h"
#include "slots/carving/job_request.h"
#include "slots/classad/ad_text.h"
#include "slots/settings/site_maps.h"

namespace startd::cli {
namespace {

constexpr std::size_t kMaxShownBytes = 400;
constexpr std::size_t kMaxShownSlots = 4;

std::string shown(std::string_view text) {
  return text.size() <= kMaxShownBytes ? printable(text) : printable(text.substr(0, kMaxShownBytes)) + "...";
}

std::string_view name_of(slots::Party party) { return party == slots::Party::job ? "job" : "slot"; }

std::string describe_evidence(const slots::Evidence& evidence) {
  const std::string start =
      fmt::format("      {:5} {}", fmt::format("{}:", name_of(evidence.party)), shown(evidence.name));
  if (evidence.value.empty()) return start + " is undefined\n";
  if (evidence.definition.empty()) return fmt::format("{} = {}\n", start, shown(evidence.value));
  return fmt::format("{} = {}, which is {}\n", start, shown(evidence.definition), shown(evidence.value));
}

std::string describe_obstacles(const std::vector<slots::Obstacle>& obstacles) {
  std::string text;
  for (const slots::Obstacle& obstacle : obstacles) {
    const std::string path = obstacle.path.empty() ? "Requirements" : join(obstacle.path, " > ");
    text += fmt::format("  In the {}'s {}, this is {}:\n    {}\n", name_of(obstacle.party), shown(path),
                        shown(obstacle.outcome), shown(obstacle.clause));
    for (const slots::Evidence& evidence : obstacle.evidence) text += describe_evidence(evidence);
    if (const std::string_view feature = job::feature_behind(obstacle.clause);
        !feature.empty() && !obstacle.path.empty() && obstacle.path.back() == slots::kSupportsJobAttribute) {
      text += fmt::format("    This agent does not support {}.\n", feature);
    }
  }
  return text;
}

// HTCondor's JSON marks an expression as "\/Expr(...)\/", and tools such as jq drop the backslashes.
void restore_expressions(classad::Ad& job) {
  constexpr std::string_view kOpening = "/Expr(";
  constexpr std::string_view kClosing = ")/";
  std::vector<classad::Attribute> restored;
  for (const auto& [name, expr] : job) {
    const std::string text = expr.literal().value_or(classad::Value()).string().value_or("");
    if (!text.starts_with(kOpening) || !text.ends_with(kClosing)) continue;
    const std::string inner = text.substr(kOpening.size(), text.size() - kOpening.size() - kClosing.size());
    restored.push_back({name, classad::parse_expr(inner, classad::Syntax::new_style).value_or(expr)});
  }
  job.update(classad::Ad(std::move(restored)));
}

// condor_submit gives every job these, and an ad written by hand may well lack them.
void complete_job_ad(classad::Ad& job) {
  const std::pair<std::string_view, classad::Expr> defaults[] = {{"RequestCpus", classad::Expr(1)},
                                                                 {"RequestMemory", classad::Expr(128)},
                                                                 {"RequestDisk", classad::Expr(1024)},
                                                                 {"Requirements", classad::Expr(true)}};
  std::vector<std::string> assumed;
  for (const auto& [name, value] : defaults) {
    if (job.contains(name)) continue;
    job.set(name, value);
    assumed.push_back(classad::to_wire_line(name, value));
  }
  if (!assumed.empty()) log::info("note: assuming {}", join(assumed, ", "));
}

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
    return fail("{}{}", preface, describe_obstacles(obstacles));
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

void print_refusals(std::vector<Refusers> groups) {
  fmt::print("The job would not run here.\n");
  for (Refusers& group : groups) {
    const std::size_t hidden = group.slots.size() - std::min(group.slots.size(), kMaxShownSlots);
    group.slots.resize(group.slots.size() - hidden);
    fmt::print("{}{}:\n{}", shown(join(group.slots, ", ")),
               hidden > 0 ? fmt::format(" and {} more", hidden) : "", group.reasons);
  }
}

Result<int> match_job(const std::string& path, const node::NodeSource& source) {
  classad::Ad job = TRY(read_ad_file(path));
  if (job.empty()) return fail("{}: there is no ad in it", path == "-" ? "standard input" : path);
  const node::Node node = TRY(node::load_node(source));
  TRY(config::use_site_maps(*node.settings.config));
  restore_expressions(job);
  complete_job_ad(job);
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
  print_refusals(std::move(groups));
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
