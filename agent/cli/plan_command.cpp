#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>
#include <unordered_map>

#include "agent/cli/command.h"
#include "agent/node/node.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "slots/carving/plan_line.h"
#include "slots/carving/slot_manager.h"
#include "slots/classad/ad_text.h"

namespace startd::cli {
namespace {

struct PlanOptions {
  bool json = false;
  std::optional<std::string> file;
};

// Hands out lines as they arrive. Flushes the answers before it waits, so that a program can converse.
class PlanInput {
 public:
  explicit PlanInput(int fd) : fd_(fd) {}

  // Nothing at the end. An overlong line comes back cut to just over the limit.
  Result<std::optional<std::string>> next_line() {
    std::string line;
    while (true) {
      const std::size_t end = unread_.find('\n');
      line += unread_.substr(0, std::min(end, slots::kMaxPlanLineBytes + 1 - line.size()));
      if (end != std::string_view::npos) {
        unread_.remove_prefix(end + 1);
        return line;
      }
      if (!TRY(refill())) return line.empty() ? std::nullopt : std::optional(line);
    }
  }

 private:
  Result<bool> refill() {
    unread_ = {};
    if (std::fflush(stdout) != 0) return fail_errno("cannot write the output");
    while (!has_ended_) {
      const ssize_t count = read(fd_, buffer_.data(), buffer_.size());
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return fail_errno("cannot read it");
      unread_ = {buffer_.data(), static_cast<std::size_t>(count)};
      has_ended_ = count == 0;
      break;
    }
    return !has_ended_;
  }

  int fd_;
  bool has_ended_ = false;
  std::array<char, 16384> buffer_{};
  std::string_view unread_;
};

// One line of output, built in either form.
class PlanAnswer {
 public:
  PlanAnswer(bool json, std::string_view job) : is_json_(json) {
    text_ = json ? "{\"job\": " + classad::json_quoted(job) : printable(job) + ":";
  }

  // `phrase` is the plain form, with {} for the value.
  void add(std::string_view key, std::string_view phrase, std::string_view value) {
    text_ += is_json_ ? fmt::format(", \"{}\": {}", key, classad::json_quoted(value))
                      : fmt::format(fmt::runtime(phrase), printable(value));
  }

  void add_moves(const std::vector<std::pair<std::string_view, std::string>>& moves) {
    std::vector<std::string> items;
    items.reserve(moves.size());
    for (const auto& [job, cpus] : moves) {
      items.push_back(is_json_ ? fmt::format("{}: \"{}\"", classad::json_quoted(job), cpus)
                               : fmt::format("{} to {}", printable(job), cpus));
    }
    if (is_json_) text_ += fmt::format(", \"moved\": {{{}}}", join(items, ", "));
    if (!is_json_ && !items.empty()) text_ += "; moved " + join(items, ", ");
  }

  void print() const { fmt::print("{}{}\n", text_, is_json_ ? "}" : ""); }

 private:
  bool is_json_;
  std::string text_;
};

class Planner {
 public:
  Planner(const node::Node& node, bool json)
      : settings_(node.settings.cpus), manager_(node.layout), is_json_(json) {}

  Result<> answer(const slots::PlanLine& line) {
    PlanAnswer answer(is_json_, line.job);
    TRY(line.starts ? start(line, answer) : stop(line, answer));
    if (settings_.lend_idle) {
      const CpuSet idle = manager_.idle_cpus();
      if (is_json_ || !idle.empty()) answer.add("lent", "; jobs may borrow {}", idle.to_string());
    }
    answer.print();
    return {};
  }

 private:
  bool is_movable(const slots::Resources& amounts) const {
    classad::Ad job;
    if (!settings_.rebalance.is_literal()) {
      job.set("RequestCpus", amounts.cpus);
      job.set("RequestMemory", amounts.memory_mib);
      job.set("RequestGPUs", static_cast<std::int64_t>(amounts.amount_of(slots::kGpus)));
    }
    return classad::evaluate(settings_.rebalance, &job).is_true();
  }

  void add_moves(PlanAnswer& answer, const std::vector<slots::Move>& moves) const {
    std::vector<std::pair<std::string_view, std::string>> by_job;
    by_job.reserve(moves.size());
    for (const slots::Move& move : moves) by_job.emplace_back(job_in_.at(move.slot), move.cpus.to_string());
    answer.add_moves(by_job);
  }

  Result<> start(const slots::PlanLine& line, PlanAnswer& answer) {
    std::string& slot = slot_of_[line.job];
    if (!slot.empty()) return fail("the job '{}' is already running", line.job);
    const Result<slots::Grant> grant =
        manager_.take({.amounts = line.amounts, .movable = is_movable(line.amounts)});
    if (!grant) {
      answer.add("refused", " refused: {}", grant.error().message);
      return {};
    }
    slot = grant->allocation.name;
    job_in_[slot] = line.job;
    answer.add("cpus", grant->allocation.cpus.size() == 1 ? " CPU {}" : " CPUs {}",
               grant->allocation.cpus.to_string());
    if (const auto& gpus = slots::ids_of(grant->allocation.devices, slots::kGpus); !gpus.empty()) {
      answer.add("gpus", " and {}", join(gpus, ","));
    }
    answer.add("slot", " in {}", slot);
    answer.add("why", ": {}", grant->why);
    add_moves(answer, grant->moves);
    return {};
  }

  // Stopping a job that was refused, or has stopped, frees nothing.
  Result<> stop(const slots::PlanLine& line, PlanAnswer& answer) {
    const auto found = slot_of_.find(line.job);
    if (found == slot_of_.end()) return fail("no job named '{}' was started", line.job);
    const std::string slot = std::exchange(found->second, "");
    const slots::Allocation* held = manager_.find(slot);
    answer.add("freed", held != nullptr ? " freed {}" : " was not running",
               held != nullptr ? held->cpus.to_string() : "");
    job_in_.erase(slot);
    add_moves(answer, manager_.release(slot));
    return {};
  }

  const config::CpuSettings& settings_;
  slots::SlotManager manager_;
  bool is_json_;
  std::unordered_map<std::string, std::string> slot_of_;  // empty unless the job is running
  std::unordered_map<std::string, std::string> job_in_;
};

// Returns the job's name too, where the line has one.
Result<> answer_plan_line(Planner& planner, std::string_view text, std::string& job) {
  const std::optional<slots::PlanLine> line = TRY(slots::parse_plan_line(text));
  if (!line) return {};
  job = line->job;
  return planner.answer(*line);
}

Result<int> run_plan(const PlanOptions& options, const node::NodeSource& source) {
  const bool reads_file = options.file && *options.file != "-";
  const std::string input_name = reads_file ? *options.file : "standard input";
  const Fd file = reads_file ? TRY(open_at(AT_FDCWD, *options.file, O_RDONLY)) : Fd();
  const node::Node node = TRY(node::load_node(source));
  Planner planner(node, options.json);
  PlanInput input(reads_file ? file.get() : STDIN_FILENO);

  int status = kExitSuccess;
  for (std::int64_t number = 1;; ++number) {
    const std::optional<std::string> line = TRY(in_context(input_name, input.next_line()));
    if (!line) return status;
    if (line->find('\0') != std::string::npos)
      return fail("{}, line {}: this is not UTF-8 text", input_name, number);
    std::string job;
    const Result<> answered = answer_plan_line(planner, without_byte_order_mark(*line), job);
    if (answered) continue;
    // A program that waits for its answer gets one, and may go on.
    status = kExitFailure;
    if (options.json) {
      fmt::print("{{{}\"line\": {}, \"error\": {}}}\n",
                 job.empty() ? "" : fmt::format("\"job\": {}, ", classad::json_quoted(job)), number,
                 classad::json_quoted(answered.error().message));
    }
    std::fflush(stdout);
    log::error("{}, line {}: {}", input_name, number, answered.error().message);
  }
}

}  // namespace

Command plan_command() {
  auto options = std::make_shared<PlanOptions>();
  return {
      .name = "plan",
      .summary = "Show where jobs would be placed, without running anything",
      .examples =
          "  printf 'start a 4\\nstart b 1 memory=2G\\nstop a\\n' | agent plan\n"
          "  agent plan --json --topology 'pack:2 l3:2 core:8 pu:2' jobs.txt\n",
      .arguments =
          {{"--json", &options->json, "Answer each line with one JSON object"},
           {"FILE", &options->file,
            "Lines of 'start NAME CPUS [memory=SIZE] [gpus=N]' and 'stop NAME'; by default, standard input"}},
      .accepts_other_machine = true,
      .run = [options](const node::NodeSource& source) { return run_plan(*options, source); }};
}

}  // namespace startd::cli
