// `agent status`: the daemon's live slots or, without a daemon, those of the caller's own runs.
#include <unistd.h>

#include <memory>

#include "agent/cli/command.h"
#include "agent/cli/idle_ads.h"
#include "agent/cli/status_screen.h"
#include "agent/local/running_jobs.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/user_name.h"
#include "probes/host/privileges.h"
#include "slots/classad/ad_text.h"

namespace startd::cli {
namespace {

constexpr unsigned kWatchSeconds = 2;

struct StatusOptions {
  bool json = false;
  bool watch = false;
  bool all = false;
};

void describe_own_run(const local::RunningJob& job, classad::Ad& ad) {
  ad.set("State", "Claimed");
  ad.set("Activity", "Busy");
  ad.set("RemoteUser", user_name(privileges().uid).value_or(std::to_string(privileges().uid)));
  ad.set("IsLocalJob", true);
  ad.set("Cmd", job.command.empty() ? "" : job.command.front());
}

class StatusReader {
 public:
  explicit StatusReader(const node::NodeSource& source) : source_(source) {}

  // Fails if there is neither a daemon nor a job.
  Result<NodeView> read() {
    Result<Channel> channel = daemon::require_daemon(source_);
    if (channel) return NodeView{true, TRY(daemon::ask_status(*channel, true)), probes::read_pressure()};
    std::vector<classad::Ad> ads = TRY(own_slots());
    if (ads.empty()) return channel.error();
    return NodeView{false, {.slots = std::move(ads)}};
  }

 private:
  Result<std::vector<classad::Ad>> own_slots() {
    if (!node_) node_ = TRY(node::load_node(source_));
    const config::Folder& run = node_->settings.daemon.run;
    const auto jobs = TRY(local::running_jobs(run.is_set ? std::optional(run.path) : std::nullopt));
    std::vector<classad::Ad> ads;
    if (jobs.empty()) return ads;
    slots::SlotManager manager(node_->layout);
    for (const local::RunningJob& job : jobs) TRY(manager.restore(job.slot));
    const slots::AdBuilder builder = idle_ad_builder(*node_);
    for (const std::string& name : manager.slot_names()) {
      ads.push_back(builder.slot_ad(manager, name));
      for (const local::RunningJob& job : jobs) {
        if (job.name == name) describe_own_run(job, ads.back());
      }
    }
    return ads;
  }

  const node::NodeSource& source_;
  std::optional<node::Node> node_;
};

std::string status_text(const StatusOptions& options, const NodeView& view, const probes::Machine& machine) {
  if (options.json) return classad::to_json(view.status.slots);
  const TerminalStyle style = standard_output_style();
  // The last row is for the prompt.
  return draw_status(view, machine, style, options.all ? std::nullopt : std::optional(style.height - 1));
}

// Draws over the last picture, so nothing flickers and an interrupt leaves the terminal as it should be.
std::string over_last_screen(std::string_view text) {
  std::vector<std::string_view> lines = split_lines(text);
  // More would scroll the top away.
  lines.resize(std::min<std::size_t>(lines.size(), standard_output_style().height - 1));
  std::string screen = "\033[H";
  for (const std::string_view line : lines) screen += fmt::format("\033[2K{}\n", line);
  return screen + "\033[J";
}

// Goes on while the daemon restarts.
Result<int> watch_status(const StatusOptions& options, StatusReader& reader, const probes::Machine& machine) {
  const bool redraws = !options.json && isatty(STDOUT_FILENO) == 1;
  for (;; sleep(kWatchSeconds)) {
    const Result<NodeView> view = reader.read();
    if (!view && !redraws) {
      log::warning("{}", view.error().message);
      continue;
    }
    const std::string text =
        view ? status_text(options, *view, machine) : printable(view.error().message) + "\n";
    TRY(write_all(STDOUT_FILENO, redraws ? over_last_screen(text) : text + "\n"));
  }
}

Result<int> show_status(const StatusOptions& options, const node::NodeSource& source) {
  const probes::Machine machine = TRY(node::probe(source));
  StatusReader reader(source);
  if (options.watch) return watch_status(options, reader, machine);
  const NodeView view = TRY(reader.read());
  if (options.json && !view.has_daemon) log::info("no daemon is running; these are your own jobs");
  TRY(write_all(STDOUT_FILENO, status_text(options, view, machine)));
  return kExitSuccess;
}

}  // namespace

Command status_command() {
  const auto options = std::make_shared<StatusOptions>();
  return {.name = "status",
          .summary = "Show the slots, their owners, what they use, and the CPU map",
          .examples = "  agent status --watch\n  agent status --json | jq '.[].State'\n",
          .arguments = {{"--json", &options->json, "Print the live slot ads, as condor_status -json does"},
                        {"--watch", &options->watch, "Show it again every 2 seconds, until Ctrl-C"},
                        {"--all", &options->all, "List every slot, even if they do not fit the screen"}},
          .run = [options](const node::NodeSource& source) { return show_status(*options, source); }};
}

}  // namespace startd::cli
