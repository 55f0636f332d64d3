#include "agent/cli/notices.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "agent/cli/clock_text.h"
#include "agent/cli/text_table.h"
#include "probes/base/text.h"
#include "slots/config/names.h"

namespace startd::cli {
namespace {

bool is_failing(const daemon::CronReport& script) { return !script.problem.empty(); }

bool is_usual_in_jobs(const std::string& name) {
  return config::matches_any("Owner User *Group* Acct* Request* Job* Project* Cmd Want* *Image* *Universe",
                             name);
}

// A name that the slot lacks is looked for in the job. While a script fails, it is more likely that script's.
bool reads_the_job(const slots::Obstacle& obstacle, const daemon::DaemonStatus& status) {
  const bool script_is_silent = std::ranges::any_of(status.scripts, [](const daemon::CronReport& script) {
    return is_failing(script) && script.attributes.empty();
  });
  std::string text = to_lower(obstacle.clause);
  for (const slots::Evidence& evidence : obstacle.evidence) text += " " + to_lower(evidence.definition);
  if (text.find("target.") != std::string::npos) return true;
  return std::ranges::any_of(obstacle.evidence, [&](const slots::Evidence& evidence) {
    if (evidence.party == slots::Party::slot || !evidence.value.empty()) return false;
    return script_behind(status, evidence.name) == nullptr &&
           (!script_is_silent || is_usual_in_jobs(evidence.name));
  });
}

std::optional<slots::Obstacle> obstacle_to_every_job(classad::Ad slot, const daemon::DaemonStatus& status) {
  classad::Ad job;
  job.set("Requirements", true);
  slot.set("Requirements", classad::Expr::attribute({.name = "START"}));
  for (slots::Obstacle& obstacle : slots::find_obstacles(job, slot)) {
    if (!reads_the_job(obstacle, status)) return std::move(obstacle);
  }
  return std::nullopt;
}

Notice start_notice(const FalseStart& start, const daemon::DaemonStatus& status) {
  const slots::Obstacle& obstacle = start.obstacle;
  std::string text =
      start.is_everywhere ? "" : fmt::format("in {}, ", count_of(std::ssize(start.slots), "slot"));
  text += obstacle.clause == "START" ? "no job can start"
                                     : fmt::format("{} is {}", obstacle.clause, obstacle.outcome);
  std::string remedy = "'agent config --verbose START' shows where it is set.";
  for (const slots::Evidence& evidence : obstacle.evidence) {
    if (equals_nocase(evidence.name, "START")) continue;
    if (evidence.name != obstacle.clause)
      text += fmt::format("; {} is {}", evidence.name, evidence.value.empty() ? "undefined" : evidence.value);
    if (const daemon::CronReport* script = script_behind(status, evidence.name))
      remedy = fmt::format("The STARTD_CRON script {} sets {}.", script->script, evidence.name);
  }
  return {Notice::Kind::start, start.is_everywhere, "START is false for every job", text, remedy};
}

Notice drain_notice(const classad::Ad& any) {
  const bool admits_some = any.contains("DrainHasOwnStart") && *any.find("Start") != classad::Expr(false);
  Notice notice{Notice::Kind::drain, !admits_some, "DRAINING", any.string("DrainReason").value_or(""),
                "'agent resume' ends the drain."};
  if (const auto deadline = any.integer("DrainDeadline")) {
    notice.closes = *deadline <= std::time(nullptr);
    notice.text += fmt::format("; {} {}", notice.closes ? "its deadline was" : "takes only jobs that end by",
                               time_text(*deadline));
  }
  return notice;
}

std::string users_in(const classad::Ad& ad, std::string_view list) {
  std::vector<std::string> users;
  for (const classad::Value& user : ad.items(list).value_or(std::vector<classad::Value>()))
    users.push_back(user.string().value_or(""));
  return join(users, ", ");
}

}  // namespace

std::string_view to_string(Notice::Kind kind) {
  constexpr std::array<std::string_view, 8> kNames = {"off",   "drain", "fault",    "black hole",
                                                      "start", "cron",  "accounts", "pool"};
  return kNames.at(static_cast<std::size_t>(kind));
}

std::string failure_of(const daemon::CronReport& script) {
  return script.last_words.empty() ? script.problem
                                   : fmt::format("{}: {}", script.problem, script.last_words);
}

const daemon::CronReport* script_behind(const daemon::DaemonStatus& status, std::string_view attribute) {
  for (const daemon::CronReport& script : status.scripts) {
    for (const std::string& name : script.attributes) {
      if (equals_nocase(name, attribute)) return &script;
    }
  }
  return nullptr;
}

FalseStart find_false_start(const daemon::DaemonStatus& status) {
  FalseStart start;
  std::size_t free_slots = 0;
  for (const classad::Ad& slot : status.slots) {
    // A drain may have put its own START in place of the site's.
    const bool is_free = !slot.contains("AssignedCpuList") && slot.integer("Cpus") > 0;
    if (!is_free || slot.contains("DrainHasOwnStart")) continue;
    ++free_slots;
    std::optional<slots::Obstacle> obstacle = obstacle_to_every_job(slot, status);
    if (!obstacle) continue;
    if (start.slots.empty()) start.obstacle = *std::move(obstacle);
    start.slots.push_back(before_at(slot.string("Name").value_or("")));
  }
  start.is_everywhere = free_slots > 0 && start.slots.size() == free_slots;
  return start;
}

std::vector<Notice> node_notices(const daemon::DaemonStatus& status) {
  using Kind = Notice::Kind;
  std::vector<Notice> notices;
  const classad::Ad any = status.slots.empty() ? classad::Ad() : status.slots.front();
  if (status.stopping) {
    const bool is_off = status.stopping_because.starts_with("switched off");
    notices.push_back({Kind::off, true, is_off ? "OFF" : "STOPPING",
                       status.stopping_because.empty() ? "no job will start" : status.stopping_because,
                       is_off ? "'agent resume' or condor_on switches it on." : ""});
  }
  if (any.contains("Draining")) notices.push_back(drain_notice(any));
  if (const auto fault = any.string("NodeFault"))
    notices.push_back({Kind::fault, true, "CLOSED", *fault, "Mend that; the node opens again by itself."});
  if (const auto suspicion = any.string("BlackHoleSuspicion")) {
    notices.push_back(
        {Kind::black_hole, false, "SLOWED, may be a black hole", *suspicion,
         "See 'agent history'. A job that succeeds or lasts ends this, as does 'agent resume'."});
  }
  if (const FalseStart start = find_false_start(status); !start.slots.empty())
    notices.push_back(start_notice(start, status));
  for (const daemon::CronReport& script : status.scripts) {
    if (!is_failing(script)) continue;
    notices.push_back(
        {Kind::cron, false, fmt::format("STARTD_CRON script {} fails", script.script), failure_of(script),
         fmt::format("Try STARTD_CRON_{}_EXECUTABLE as the daemon's account.", to_upper(script.script))});
  }
  if (status.awaits_scripts) {
    notices.push_back({Kind::cron, false, "WAITING", "a STARTD_CRON script has not printed its first ad",
                       "A START that reads the slot admits no job meanwhile."});
  }
  if (any.contains("UsersWithoutAccount")) {
    notices.push_back({Kind::accounts, false, "NO ACCOUNT", users_in(any, "UsersWithoutAccount"),
                       "Make their accounts, then run 'agent reconfig'."});
  }
  return notices;
}

std::vector<Notice> pool_notices(const daemon::DaemonStatus& status) {
  if (status.links.empty()) {
    return {{Notice::Kind::pool, true, "IN NO POOL", "only 'agent run' starts jobs here",
             "Set CONDOR_HOST, and restart the agent."}};
  }
  std::vector<Notice> notices;
  for (const daemon::LinkReport& link : status.links) {
    if (link.connected) continue;
    const bool has_another = std::ranges::any_of(status.links, [&](const daemon::LinkReport& other) {
      return other.role == link.role && other.connected;
    });
    notices.push_back({Notice::Kind::pool, !has_another, "NOT CONNECTED",
                       fmt::format("{} {}: {}", link.role, link.peer, link.message), "See 'agent doctor'."});
  }
  return notices;
}

}  // namespace startd::cli
