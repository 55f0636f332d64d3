// The commands that give the running daemon an order.
#include <memory>

#include "agent/cli/command.h"
#include "agent/cli/slot_summary.h"
#include "agent/daemon/control/control_client.h"
#include "probes/base/log.h"

namespace startd::cli {
namespace {

constexpr int kStopPollMs = 2000;

struct OrderOptions {
  bool fast = false;
  bool quick = false;
  bool peaceful = false;
  bool resume = false;
  bool no_wait = false;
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

Result<int> give_order(const std::string& command, const OrderOptions& options,
                       const node::NodeSource& source) {
  if (options.fast && (options.quick || options.peaceful)) {
    return usage_error(fail("--fast and --{} exclude each other", options.quick ? "quick" : "peaceful"));
  }
  Channel daemon = TRY(daemon::require_daemon(source));
  const Fields answer = TRY(daemon::ask(daemon, options.to_request(command)));
  if (const std::string note = answer.text("note"); !note.empty()) log::warning("{}", note);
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
       .examples = "  agent drain --reason 'kernel update'\n  agent drain --quick --resume-on-completion\n",
       .arguments = {{"--reason", &options->reason, "Why, for the DrainReason attribute", "TEXT"},
                     {"--quick", &options->quick, "Evict the jobs now, with time to stop"},
                     {"--fast", &options->fast, "Kill the jobs now"},
                     {"--resume-on-completion", &options->resume, "Take jobs again once the node is empty"}}},
      options);
}

Command resume_command() {
  return order_command(
      {.name = "resume", .summary = "End a drain, or undo condor_off", .examples = "  agent resume\n"},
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
