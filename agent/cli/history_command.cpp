// `agent history`: the jobs that the daemon has seen to their end. It reads the file, so needs no daemon.
#include <unistd.h>

#include <array>
#include <ctime>
#include <memory>

#include "agent/cli/command.h"
#include "agent/cli/cpu_map.h"
#include "agent/cli/text_table.h"
#include "agent/daemon/store/history.h"
#include "agent/node/node.h"
#include "agent/root/keeper/folders.h"
#include "probes/base/log.h"
#include "slots/classad/ad_text.h"

namespace startd::cli {
namespace {

constexpr std::int64_t kJobsInTable = 20;
constexpr int kWidthOfPipedHistory = 200;

struct HistoryOptions {
  bool json = false;
  std::optional<std::string> limit;
};

std::string local_time(std::time_t time) {
  std::tm parts{};
  std::array<char, 32> text{};
  if (localtime_r(&time, &parts) == nullptr) return "";
  return {text.data(), std::strftime(text.data(), text.size(), "%m-%d %H:%M", &parts)};
}

TableRow history_row(const classad::Ad& job) {
  const auto signal = job.integer("ExitSignal");
  const auto code = job.integer("ExitCode");
  const auto efficiency = job.real("CpuEfficiency");
  const char* warning = job.boolean("Oversubscribed").value_or(false) ? "!" : "";
  return {local_time(job.integer("CompletionDate").value_or(0)),
          job.string("JobId").value_or("local"),
          before_at(job.string("RemoteUser").value_or("")),
          short_duration(job.real("JobDuration").value_or(0)),
          signal ? fmt::format("sig {}", *signal) : (code ? std::to_string(*code) : "-"),
          std::to_string(job.integer("Cpus").value_or(0)),
          efficiency ? fmt::format("{}{:.0f}%", warning, *efficiency * 100) : "-",
          memory_against(job.integer("MemoryUsage"), job.integer("Memory").value_or(0)),
          job.string("Cmd").value_or("")};
}

void print_history(const std::vector<classad::Ad>& jobs) {
  using Kind = TableColumn::Kind;
  const std::vector<TableColumn> columns = {{"ENDED"},
                                            {"JOB", Kind::text},
                                            {"OWNER", Kind::text},
                                            {"TIME", Kind::figure},
                                            {"EXIT", Kind::figure},
                                            {"CPUS", Kind::figure},
                                            {"EFFICIENCY", Kind::figure},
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
  const config::Settings settings = TRY(node::load_settings(source)).settings;
  std::vector<classad::Ad> jobs;
  for (const std::string& folder : root::spool_folders(settings)) {
    if (jobs.empty()) jobs = TRY(daemon::read_history(folder, limit));
  }
  if (options.json) {
    fmt::print("{}", classad::to_json(jobs));
  } else if (jobs.empty()) {
    log::info("no job has finished under a daemon with SPOOL = {}", settings.daemon.spool.path);
  } else {
    print_history(jobs);
  }
  return kExitSuccess;
}

}  // namespace

Command history_command() {
  const auto options = std::make_shared<HistoryOptions>();
  return {.name = "history",
          .summary = "List finished jobs, and how well they used their CPUs",
          .examples = "  agent history --limit 100\n  agent history --json | jq '.[].CpuEfficiency'\n",
          .arguments = {{"--json", &options->json, "Print an array of ads, the oldest first"},
                        {"--limit", &options->limit, "Only the last N jobs (20; with --json, all)", "N"}},
          .run = [options](const node::NodeSource& source) { return show_history(*options, source); }};
}

}  // namespace startd::cli
