#include "agent/daemon/cron.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/daemon/clock.h"
#include "agent/guard/process.h"
#include "agent/loop/background.h"
#include "agent/node/environment.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/program.h"

namespace startd::daemon {
namespace {

using CronMode = config::CronJob::Mode;

constexpr int kErrorLinesPerRun = 10;
constexpr std::size_t kLongestErrorLine = 300;
constexpr std::size_t kMostNamedAttributes = 256;
constexpr std::size_t kMostKindsOfFailure = 16;

Result<pid_t> spawn_script(const config::CronJob& job, int output, int errors) {
  Program script{.arguments = job.arguments,
                 .environment = node::inheritable_environment(),
                 .working_folder = job.working_folder};
  script.arguments.insert(script.arguments.begin(), job.executable);
  script.environment["STARTD_CRON_NAME"] = "startd";
  node::add_assignments(script.environment, job.environment);
  return spawn_program(script, TRY(open_at(AT_FDCWD, "/dev/null", O_RDONLY)).get(), output, errors);
}

// Gives the end to write to. The other does not block.
Result<Fd> open_script_pipe(Fd& reading) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot make a pipe");
  reading = Fd(ends[0]);
  fcntl(reading.get(), F_SETFL, O_NONBLOCK);
  return Fd(ends[1]);
}

}  // namespace

class Cron::Script {
 public:
  Script(loop::EventLoop& loop, SlotTable& table, config::CronJob job)
      : loop_(loop), table_(table), job_(std::move(job)), timer_(loop, {}, [this] { on_time(); }) {
    if (job_.mode == CronMode::on_demand) timer_.cancel();
  }

  ~Script() {
    if (pid_ == 0) return;
    kill(-pid_, SIGKILL);
    exit_ = {};
    // It may be stuck in the kernel, so a thread waits for it.
    const loop::Background reaper(
        loop_, [pid = pid_] { waitpid(pid, nullptr, 0); }, [] {});
  }

  void reconfigure(config::CronJob job) {
    const bool is_other =
        std::tie(job.executable, job.arguments, job.environment, job.mode, job.period, job.prefix,
                 job.slots) != std::tie(job_.executable, job_.arguments, job_.environment, job_.mode,
                                        job_.period, job_.prefix, job_.slots);
    job_ = std::move(job);
    if (pid_ != 0 && job_.reconfig) kill(pid_, SIGHUP);
    if (job_.mode != CronMode::on_demand && (is_other || job_.reconfig_rerun)) timer_.restart({});
  }

  CronReport report() {
    const std::vector<std::string> lines = split(problem_.empty() ? "" : last_words_, "\n");
    CronReport result{
        job_.name, {attributes_.begin(), attributes_.end()}, problem_, lines.empty() ? "" : lines.back()};
    if (!problem_.empty()) add_steady_texts(result);
    return result;
  }

 private:
  // Words that differ only in digits, such as a time or a pid, count as the first of their kind.
  void add_steady_texts(CronReport& failure) {
    std::pair kind(failure.problem, failure.last_words);
    std::erase_if(kind.second, [](char c) { return c >= '0' && c <= '9'; });
    if (first_words_.size() < kMostKindsOfFailure) first_words_.emplace(kind, failure.last_words);
    const auto known = first_words_.find(kind);
    failure.steady_problem = known != first_words_.end() ? failure.problem : "it fails in many ways";
    failure.steady_words = known != first_words_.end() ? known->second : "see 'agent status'";
  }

  std::chrono::seconds period() const {
    return std::chrono::seconds(std::max<config::Seconds>(job_.period, 1));
  }

  void on_time() {
    if (job_.mode == CronMode::periodic) timer_.restart(period());
    if (pid_ != 0) {
      note_failure(job_.kill ? "it was still running at its next turn, and was killed"
                             : "it is still running at its next turn");
      last_words_ = words_of_run_;
      if (!job_.kill) problem_of_run_.clear();  // it may yet end well
      if (job_.kill) kill(-pid_, SIGKILL);
      return;
    }
    const bool is_wanted =
        !job_.condition || classad::evaluate(*job_.condition, table_.builder().machine_ad().get()).is_true();
    problem_of_run_.clear();
    words_of_run_.clear();
    if (!is_wanted) problem_.clear();
    if (const Result<> started = is_wanted ? start() : Result<>(); !started)
      note_failure(started.error().message);
    if (pid_ == 0) table_.cron_job_ran(job_.name);
    if (pid_ == 0 && job_.mode == CronMode::wait_for_exit) timer_.restart(period());
  }

  Result<> start() {
    const Fd output = TRY(open_script_pipe(output_));
    const Fd errors = TRY(open_script_pipe(errors_));
    pid_ = TRY(spawn_script(job_, output.get(), errors.get()));
    error_lines_left_ = kErrorLinesPerRun;
    reading_errors_ = loop::IoWatch(loop_, errors_.get(), {.readable = true},
                                    [this](loop::IoWatch::Events) { log_errors(); });
    parser_.emplace(job_.prefix);
    reading_ = loop::IoWatch(loop_, output_.get(), {.readable = true},
                             [this](loop::IoWatch::Events) { read_some(); });
    exit_ = loop::ChildWatch(loop_, pid_, [this](int wait_status) { on_exit(wait_status); });
    return {};
  }

  bool read_some() {
    std::array<char, 16384> buffer{};
    const ssize_t count = read(output_.get(), buffer.data(), buffer.size());
    if (count == 0) reading_ = {};
    if (count > 0) publish(parser_->feed({buffer.data(), static_cast<std::size_t>(count)}));
    return count > 0;
  }

  bool log_errors() {
    std::array<char, 4096> buffer{};
    const ssize_t count = read(errors_.get(), buffer.data(), buffer.size());
    if (count == 0) reading_errors_ = {};
    if (count <= 0) return false;
    const std::string_view text(buffer.data(), static_cast<std::size_t>(count));
    words_of_run_ += text;
    words_of_run_.erase(0, words_of_run_.size() - std::min(words_of_run_.size(), kLongestErrorLine));
    for (const std::string& line : split(text, "\n")) {
      if (error_lines_left_ == 0) break;
      --error_lines_left_;
      complain("it says: " + printable(line.substr(0, kLongestErrorLine)));
    }
    return true;
  }

  void on_exit(int wait_status) {
    // No more than the pipe holds: a child that the script left behind may write for ever.
    for (int chunks = 0; chunks < 64 && read_some();) ++chunks;
    if (!WIFSIGNALED(wait_status)) publish(parser_->finish());
    reading_ = {};
    output_.reset();
    for (int chunks = 0; chunks < 16 && log_errors();) ++chunks;
    reading_errors_ = {};
    errors_.reset();
    pid_ = 0;
    table_.cron_job_ran(job_.name);
    if (wait_status != 0) note_failure("it ended with " + guard::describe_exit(wait_status));
    problem_ = problem_of_run_;
    last_words_ = words_of_run_;
    if (job_.mode == CronMode::wait_for_exit) timer_.restart(period());
  }

  void publish(std::vector<policy::CronAd> ads) {
    std::vector<std::string> problems = parser_->take_problems();
    for (policy::CronAd& ad : ads) {
      if (auto metrics = policy::take_metrics(ad.attributes, job_.metrics, problems); !metrics.empty())
        table_.store_metrics(job_, ad, std::move(metrics));
      for (const classad::Attribute& attribute : ad.attributes) {
        if (attributes_.size() < kMostNamedAttributes) attributes_.insert(attribute.name);
      }
      if (!ad.attributes.empty()) ad.attributes.set(job_.prefix + "LastUpdate", now().wall);
      table_.store_cron_ad(job_, std::move(ad));
    }
    for (const std::string& problem : problems) note_failure("its output, " + problem);
    // Such a script may never end.
    if (!ads.empty() && job_.mode == CronMode::wait_for_exit) problem_ = problem_of_run_;
  }

  void note_failure(const std::string& problem) {
    complain(problem);
    if (problem_of_run_.empty()) problem_of_run_ = problem;
    problem_ = problem_of_run_;
    if (pid_ == 0) last_words_.clear();
  }

  // Once, not at every turn.
  void complain(const std::string& problem) {
    constexpr std::size_t kRemembered = 32;
    if (complaints_.size() > kRemembered) complaints_.clear();
    if (complaints_.insert(problem).second) log::warning("STARTD_CRON script {}: {}", job_.name, problem);
  }

  loop::EventLoop& loop_;
  SlotTable& table_;
  config::CronJob job_;
  pid_t pid_ = 0;
  Fd output_;
  Fd errors_;
  int error_lines_left_ = 0;
  std::optional<policy::CronParser> parser_;
  std::set<std::string> complaints_;
  std::set<std::string> attributes_;
  // The first of each pair stands until the next run is over, so that a failing script does not flicker.
  std::string problem_;
  std::string problem_of_run_;
  std::string last_words_;  // the end of its standard error
  std::string words_of_run_;
  std::map<std::pair<std::string, std::string>, std::string> first_words_;  // by kind of failure
  loop::Timer timer_;
  loop::IoWatch reading_;
  loop::IoWatch reading_errors_;
  loop::ChildWatch exit_;
};

Cron::Cron(Services& services, SlotTable& table) : services_(services), table_(table) { configure(); }

Cron::~Cron() = default;

std::vector<CronReport> Cron::reports() const {
  std::vector<CronReport> reports;
  reports.reserve(scripts_.size());
  for (const auto& [name, script] : scripts_) reports.push_back(script->report());
  return reports;
}

void Cron::configure() {
  std::map<std::string, std::unique_ptr<Script>> old = std::exchange(scripts_, {});
  for (const config::CronJob& job : services_.node.settings.cron.jobs) {
    if (auto kept = old.extract(job.name)) {
      kept.mapped()->reconfigure(job);
      scripts_.insert(std::move(kept));
    } else {
      scripts_[job.name] = std::make_unique<Script>(services_.loop, table_, job);
    }
  }
}

}  // namespace startd::daemon
