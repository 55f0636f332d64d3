#include "agent/cli/live_match.h"

#include <algorithm>

#include "agent/cli/clock_text.h"
#include "agent/cli/notices.h"
#include "agent/cli/text_table.h"
#include "probes/base/text.h"
#include "slots/ads/requirements.h"
#include "slots/policy/deadline.h"

namespace startd::cli {
namespace {

std::vector<std::string> resources_of(const classad::Ad& slot) {
  return split(slot.string("MachineResources").value_or(""));
}

// A partitionable slot once its jobs have ended.
classad::Ad emptied(classad::Ad slot) {
  for (const std::string& resource : resources_of(slot)) {
    if (const auto total = slot.integer("TotalSlot" + resource)) slot.set(resource, *total);
    if (!slot.contains("Available" + resource)) continue;
    std::vector<classad::Expr> devices;
    for (const auto& [name, value] : slot) {
      if (starts_with_nocase(name, resource + "_") && value.ad() != nullptr) devices.push_back(value);
    }
    slot.set("Available" + resource, classad::Expr(std::move(devices)));
  }
  return slot;
}

class RemedyFinder {
 public:
  RemedyFinder(const classad::Ad& job, const classad::Ad& slot, const daemon::DaemonStatus& status,
               const std::string& start_origin)
      : job_(job), slot_(slot), status_(status), start_origin_(start_origin) {}

  std::string remedy_for(const slots::Obstacle& obstacle, bool passes_when_empty) const {
    const auto leads_through = [&](std::string_view name) {
      return std::ranges::any_of(obstacle.path, [&](const auto& step) { return equals_nocase(step, name); });
    };
    if (leads_through("EndsBeforeDrainDeadline")) return for_deadline();
    if (leads_through(slots::kSupportsJobAttribute)) return "Submit it without that, or to another node.";
    if (reads(obstacle, "PausedUsers"))
      return "Its owner's jobs have been failing here. One is let in every few minutes; 'agent resume' ends "
             "that.";
    if (reads(obstacle, "UsersWithoutAccount")) return "Make its owner's account, then run 'agent reconfig'.";
    for (const std::string& resource : resources_of(slot_)) {
      if (!reads(obstacle, resource) && !reads(obstacle, "Available" + resource)) continue;
      if (std::string remedy = for_shortage(resource); !remedy.empty()) return remedy;
    }
    if (passes_when_empty) return "It holds once other jobs have ended.";
    return for_values(obstacle) + (obstacle.party == slots::Party::job
                                       ? "the job's requirements, as with condor_qedit."
                                   : leads_through("START") ? start_text()
                                                            : "the node's configuration.");
  }

 private:
  static bool reads(const slots::Obstacle& obstacle, std::string_view name) {
    return std::ranges::any_of(obstacle.evidence, [&](const slots::Evidence& evidence) {
      return evidence.party == slots::Party::slot && equals_nocase(evidence.name, name);
    });
  }

  std::string start_text() const {
    if (slot_.contains("DrainHasOwnStart")) return "the drain, whose START this is.";
    return start_origin_.empty() ? "START." : fmt::format("START ({}).", start_origin_);
  }

  std::string for_deadline() const {
    const std::int64_t deadline = slot_.integer("DrainDeadline").value_or(0);
    const std::int64_t left = deadline - std::time(nullptr);
    if (left <= 0) return "The drain's deadline has passed; 'agent resume' ends the drain.";
    return fmt::format(
        "The node drains until {}. Submit it with an allowed_job_duration below {} s, or an "
        "allowed_execute_duration below {} s.",
        time_text(deadline), left, policy::longest_execute_duration(left));
  }

  std::string for_shortage(const std::string& resource) const {
    const std::int64_t wanted = job_.integer("Request" + resource, &slot_).value_or(0);
    const std::int64_t free = slot_.integer(resource).value_or(0);
    const std::int64_t total = slot_.integer("TotalSlot" + resource).value_or(free);
    if (wanted <= free) return "";
    const std::string command = "request_" + to_lower(resource);
    const char* unit = resource == "Memory" ? " MiB" : resource == "Disk" ? " KiB" : "";
    if (total == 0) return fmt::format("The slot has no {}; submit it without {}.", resource, command);
    if (wanted > total)
      return fmt::format("It never fits: lower {} from {} to {}{} or less.", command, wanted, total, unit);
    return fmt::format("It fits once {}{} more of {} is free{}.", wanted - free, unit, resource,
                       free > 0 ? fmt::format(", or now with {} = {}", command, free) : "");
  }

  // Ends in the words that lead to the expression.
  std::string for_values(const slots::Obstacle& obstacle) const {
    std::vector<std::string> ways;
    for (const slots::Evidence& evidence : obstacle.evidence) {
      constexpr std::size_t kMostWays = 3;
      if (!evidence.definition.empty() || ways.size() == kMostWays) continue;
      if (const daemon::CronReport* script = script_behind(status_, evidence.name)) {
        ways.push_back(
            fmt::format("another {} from the STARTD_CRON script {}", evidence.name, script->script));
      } else if (evidence.party == slots::Party::job) {
        ways.push_back(fmt::format("{} {} in the job", evidence.value.empty() ? "a value for" : "another",
                                   evidence.name));
      } else if (evidence.value.empty()) {
        ways.push_back(fmt::format("{} in the slot, by STARTD_ATTRS or STARTD_CRON", evidence.name));
      }
    }
    return ways.empty() ? "It takes a change of "
                        : fmt::format("It takes {}, or a change of ", join(ways, ", or "));
  }

  const classad::Ad& job_;
  const classad::Ad& slot_;
  const daemon::DaemonStatus& status_;
  const std::string& start_origin_;
};

SlotAnswer answer_of(const classad::Ad& job, classad::Ad slot, const daemon::DaemonStatus& status,
                     const std::string& start_origin) {
  if (const classad::Expr* open = slot.find("RequirementsWhenOpen")) slot.set("Requirements", *open);
  const std::vector<slots::Obstacle> obstacles = slots::find_obstacles(job, slot);
  if (obstacles.empty()) return {.fit = slot.contains("AssignedCpuList") ? Fit::when_free : Fit::now};

  const std::vector<slots::Obstacle> lasting =
      slot.contains("PartitionableSlot") ? slots::find_obstacles(job, emptied(slot)) : obstacles;
  SlotAnswer answer{.fit = lasting.empty() ? Fit::when_free : Fit::never};
  const RemedyFinder finder(job, slot, status, start_origin);
  for (const slots::Obstacle& obstacle : obstacles) {
    const bool passes_when_empty =
        std::ranges::count(lasting, obstacle.clause, &slots::Obstacle::clause) == 0;
    answer.hindrances.push_back({obstacle, finder.remedy_for(obstacle, passes_when_empty)});
  }
  return answer;
}

}  // namespace

std::vector<SlotAnswer> match_live(const classad::Ad& job, const daemon::DaemonStatus& status,
                                   const std::string& start_origin) {
  std::vector<SlotAnswer> answers;
  for (const classad::Ad& slot : status.slots) {
    if (slot.contains("DynamicSlot")) continue;
    SlotAnswer answer = answer_of(job, slot, status, start_origin);
    const auto known = std::ranges::find_if(answers, [&](const SlotAnswer& other) {
      return other.fit == answer.fit && other.hindrances == answer.hindrances;
    });
    (known != answers.end() ? *known : answers.emplace_back(std::move(answer)))
        .slots.push_back(before_at(slot.string("Name").value_or("")));
  }
  std::ranges::stable_sort(answers, {}, &SlotAnswer::fit);
  return answers;
}

}  // namespace startd::cli
