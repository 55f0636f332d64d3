// The commands that give the running daemon an order.
#include <algorithm>
#include <ctime>
#include <memory>

#include "agent/cli/clock_text.h"
#include "agent/cli/command.h"
#include "agent/cli/slot_summary.h"
#include "agent/cli/text_table.h"
#include "agent/daemon/control/control_client.h"
#include "probes/base/log.h"
#include "slots/classad/ad_text.h"

namespace startd::cli {
namespace {

constexpr int kStopPollMs = 2000;

struct OrderOptions {
  bool fast = false;
  bool quick = false;
  bool peaceful = false;
  bool resume = false;
  bool no_wait = false;
  bool json = false;
  std::optional<std::string> until;
  std::optional<std::string> reason;
  std::optional<std::string> slot;

  Fields to_request(std::string command) const {
    Fields request;
    request.add("command", std::move(command))
        .add("reason", reason.value_or(""))
        .add("slot", slot.value_or(""));
    return request.add_flag("fast", fast)
        .add_flag("quick", quick)
        .add_flag("peaceful", peaceful)
        .add_flag("resume", resume);
  }
};

Result<int> running_jobs(const node::NodeSource& source) {
  Channel channel = TRY(daemon::require_daemon(source));
  return held_total(summarize_slots(TRY(daemon::ask_status(channel, false)).slots)).jobs;
}

// The daemon closes `order` as it exits.
void count_down_to_stop(Channel& order, std::int64_t jobs, const node::NodeSource& source) {
  for (std::int64_t told = 0;; jobs = running_jobs(source).value_or(0)) {
    if (jobs > 0 && std::exchange(told, jobs) != jobs)
      log::info("waiting for {} to end", count_of(jobs, "job"));
    const Result<ChannelMessage> end = order.receive_blocking(kStopPollMs);
    if (end || end.error().code != ETIMEDOUT) return;
  }
}

std::string fate_text(const daemon::OrderReport::Job& job) {
  if (!job.gone_by) return "runs to its end";
  return fmt::format("{} {}", job.is_evicted ? "is evicted, and gone by" : "may run until",
                     time_text(*job.gone_by));
}

void print_report(const daemon::OrderReport& report) {
  constexpr std::size_t kMostJobsListed = 10;
  if (report.done.empty()) return;  // from a daemon of release 0.1.0
  for (const std::string_view line : split_lines(report.done)) fmt::print("{}\n", printable(line));
  if (report.awaited.empty()) return;
  std::vector<daemon::OrderReport::Job> jobs = report.awaited;
  std::ranges::stable_sort(jobs, std::greater(),
                           [](const auto& job) { return job.gone_by.value_or(INT64_MAX); });
  fmt::print("It waits for {}{}:\n", count_of(std::ssize(jobs), "job"),
             jobs.size() > kMostJobsListed ? "; these may stay longest" : "");
  jobs.resize(std::min(jobs.size(), kMostJobsListed));
  for (const daemon::OrderReport::Job& job : jobs)
    fmt::print("  {}\n", printable(fmt::format("{}: {} of {} {}", job.slot, job.id, before_at(job.owner),
                                               fate_text(job))));
}

std::string report_json(const daemon::OrderReport& report, std::optional<std::int64_t> deadline) {
  std::vector<classad::Expr> jobs;
  for (const daemon::OrderReport::Job& job : report.awaited) {
    classad::Ad item;
    item.set("Slot", job.slot);
    item.set("JobId", job.id);
    item.set("RemoteUser", job.owner);
    item.set("Evicted", job.is_evicted);
    if (job.gone_by) item.set("GoneBy", *job.gone_by);
    jobs.emplace_back(std::move(item));
  }
  classad::Ad ad;
  ad.set("Done", report.done);
  ad.set("WaitsFor", classad::Expr(std::move(jobs)));
  if (!report.note.empty()) ad.set("Warning", report.note);
  if (deadline) ad.set("DrainDeadline", *deadline);
  return classad::to_json_line(ad);
}

// Gives the deadline, if there is one.
Result<std::optional<std::int64_t>> check_order(const OrderOptions& options) {
  const char* gentle = options.peaceful ? "peaceful" : options.until ? "until" : nullptr;
  if (options.fast && options.quick) return fail("--fast and --quick exclude each other");
  if ((options.fast || options.quick) && gentle != nullptr)
    return fail("--{} and --{} exclude each other", options.fast ? "fast" : "quick", gentle);
  if (!options.until) return std::optional<std::int64_t>();
  return std::optional(TRY(in_context("--until", parse_future_time(*options.until, std::time(nullptr)))));
}

Result<int> give_order(const std::string& command, const OrderOptions& options,
                       const node::NodeSource& source) {
  const Result<std::optional<std::int64_t>> checked = check_order(options);
  if (!checked) return usage_error(checked.error());
  const std::optional<std::int64_t> deadline = *checked;
  Fields request =
      options.to_request(command == "drain" && (deadline || options.peaceful) ? "drain_gently" : command);
  if (deadline) request.add_integer("until", *deadline);

  Channel daemon = TRY(daemon::require_daemon(source));
  const Fields answer = TRY(daemon::ask(daemon, request));
  daemon::OrderReport report = TRY(daemon::control::decode_order_report(answer));
  if (deadline) {
    report.done += fmt::format("\nUntil {}, in {}, it takes the jobs whose stated duration fits.",
                               time_text(*deadline, "%a %F %T %Z"),
                               short_duration(static_cast<double>(*deadline - std::time(nullptr))));
  }
  if (command == "drain" && report.awaited.empty() && !report.done.empty())
    report.done += "\nNo job is running.";
  if (!report.note.empty()) log::warning("{}", report.note);
  options.json ? fmt::print("{}\n", report_json(report, deadline)) : print_report(report);
  std::fflush(stdout);
  if (command != "stop" || options.no_wait) return kExitSuccess;

  const std::int64_t claims = answer.integer("claims").value_or(0);
  // A peaceful stop can take days.
  if (claims > 0 && options.peaceful) {
    log::info("the daemon stops once {} ended",
              claims == 1 ? "its job has" : fmt::format("its {} jobs have", claims));
    return kExitSuccess;
  }
  count_down_to_stop(daemon, claims, source);
  return kExitSuccess;
}

Command order_command(Command command, const std::shared_ptr<OrderOptions>& options) {
  command.arguments.push_back({"--json", &options->json, "Print what was done and is awaited as JSON"});
  command.run = [options, name = command.name](const node::NodeSource& source) {
    return give_order(name, *options, source);
  };
  return command;
}

}  // namespace

Command drain_command() {
  const auto options = std::make_shared<OrderOptions>();
  return order_command(
      {.name = "drain",
       .summary = "Take no more jobs, and let the running ones retire",
       .examples = "  agent drain --until 'tuesday 8:00' --reason 'kernel update'\n  agent drain --peaceful\n"
                   "  agent drain --quick --resume-on-completion\n",
       .arguments = {{"--reason", &options->reason, "Why, for the DrainReason attribute", "TEXT"},
                     {"--until", &options->until,
                      "Be empty by then, and meanwhile take the jobs that fit: 17:00, 'tuesday 8:00', +2h",
                      "TIME"},
                     {"--peaceful", &options->peaceful, "Evict nothing, however long the jobs take"},
                     {"--quick", &options->quick, "Evict the jobs now, with time to stop"},
                     {"--fast", &options->fast, "Kill the jobs now"},
                     {"--resume-on-completion", &options->resume, "Take jobs again once the node is empty"}}},
      options);
}

Command resume_command() {
  return order_command({.name = "resume",
                        .summary = "End a drain, undo condor_off, and stop slowing failing owners",
                        .examples = "  agent resume\n"},
                       std::make_shared<OrderOptions>());
}

Command reconfig_command() {
  return order_command({.name = "reconfig",
                        .summary = "Have the daemon read its configuration again; jobs keep running",
                        .examples = "  agent config --check && agent reconfig\n"},
                       std::make_shared<OrderOptions>());
}

Command vacate_command() {
  const auto options = std::make_shared<OrderOptions>();
  return order_command(
      {.name = "vacate",
       .summary = "Evict the job in a slot, or all those of a partitionable slot",
       .examples = "  agent vacate slot1_3\n  agent vacate --fast slot1\n",
       .arguments = {{"SLOT", &options->slot, "Its name, as 'agent status' shows it", "", true},
                     {"--fast", &options->fast, "Kill the job without time to stop"}}},
      options);
}

Command stop_command() {
  const auto options = std::make_shared<OrderOptions>();
  return order_command(
      {.name = "stop",
       .summary = "Evict the jobs and stop the daemon",
       .examples = "  agent stop\n  agent stop --peaceful\n",
       .arguments = {{"--peaceful", &options->peaceful,
                      "Let the running jobs finish, however long they take"},
                     {"--fast", &options->fast, "Kill the jobs without time to stop"},
                     {"--no-wait", &options->no_wait, "Return before the daemon has stopped"}}},
      options);
}

}  // namespace startd::cli
