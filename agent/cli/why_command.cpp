// `agent why`: why a job does not run here, what became of one that did, or why the node is idle.
//
// The job's ad is fetched and evaluated by this command, with the caller's credentials. The daemon only tells
// what anybody may ask it.
#include <algorithm>
#include <memory>
#include <set>

#include "agent/cli/ad_file.h"
#include "agent/cli/command.h"
#include "agent/cli/explanation.h"
#include "agent/cli/history_files.h"
#include "agent/cli/job_story.h"
#include "agent/daemon/control/control_client.h"
#include "agent/daemon/pool_options.h"
#include "agent/job/job_ad.h"
#include "agent/node/node.h"
#include "agent/root/keeper/secrets.h"
#include "agent/root/keeper/service_account.h"
#include "probes/base/log.h"
#include "probes/host/privileges.h"
#include "slots/config/names.h"
#include "slots/settings/compile.h"
#include "slots/settings/site_maps.h"

namespace startd::cli {
namespace {

constexpr std::size_t kMostRunsTold = 5;
constexpr const char* kJobsOutliveDaemon =
    "Jobs that had started here may still run; only the daemon can tell of them.";

struct WhyOptions {
  std::optional<std::string> job;
  std::optional<std::string> schedd;
  bool json = false;
};

// Root reads nothing from the network, and evaluates no job's expression.
Result<> give_up_root(const config::Settings& settings) {
  constexpr uid_t kNobody = 65534;
  if (!privileges().switches_users) return {};
  return root::become(root::find_service_account(settings).value_or({kNobody, kNobody}));
}

bool clients_must_be_secure(const config::Config& site) {
  config::KnobReader reader(site);
  return std::ranges::any_of(split("AUTHENTICATION ENCRYPTION INTEGRITY"), [&](const std::string& feature) {
    const std::optional<config::Setting> setting = config::security_setting(reader, "CLIENT", feature);
    return setting && config::matches_any("REQUIRED YES TRUE", setting->text);
  });
}

Result<pool::JobSearch> ask_schedds(const config::Settings& settings, const pool::JobName& job) {
  if (settings.pool.collectors.empty() && !job.schedd.starts_with('<'))
    return pool::JobSearch{.problems = {"CONDOR_HOST is not set"}};
  // Most pools answer without credentials, so those that this user cannot read are no news.
  log::set_threshold(log::Level::error);
  ChannelMessage files;
  root::attach_secrets(settings.security, files);
  const pool::PoolOptions options = daemon::pool_options(settings, privileges().uid);
  const bool may_ask_in_clear = !clients_must_be_secure(*settings.config);
  TRY(give_up_root(settings));
  pool::JobSearch search = pool::search_for_job(options, daemon::read_secrets(files), job, may_ask_in_clear);
  log::set_threshold(log::Level::info);
  return search;
}

// Empty for an idle job.
std::string state_in_queue(const classad::Ad& job) {
  switch (job.integer("JobStatus").value_or(1)) {
    case 1: return "";
    case 3: return "The job has been removed.";
    case 4: return "The job is completed.";
    case 5:
      return "The job is held, and runs nowhere until condor_release: " +
             job.string("HoldReason").value_or("");
    default:
      return fmt::format("The job is running on {}.", job.string("RemoteHost").value_or("another node"));
  }
}

std::vector<std::string> schedds_of(const std::vector<classad::Ad>& ads) {
  std::set<std::string> names;
  for (const classad::Ad& ad : ads) names.insert(schedd_of(ad));
  return {names.begin(), names.end()};
}

Result<> require_one_schedd(const std::vector<classad::Ad>& ads, const std::string& id) {
  const std::vector<std::string> schedds = schedds_of(ads);
  if (schedds.size() <= 1) return {};
  return fail("{} is the id of jobs of the schedds {}; choose with --schedd", id, join(schedds, ", "));
}

// Of a job that is not idle. `last_slot` is where it last ran on this node, if it has.
const char* verdict_by_queue(const classad::Ad& job, const std::optional<std::string>& last_slot) {
  const std::int64_t state = job.integer("JobStatus").value_or(1);
  if (state == 5) return "held";
  // The schedd hears of a job's end a moment after the node.
  return last_slot && (state == 3 || state == 4 || job.string("RemoteHost") == last_slot) ? "ended"
                                                                                          : "elsewhere";
}

bool is_on_node_of(const classad::Ad& job, const classad::Ad& run) {
  const std::string slot = run.string("Name").value_or("");
  const std::size_t at = slot.find('@');
  return at != std::string::npos && job.string("RemoteHost").value_or("").ends_with(slot.substr(at));
}

class JobInquiry {
 public:
  JobInquiry(config::Settings settings, Result<daemon::DaemonStatus> status)
      : settings_(std::move(settings)),
        status_(std::move(status)),
        site_maps_(config::use_site_maps(*settings_.config)) {}

  Result<Explanation> of_id(const pool::JobName& name) && {
    const bool is_cluster = name.process < 0;
    const std::string id =
        is_cluster ? std::to_string(name.cluster) : fmt::format("{}.{}", name.cluster, name.process);
    TRY(find_runs(name));
    // Only the schedd itself can tell which name goes with its address.
    if (!present_.empty() && !is_cluster && !name.schedd.starts_with('<')) {
      TRY(require_one_schedd(present_, id));
      choose_runs(present_.front());
      return std::move(out_);
    }
    const pool::JobSearch search = TRY(ask_schedds(settings_, name));
    for (const std::string& problem : search.problems) log::warning("cannot ask for the job: {}", problem);
    TRY(require_one_schedd(search.jobs, id));
    if (!search.jobs.empty()) {
      const classad::Ad& job = search.jobs.front();
      if (is_cluster)
        narrow_to(fmt::format("{}.{}", id, job.integer("ProcId").value_or(0)), "first in the queue");
      choose_runs(job);
      return std::move(*this).match(job);
    }
    if (is_cluster && !present_.empty() && !name.schedd.starts_with('<')) {
      TRY(require_one_schedd(present_, id));
      narrow_to(present_.front().string("JobId").value_or(""), "first in this node's slots");
      choose_runs(present_.front());
      return std::move(out_);
    }

    const std::string hint =
        fmt::format("try 'condor_q -long {}{} | agent why -'", id, is_cluster ? " -limit 1" : "");
    if (past_.empty()) {
      return fail("{} {} is not in this node's history, and {}{}", is_cluster ? "cluster" : "job", id,
                  search.problems.empty() ? "in no schedd's queue" : "was not found; " + hint,
                  status_ || search.problems.empty()
                      ? ""
                      : "\nit may be running here, but " + status_.error().message);
    }
    TRY(require_one_schedd(past_, id));
    if (is_cluster) narrow_to(past_.back().string("JobId").value_or(""), "last to end on this node");
    choose_runs(past_.back());
    if (!search.problems.empty())
      out_.lines.push_back(fmt::format("It may still be in its queue; {}.", hint));
    return std::move(out_);
  }

  Result<Explanation> of_ad(const classad::Ad& job) && {
    if (const auto name = parse_job_name(job.string("GlobalJobId").value_or(""))) TRY(find_runs(*name));
    choose_runs(job);
    TRY(give_up_root(settings_));
    return std::move(*this).match(job);
  }

 private:
  Result<> find_runs(const pool::JobName& name) {
    const auto is_it = [&](const classad::Ad& ad) { return is_of_job(ad, name); };
    const std::string word = name.process < 0 ? fmt::format("\"{}.", name.cluster)
                                              : fmt::format("\"{}.{}\"", name.cluster, name.process);
    past_ = TRY(read_node_history(settings_, SIZE_MAX, {word, is_it}));
    if (!status_) return {};
    for (classad::Ad& run : past_) add_message(run);
    for (const classad::Ad& slot : status_->slots) {
      if (is_it(slot) && slot.string("JobStage") != "Over") present_.push_back(story_attributes(slot));
    }
    return {};
  }

  // Lets one job stand for its cluster.
  void narrow_to(const std::string& id, std::string_view why) {
    for (std::vector<classad::Ad>* runs : {&past_, &present_})
      std::erase_if(*runs, [&](const classad::Ad& run) { return run.string("JobId") != id; });
    out_.chosen_job = id;
    out_.choice = fmt::format("This is about job {}, the cluster's {}.", id, why);
  }

  // Each schedd has ids of its own, and begins them anew when it loses its queue.
  void choose_runs(const classad::Ad& job) {
    std::vector<classad::Ad> of_other_schedds;
    for (const auto& [runs, verdict] : {std::pair(&past_, "ended"), std::pair(&present_, "running")}) {
      for (const classad::Ad& run : *runs) {
        if (schedd_of(run) != schedd_of(job)) of_other_schedds.push_back(run);
        if (run.string("GlobalJobId") != job.string("GlobalJobId")) continue;
        out_.runs.push_back(run);
        out_.verdict = verdict;
      }
    }
    if (out_.runs.size() > kMostRunsTold) out_.runs.erase(out_.runs.begin(), out_.runs.end() - kMostRunsTold);
    if (of_other_schedds.empty()) return;
    out_.lines.push_back(
        fmt::format("This is the job of {}. The node has had the same id from {}; see --schedd.",
                    schedd_of(job), join(schedds_of(of_other_schedds), ", ")));
  }

  void add_message(classad::Ad& run) const {
    for (const classad::Ad& mishap : status_->mishaps) {
      const bool is_same = mishap.string("GlobalJobId") == run.string("GlobalJobId") &&
                           mishap.integer("CompletionDate") == run.integer("CompletionDate");
      if (const auto message = mishap.string("Message"); is_same && message) run.set("Message", *message);
    }
  }

  Explanation match(const classad::Ad& job) && {
    if (out_.verdict == "running") return std::move(out_);
    if (std::string state = state_in_queue(job); !state.empty()) out_.lines.push_back(std::move(state));
    const std::int64_t in_queue = job.integer("JobStatus").value_or(1);
    // Only the daemon could tell an earlier run here from one that goes on.
    const bool may_run_here = !status_ && !out_.runs.empty() && in_queue != 3 && in_queue != 4 &&
                              in_queue != 5 && is_on_node_of(job, out_.runs.back());
    if (!out_.runs.empty() && in_queue != 1 && !may_run_here) {
      out_.verdict = verdict_by_queue(job, out_.runs.back().string("Name"));
      return std::move(out_);
    }
    if (!status_) {
      out_.verdict = "down";
      out_.lines.push_back(fmt::format("No new job starts here: {}.", status_.error().message));
      out_.lines.emplace_back(kJobsOutliveDaemon);
      return std::move(out_);
    }
    if (!site_maps_)
      log::warning("{}; userMap() may answer otherwise in the daemon", site_maps_.error().message);
    const std::optional<config::Macro> start = settings_.config->find("START");
    explain_match(job::without_secrets(job), *status_,
                  start && start->origin.is_set() ? start->origin.describe() : "", out_);
    if (in_queue != 1) out_.verdict = verdict_by_queue(job, std::nullopt);
    return std::move(out_);
  }

  config::Settings settings_;
  Result<daemon::DaemonStatus> status_;
  Result<> site_maps_;
  // The runs that have the id, of whichever job.
  std::vector<classad::Ad> past_;
  std::vector<classad::Ad> present_;
  Explanation out_;
};

Result<Explanation> explain(const WhyOptions& options, const node::NodeSource& source) {
  Result<Channel> channel = daemon::require_daemon(source);
  Result<daemon::DaemonStatus> status = channel ? daemon::ask_status(*channel, true) : channel.error();
  if (!options.job && status) return explain_node(*status);
  config::Settings settings = TRY(node::load_settings(source)).settings;
  if (!options.job)
    return Explanation{"down",
                       {fmt::format("The node is down: {}.", status.error().message), kJobsOutliveDaemon}};

  JobInquiry inquiry(std::move(settings), std::move(status));
  std::optional<pool::JobName> name = parse_job_name(*options.job);
  if (!name) return std::move(inquiry).of_ad(TRY(read_job_file(*options.job)));
  name->schedd = options.schedd.value_or(name->schedd);
  return std::move(inquiry).of_id(*name);
}

Result<int> tell_why(const WhyOptions& options, const node::NodeSource& source) {
  if (options.schedd && !parse_job_name(options.job.value_or("")))
    return usage_error(fail("--schedd goes with a job's id"));
  const Explanation explanation = TRY(explain(options, source));
  fmt::print("{}", options.json ? to_json(explanation) : to_text(explanation));
  return kExitSuccess;
}

}  // namespace

Command why_command() {
  const auto options = std::make_shared<WhyOptions>();
  return {
      .name = "why",
      .summary = "Tell why a job does not run here, what became of it, or why the node is idle",
      .examples = "  agent why\n  agent why 1234.0\n  condor_q -long 1234.0 | agent why -\n",
      .arguments = {{"JOB", &options->job,
                     "A job's or cluster's id, or a file with its ad; - for standard input"},
                    {"--schedd", &options->schedd, "The schedd that has the job (any of the pool's)", "NAME"},
                    {"--json", &options->json, "Print one JSON object"}},
      .run = [options](const node::NodeSource& source) { return tell_why(*options, source); }};
}

}  // namespace startd::cli
