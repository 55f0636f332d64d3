#include "agent/cli/explanation.h"

#include <algorithm>

#include "agent/cli/clock_text.h"
#include "agent/cli/job_story.h"
#include "agent/cli/obstacle_text.h"
#include "agent/cli/slot_summary.h"
#include "agent/cli/text_table.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"

namespace startd::cli {
namespace {

constexpr std::size_t kMostRefusalsTold = 3;
constexpr std::size_t kMostAnswersTold = 8;

std::vector<Notice> all_notices(const daemon::DaemonStatus& status) {
  std::vector<Notice> notices = node_notices(status);
  std::ranges::move(pool_notices(status), std::back_inserter(notices));
  return notices;
}

bool any_closes(const std::vector<Notice>& notices) {
  return std::ranges::any_of(notices, [](const Notice& notice) { return notice.closes; });
}

void keep_last_refusals(std::vector<classad::Ad>& refusals) {
  refusals.erase(refusals.begin(),
                 refusals.end() - static_cast<std::ptrdiff_t>(std::min(refusals.size(), kMostRefusalsTold)));
}

// Why CPUs that are free may stay so.
std::vector<std::string> limits_of_free_slots(const std::vector<classad::Ad>& slots) {
  constexpr std::int64_t kUsualLeastMib = 128;
  std::vector<std::string> lines;
  const auto add_once = [&](std::string line) {
    if (lines.size() < kMostAnswersTold && std::ranges::count(lines, line) == 0)
      lines.push_back(std::move(line));
  };
  for (const classad::Ad& slot : slots) {
    if (slot.contains("AssignedCpuList")) {
      if (slot.string("Activity") == "Idle")
        add_once(
            fmt::format("A claim of {} waits for its next job.", slot.string("RemoteUser").value_or("")));
      continue;
    }
    const std::int64_t cpus = slot.integer("Cpus").value_or(0);
    if (cpus == 0) continue;
    for (const auto& [resource, mib] : {std::pair("memory", slot.integer("Memory").value_or(0)),
                                        std::pair("disk", slot.integer("Disk").value_or(0) / kKiB)}) {
      if (mib >= kUsualLeastMib) continue;
      add_once(fmt::format("{} has {} free, but only {} MiB of {}.",
                           before_at(slot.string("Name").value_or("")), count_of(cpus, "CPU"), mib,
                           resource));
    }
    if (const classad::Expr* start = slot.find("Start"); start != nullptr && !start->is_literal())
      add_once("START admits only jobs for which this is true: " + start->to_string());
  }
  return lines;
}

classad::Ad obstacle_ad(const Hindrance& hindrance) {
  const slots::Obstacle& obstacle = hindrance.obstacle;
  std::vector<classad::Expr> values;
  for (const slots::Evidence& evidence : obstacle.evidence) {
    classad::Ad value;
    value.set("Of", name_of(evidence.party));
    value.set("Name", evidence.name);
    if (!evidence.definition.empty()) value.set("Definition", evidence.definition);
    value.set("Value", evidence.value.empty() ? "undefined" : evidence.value);
    values.emplace_back(std::move(value));
  }
  classad::Ad ad;
  ad.set("Of", name_of(obstacle.party));
  ad.set("Path", classad::Expr(std::vector<classad::Expr>(obstacle.path.begin(), obstacle.path.end())));
  ad.set("Clause", obstacle.clause);
  ad.set("Value", obstacle.outcome);
  ad.set("Values", classad::Expr(std::move(values)));
  ad.set("Remedy", hindrance.remedy);
  return ad;
}

template <typename Item, typename Convert>
classad::Expr list_of(const std::vector<Item>& items, Convert convert) {
  std::vector<classad::Expr> list;
  list.reserve(items.size());
  for (const Item& item : items) list.emplace_back(convert(item));
  return classad::Expr(std::move(list));
}

std::string answer_text(const SlotAnswer& answer) {
  std::string text = names_text(answer.slots);
  if (answer.hindrances.empty())
    return text + (answer.fit == Fit::now ? ": matches\n" : ": matches, but is claimed\n");
  text += ":\n";
  std::vector<std::string> told;
  for (const auto& [obstacle, remedy] : answer.hindrances) {
    text += describe_obstacle(obstacle);
    if (std::ranges::count(told, remedy) == 0)
      text += fmt::format("    -> {}\n", shown(told.emplace_back(remedy)));
  }
  return text;
}

}  // namespace

Explanation explain_node(const daemon::DaemonStatus& status) {
  Explanation out{.notices = all_notices(status), .refusals = status.refusals};
  keep_last_refusals(out.refusals);
  const classad::Ad any = status.slots.empty() ? classad::Ad() : status.slots.front();
  const SlotUse held = held_total(summarize_slots(status.slots));
  const std::int64_t cpus = any.integer("TotalCpus").value_or(0);
  const std::string load = held.jobs == 0 ? "is idle"
                                          : fmt::format("runs {} on {} of {}", count_of(held.jobs, "job"),
                                                        held.cpus, count_of(cpus, "CPU"));
  if (any_closes(out.notices)) {
    out.verdict = "closed";
    out.lines = {fmt::format("The node {}, and takes no job of the pool.", load)};
    return out;
  }
  out.verdict = any.contains("Draining") ? "draining" : held.cpus >= cpus ? "full" : "open";
  out.lines = {fmt::format("The node {}, and is {}.", load, out.verdict)};
  std::ranges::move(limits_of_free_slots(status.slots), std::back_inserter(out.lines));
  if (out.verdict != "open") return out;
  out.lines.push_back(fmt::format("It has been asked for {} since {}.",
                                  count_of(any.integer("ClaimRequests").value_or(0), "claim"),
                                  time_text(any.integer("DaemonStartTime").value_or(0))));
  out.lines.emplace_back(
      "The negotiator has matched no further job to it. If one waits, try 'agent why JOB'.");
  return out;
}

void explain_match(const classad::Ad& job, const daemon::DaemonStatus& status,
                   const std::string& start_origin, Explanation& out) {
  out.notices = all_notices(status);
  out.slots = match_live(job, status, start_origin);
  const std::optional<pool::JobName> name = parse_job_name(job.string("GlobalJobId").value_or(""));
  for (const classad::Ad& refusal : status.refusals) {
    if (name && is_of_job(refusal, *name)) out.refusals.push_back(refusal);
  }
  keep_last_refusals(out.refusals);

  const Fit best = out.slots.empty() ? Fit::never : out.slots.front().fit;
  const auto conclude = [&](const char* verdict, const char* sentence) {
    out.verdict = verdict;
    out.lines.emplace_back(sentence);
  };
  if (best == Fit::never) return conclude("refused", "The job does not match this node.");
  if (any_closes(out.notices))
    return conclude("closed", "The job would fit, but the node takes no job of the pool.");
  if (best == Fit::when_free)
    return conclude("waits", "The job fits this node once other jobs have made room.");
  conclude("matches", "The job matches this node, and there is room for it.");
  out.lines.emplace_back(
      "The negotiator decides, by priorities, quotas, limits and rank: see 'condor_q -better-analyze'.");
}

std::string to_text(const Explanation& explanation) {
  std::vector<std::string> parts;
  const auto add_part = [&](const std::vector<std::string>& lines) {
    constexpr std::size_t kLongestLine = 1000;
    std::string part;
    for (const std::string& line : lines) part += shown(line, kLongestLine) + "\n";
    if (!part.empty()) parts.push_back(std::move(part));
  };
  if (!explanation.choice.empty()) add_part({explanation.choice});
  for (const classad::Ad& run : explanation.runs) add_part(story_lines(run));
  add_part(explanation.lines);
  std::vector<std::string> lines;
  for (const Notice& notice : explanation.notices) {
    lines.push_back(fmt::format("{}: {}", notice.heading, notice.text));
    if (!notice.remedy.empty()) lines.push_back("    -> " + notice.remedy);
  }
  for (const classad::Ad& refusal : explanation.refusals) {
    const auto message = refusal.string("Message");
    lines.push_back(fmt::format("At {}, {} refused job {}{}", time_text(refusal.integer("Time").value_or(0)),
                                refusal.string("Slot").value_or(""), refusal.string("JobId").value_or(""),
                                message ? ": " + *message : "; root is told why."));
  }
  add_part(lines);
  for (std::size_t i = 0; i < std::min(explanation.slots.size(), kMostAnswersTold); ++i)
    parts.push_back(answer_text(explanation.slots[i]));
  if (explanation.slots.size() > kMostAnswersTold) add_part({"--json has the other slots."});
  return join(parts, "\n");
}

std::string to_json(const Explanation& explanation) {
  classad::Ad ad;
  ad.set("Verdict", explanation.verdict);
  if (!explanation.chosen_job.empty()) ad.set("JobId", explanation.chosen_job);
  ad.set("Summary", join(explanation.lines, " "));
  ad.set("Runs", list_of(explanation.runs, std::identity()));
  ad.set("Refusals", list_of(explanation.refusals, std::identity()));
  ad.set("Notices", list_of(explanation.notices, [](const Notice& notice) {
           classad::Ad item;
           item.set("Kind", to_string(notice.kind));
           item.set("Closes", notice.closes);
           item.set("Text", fmt::format("{}: {}", notice.heading, notice.text));
           item.set("Remedy", notice.remedy);
           return item;
         }));
  ad.set(
      "Slots", list_of(explanation.slots, [](const SlotAnswer& answer) {
        classad::Ad item;
        item.set("Names", list_of(answer.slots, std::identity()));
        item.set("Fits", answer.fit == Fit::now ? "now" : answer.fit == Fit::never ? "never" : "when free");
        item.set("Obstacles", list_of(answer.hindrances, obstacle_ad));
        return item;
      }));
  return classad::to_json_line(ad) + "\n";
}

}  // namespace startd::cli
