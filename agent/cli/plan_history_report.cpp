// A replayed history as a table, and as JSON.
#include <nlohmann/json.hpp>

#include <array>
#include <cmath>
#include <ctime>
#include <vector>

#include "agent/cli/cpu_map.h"
#include "agent/cli/described_memory.h"
#include "agent/cli/plan_history.h"
#include "agent/cli/text_table.h"

namespace startd::cli {
namespace {

using ReplayJson = nlohmann::ordered_json;

// By replay::Omission: the key in JSON, and the words.
constexpr std::array<std::pair<const char*, std::string_view>, replay::kOmissions> kOmissionNames{
    {{"never_ran", "that never ran"},
     {"on_access_point", "of the scheduler or local universe"},
     {"other_universe", "of the grid, parallel or VM universe"},
     {"unreadable", "that cannot be read"}}};

using LabelledCells = std::vector<std::pair<std::string_view, std::string>>;

LabelledCells replay_column(const replay::Outcome& outcome) {
  const auto share = [](std::int64_t part, std::int64_t whole) {
    return fmt::format("{} ({:.1f}%)", part, percent_of(part, whole));
  };
  const auto duration = [](auto seconds) { return short_duration(static_cast<double>(seconds)); };
  const replay::Locality& locality = outcome.locality;
  return {{"CPUs", std::to_string(outcome.cpus)},
          {"Slots", std::to_string(outcome.slots)},
          {"Jobs that fit no slot", std::to_string(outcome.too_large)},
          {"Jobs run", std::to_string(outcome.jobs)},
          {"  all done after", duration(outcome.seconds)},
          {"  use of the CPUs", fmt::format("{:.1f}%", 100 * outcome.cpu_use)},
          {"  use of the memory", fmt::format("{:.1f}%", 100 * outcome.memory_use)},
          {"  ever shared a core", share(locality.sharing, outcome.jobs)},
          {"  had to wait", share(outcome.waits.jobs, outcome.jobs)},
          {"Waiting, mean", duration(outcome.waits.mean)},
          {"  median", duration(outcome.waits.median)},
          {"  95th percentile", duration(outcome.waits.p95)},
          {"  longest", duration(outcome.waits.longest)},
          {"Jobs of several CPUs", std::to_string(locality.wide)},
          {"  mean waiting", duration(outcome.waits.wide_mean)},
          {"  split over extra NUMA nodes", share(locality.extra_nodes, locality.wide)},
          {"  split over extra L3 groups", share(locality.extra_l3_groups, locality.wide)},
          {"  ever shared a core", share(locality.wide_sharing, locality.wide)},
          {"Moves of one-CPU jobs", std::to_string(outcome.moves)},
          {"  to another NUMA node", std::to_string(outcome.crossings)}};
}

ReplayJson outcome_json(const replay::Outcome& outcome) {
  const auto rounded = [](double value) { return std::round(value * 1e4) / 1e4; };
  const replay::Waits& waits = outcome.waits;
  const replay::Locality& locality = outcome.locality;
  return {{"cpus", outcome.cpus},
          {"memory_mib", outcome.memory_mib},
          {"slots", outcome.slots},
          {"too_large", outcome.too_large},
          {"jobs_run", outcome.jobs},
          {"seconds", outcome.seconds},
          {"cpu_use", rounded(outcome.cpu_use)},
          {"cpu_demand", rounded(outcome.cpu_demand)},
          {"memory_use", rounded(outcome.memory_use)},
          {"memory_demand", rounded(outcome.memory_demand)},
          {"jobs_waited", waits.jobs},
          {"wait_seconds",
           {{"mean", rounded(waits.mean)},
            {"median", waits.median},
            {"p95", waits.p95},
            {"longest", waits.longest},
            {"wide_mean", rounded(waits.wide_mean)}}},
          {"wide_jobs", locality.wide},
          {"split_numa", locality.extra_nodes},
          {"split_l3", locality.extra_l3_groups},
          {"shared_core", locality.sharing},
          {"wide_shared_core", locality.wide_sharing},
          {"moves", outcome.moves},
          {"crossings", outcome.crossings}};
}

// Empty if the node could keep up.
std::string overload_hint(const replay::Outcome& outcome) {
  std::vector<std::string> excesses;
  if (outcome.cpu_demand > 1) excesses.push_back(fmt::format("{:.1f} times these CPUs", outcome.cpu_demand));
  if (outcome.memory_demand > 1)
    excesses.push_back(fmt::format("{:.1f} times this memory", outcome.memory_demand));
  if (excesses.empty()) return "";
  return fmt::format(
      "\nThe jobs ask for {}.\nIf they are a whole pool's, select one node's with\n"
      "condor_history -constraint 'regexp(\"NAME\", LastRemoteHost)'.\n",
      join(excesses, " and "));
}

}  // namespace

double percent_of(std::int64_t part, std::int64_t whole) {
  return whole > 0 ? 100.0 * static_cast<double>(part) / static_cast<double>(whole) : 0;
}

std::string date_and_minute(std::int64_t time) {
  std::tm local{};
  std::array<char, 32> text{};
  if (localtime_r(&time, &local) == nullptr) return "?";
  return {text.data(), std::strftime(text.data(), text.size(), "%F %R", &local)};
}

std::string history_summary(const replay::History& history) {
  std::string text = count_of(history.ads, "job") + " in the history";
  if (history.jobs.empty()) return text;
  return fmt::format("{}, queued from {} to {}", text, date_and_minute(history.jobs.front().queued_at),
                     date_and_minute(history.jobs.back().queued_at));
}

std::string replay_machine_summary(const node::Node& node) {
  std::vector<std::string> parts = size_summary(node.machine);
  std::erase(parts, format_size(node.machine.memory_bytes));  // what counts is what the slots offer
  return fmt::format("{}; a CPU is a {}", join(parts, ", "),
                     node.layout->unit == placement::Unit::kCore ? "core" : "thread");
}

std::string replay_memory_summary(const node::Node& node, const HistoryReport& report) {
  return fmt::format("The slots offer {} of memory{}", format_size(report.ours.memory_mib * kMiB),
                     borrows_hosts_memory(node) ? ": this host's, as the description has none" : "");
}

std::string history_text(const node::Node& node, const HistoryReport& report) {
  std::string text = history_summary(report.history) + "\n";
  for (std::size_t why = 0; why < replay::kOmissions; ++why) {
    if (const std::int64_t count = report.history.left_out[why]; count > 0)
      text += fmt::format("  left out: {} {}\n", count, kOmissionNames[why].second);
  }
  for (const auto& [count, how] :
       {std::pair(report.history.by_provision, "with what was provisioned, for want of a request"),
        std::pair(report.history.without_cpus, "with 1 CPU, for want of any figure"),
        std::pair(report.history.without_memory, "with no memory, for want of any figure")}) {
    if (count > 0) text += fmt::format("  replayed: {} {}\n", count, how);
  }
  text += fmt::format("{}\n{}\n\n{:30}{:>18}{:>18}\n", replay_machine_summary(node),
                      replay_memory_summary(node, report), "", "agent", "HTCondor's rule");
  const LabelledCells ours = replay_column(report.ours);
  const LabelledCells theirs = replay_column(report.htcondor);
  for (std::size_t row = 0; row < ours.size(); ++row)
    text += fmt::format("{:30}{:>18}{:>18}\n", ours[row].first, ours[row].second, theirs[row].second);
  return text + overload_hint(report.ours);
}

std::string history_json(const HistoryReport& report) {
  ReplayJson left_out;
  for (std::size_t why = 0; why < replay::kOmissions; ++why)
    left_out[kOmissionNames[why].first] = report.history.left_out[why];
  return ReplayJson{{"jobs", report.history.ads},
                    {"left_out", left_out},
                    {"assumed",
                     {{"provisioned", report.history.by_provision},
                      {"one_cpu", report.history.without_cpus},
                      {"no_memory", report.history.without_memory}}},
                    {"agent", outcome_json(report.ours)},
                    {"htcondor", outcome_json(report.htcondor)}}
             .dump() +
         "\n";
}

}  // namespace startd::cli
