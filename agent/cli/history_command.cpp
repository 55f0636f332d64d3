// `agent history`: the jobs that the daemon has seen to their end. It reads the file, so needs no daemon.
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "agent/cli/clock_text.h"
#include "agent/cli/command.h"
#include "agent/cli/cpu_map.h"
#include "agent/cli/history_files.h"
#include "agent/cli/job_story.h"
#include "agent/cli/text_table.h"
#include "agent/job/ending.h"
#include "agent/node/node.h"
#include "probes/base/log.h"
#include "slots/classad/ad_text.h"

namespace startd::cli {
namespace {

constexpr std::int64_t kJobsInTable = 20;
constexpr int kWidthOfPipedHistory = 200;

struct HistoryOptions {
  bool json = false;
  std::optional<std::string> limit;
  std::optional<std::string> owner;
  std::optional<std::string> job;
  std::optional<std::string> outcome;
};

// Outcomes and causes.
std::vector<std::string> words_for_ends() {
  std::vector<std::string> words(job::kOutcomeNames.begin(), job::kOutcomeNames.end());
  for (std::size_t outcome = 0; outcome < job::kOutcomeNames.size(); ++outcome) {
    for (const std::string_view cause : job::causes_of(static_cast<job::Outcome>(outcome))) {
      if (!cause.empty() && std::ranges::count(words, cause) == 0) words.emplace_back(cause);
    }
  }
  return words;
}

Result<daemon::HistoryFilter> history_filter(const HistoryOptions& options) {
  const std::optional<pool::JobName> name = parse_job_name(options.job.value_or(""));
  if (options.job && !name) return fail("--job takes an id such as 12.0 or 12, not '{}'", *options.job);
  const std::vector<std::string> ends = split(to_lower(options.outcome.value_or("")), ",");
  const std::vector<std::string> known = words_for_ends();
  const auto is_known = [&](const std::string& end) { return std::ranges::count(known, end) > 0; };
  if (options.outcome && (ends.empty() || !std::ranges::all_of(ends, is_known)))
    return fail("--outcome takes some of {}; not '{}'", join(known, ", "), *options.outcome);

  return daemon::HistoryFilter{name ? fmt::format("\"{}.", name->cluster) : "",
                               [name, ends, owner = options.owner](const classad::Ad& job) {
                                 const std::string user = job.string("RemoteUser").value_or("");
                                 const auto is_its_end = [&](const std::string& end) {
                                   return job.string("Outcome") == end || job.string("Cause") == end;
                                 };
                                 return (!name || is_of_job(job, *name)) &&
                                        (!owner || owner == user || owner == before_at(user)) &&
                                        (ends.empty() || std::ranges::any_of(ends, is_its_end));
                               }};
}

TableRow history_row(classad::Ad job) {
  if (job.contains("NeverStarted")) {
    for (const char* name : {"JobDuration", "CpuEfficiency", "MemoryUsage"}) job.erase(name);
  }
  const auto seconds = job.real("JobDuration");
  const auto efficiency = job.real("CpuEfficiency");
  const char* warning = job.boolean("Oversubscribed").value_or(false) ? "!" : "";
  return {time_text(job.integer("CompletionDate").value_or(0), "%m-%d %H:%M"),
          job.string("JobId").value_or("local"),
          before_at(job.string("RemoteUser").value_or("")),
          seconds ? short_duration(*seconds) : "-",
          job.string("Outcome").value_or("-"),
          cause_text(job),
          std::to_string(job.integer("Cpus").value_or(0)),
          efficiency ? fmt::format("{}{:.0f}%", warning, *efficiency * 100) : "-",
          memory_against(job.integer("MemoryUsage"), job.integer("Memory").value_or(0)),
          job.string("Cmd").value_or("")};
}

void print_history(const std::vector<classad::Ad>& jobs) {
  using Kind = TableColumn::Kind;
  const std::vector<TableColumn> columns = {{"ENDED"},
                                            {"JOB"},
                                            {"OWNER", Kind::text},
                                            {"TIME", Kind::figure},
                                            {"OUTCOME"},
                                            {"CAUSE"},
                                            {"CPUS", Kind::figure, 2},
                                            {"EFFICIENCY", Kind::figure, 1},
                                            {"MEMORY", Kind::figure},
                                            {"COMMAND", Kind::extra}};
  std::vector<TableRow> rows;
  rows.reserve(jobs.size());
  for (const classad::Ad& job : jobs) rows.push_back(history_row(job));
  const int width = isatty(STDOUT_FILENO) == 1 ? standard_output_style().width : kWidthOfPipedHistory;
  for (const std::string& line : table_lines(columns, std::move(rows), width)) fmt::print("{}\n", line);
}

Result<int> show_history(const HistoryOptions& options, const node::NodeSource& source) {
  const std::int64_t usual = options.json ? INT64_MAX : kJobsInTable;
  const std::int64_t limit = options.limit ? parse_integer(*options.limit).value_or(0) : usual;
  if (limit < 1) return usage_error(fail("--limit takes a number above 0, not '{}'", *options.limit));
  const Result<daemon::HistoryFilter> filter = history_filter(options);
  if (!filter) return usage_error(filter.error());
  const config::Settings settings = TRY(node::load_settings(source)).settings;
  const std::vector<classad::Ad> jobs = TRY(read_node_history(settings, limit, *filter));
  if (options.json) {
    fmt::print("{}", classad::to_json(jobs));
  } else if (jobs.empty()) {
    log::info("no {}job has finished under a daemon with SPOOL = {}",
              options.owner || options.job || options.outcome ? "such " : "", settings.daemon.spool.path);
  } else {
    print_history(jobs);
  }
  return kExitSuccess;
}

}  // namespace

Command history_command() {
  const auto options = std::make_shared<HistoryOptions>();
  return {.name = "history",
          .summary = "List finished jobs, how they ended, and how well they used their CPUs",
          .examples =
              "  agent history --owner alice --outcome held,failed\n"
              "  agent history --json | jq '.[].CpuEfficiency'\n",
          .arguments =
              {{"--json", &options->json, "Print an array of ads, the oldest first"},
               {"--limit", &options->limit, "Only the last N jobs (20; with --json, all)", "N"},
               {"--owner", &options->owner, "Only this user's jobs", "USER"},
               {"--job", &options->job, "Only this job, or this cluster", "ID"},
               {"--outcome", &options->outcome,
                "Only succeeded, failed, held, evicted or returned jobs, or a cause such as 'memory limit'",
                "A,B"}},
          .run = [options](const node::NodeSource& source) { return show_history(*options, source); }};
}

}  // namespace startd::cli
