#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <unordered_map>
#include <utility>

#include "agent/cli/command.h"
#include "agent/cli/described_memory.h"
#include "agent/cli/plan_history.h"
#include "agent/cli/svg_file.h"
#include "agent/node/node.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "slots/carving/plan_line.h"
#include "slots/carving/slot_manager.h"
#include "slots/classad/ad_text.h"
#include "slots/replay/other_forms.h"

namespace startd::cli {
namespace {

// Lines have no times, but a job that has crossed to another NUMA node has to rest.
constexpr std::int64_t kSecondsPerPlanLine = 2;

struct PlanOptions {
  bool json = false;
  std::optional<std::string> svg;
  std::optional<std::string> file;
};

// Hands out lines as they arrive. Flushes the answers before it waits, so that a program can converse.
class PlanInput {
 public:
  explicit PlanInput(int fd) : fd_(fd) {}

  // The first that is not blank, without a byte order mark; 0 if there is none. Call it before next_line().
  Result<char> first_character() {
    while (TRY(refill())) {
      unread_ = without_byte_order_mark(unread_);
      if (const std::string_view text = trim(unread_); !text.empty()) return text.front();
      blank_lines_ += std::ranges::count(unread_, '\n');
    }
    return '\0';
  }

  // What first_character() has read, for another reader.
  std::string start() const { return std::string(blank_lines_, '\n').append(unread_); }
  std::int64_t blank_lines() const { return blank_lines_; }
  int fd() const { return fd_; }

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
  std::int64_t blank_lines_ = 0;  // that first_character() has dropped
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

  // These name jobs in place of slots.
  void add_moves(const std::vector<slots::Move>& moves) {
    std::vector<std::string> items;
    std::vector<std::string> crossed;
    for (const auto& [job, cpus, crosses] : moves) {
      items.push_back(is_json_ ? fmt::format("{}: \"{}\"", classad::json_quoted(job), cpus.to_string())
                               : fmt::format("{} to {}{}", printable(job), cpus.to_string(),
                                             crosses ? " with its memory" : ""));
      if (crosses) crossed.push_back(classad::json_quoted(job));
    }
    if (is_json_) text_ += fmt::format(", \"moved\": {{{}}}", join(items, ", "));
    if (is_json_ && !crossed.empty()) text_ += fmt::format(", \"crossed\": [{}]", join(crossed, ", "));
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
      : node_(node), settings_(node.settings.cpus), manager_(node.layout), is_json_(json) {}

  Result<> answer(const slots::PlanLine& line) {
    PlanAnswer answer(is_json_, line.job);
    TRY(line.starts ? start(line, answer) : stop(line, answer));
    manager_.set_crossing_facts({.now = now_ += kSecondsPerPlanLine});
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

  void add_moves(PlanAnswer& answer, std::vector<slots::Move> moves) const {
    for (slots::Move& move : moves) move.slot = job_in_.at(move.slot);
    answer.add_moves(moves);
  }

  Result<> start(const slots::PlanLine& line, PlanAnswer& answer) {
    std::string& slot = slot_of_[line.job];
    if (!slot.empty()) return fail("the job '{}' is already running", line.job);
    if (line.amounts.memory_mib > 0 && !std::exchange(has_used_memory_, true)) warn_of_borrowed_memory(node_);
    const Result<slots::Grant> grant =
        manager_.take({.amounts = line.amounts, .movable = is_movable(line.amounts), .portable_mib = 1});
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

  const node::Node& node_;
  const config::CpuSettings& settings_;
  slots::SlotManager manager_;
  bool is_json_;
  bool has_used_memory_ = false;
  std::int64_t now_ = 0;
  std::unordered_map<std::string, std::string> slot_of_;  // empty unless the job is running
  std::unordered_map<std::string, std::string> job_in_;
};

std::string plan_forms_advice() {
  return fmt::format("give {}, or lines of 'start NAME CPUS' and 'stop NAME'", replay::kHistoryForms);
}

// Returns the job's name too, where the line has one.
Result<> answer_plan_line(Planner& planner, std::string_view text, std::string& job) {
  const std::optional<slots::PlanLine> line = TRY(slots::parse_plan_line(text));
  if (!line) return {};
  job = line->job;
  return planner.answer(*line);
}

Result<int> answer_plan_lines(const PlanOptions& options, const node::Node& node, PlanInput& input,
                              const std::string& input_name) {
  Planner planner(node, options.json);
  int status = kExitSuccess;
  bool has_named_a_job = false;
  for (std::int64_t number = input.blank_lines() + 1;; ++number) {
    const std::optional<std::string> line = TRY(in_context(input_name, input.next_line()));
    if (!line && status != kExitSuccess && !has_named_a_job) log::info("note: {}", plan_forms_advice());
    if (!line) return status;
    if (line->find('\0') != std::string::npos)
      return fail("{}, line {}: this is not UTF-8 text", input_name, number);
    std::string job;
    const Result<> answered = answer_plan_line(planner, without_byte_order_mark(*line), job);
    has_named_a_job = has_named_a_job || !job.empty();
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

Result<int> report_history(const PlanOptions& options, const node::Node& node, const PlanInput& input,
                           const std::string& input_name) {
  const HistoryReport report = TRY(in_context(input_name, replay_history(node, input.fd(), input.start())));
  if (options.svg) TRY(write_svg(*options.svg, history_svg(node, report)));
  if (options.svg != "-")
    TRY(write_all(STDOUT_FILENO, options.json ? history_json(report) : history_text(node, report)));
  return kExitSuccess;
}

Result<int> run_plan(const PlanOptions& options, const node::NodeSource& source) {
  if (options.json && options.svg == "-")
    return usage_error(fail("--json and --svg - would both write to standard output"));
  const bool reads_file = options.file && *options.file != "-";
  const std::string input_name = reads_file ? *options.file : "standard input";
  const Fd file = reads_file ? TRY(open_at(AT_FDCWD, *options.file, O_RDONLY)) : Fd();
  const node::Node node = TRY(node::load_node(source));
  PlanInput input(reads_file ? file.get() : STDIN_FILENO);

  const char first = TRY(in_context(input_name, input.first_character()));
  if (first == '[' || first == '{') return report_history(options, node, input, input_name);
  if (first == '\0' && trim(input.start()).empty()) {
    const Error empty = fail("{} is empty; condor_history prints nothing if no job matches", input_name);
    if (options.svg) return empty;
    log::warning("{}", empty.message);
    // Blank lines of a plan get no answer.
    const bool is_export =
        input.start().empty() || input_name.ends_with(".json") || input_name.ends_with(".jsonl");
    return options.json && is_export ? report_history(options, node, input, input_name) : kExitSuccess;
  }
  if (const std::optional<std::string_view> form = replay::other_form(input.start()))
    return fail("{}: {}; {}", input_name, *form, plan_forms_advice());
  if (options.svg) return fail("{}: --svg needs the output of condor_history -json", input_name);
  return answer_plan_lines(options, node, input, input_name);
}

}  // namespace

Command plan_command() {
  auto options = std::make_shared<PlanOptions>();
  return {
      .name = "plan",
      .summary = "Show where jobs would be placed, or replay a site's history, without running anything",
      .examples =
          "  printf 'start a 4\\nstart b 1 memory=2G\\nstop a\\n' | agent plan\n"
          "  agent plan --json --topology 'pack:2 l3:2 core:8 pu:2' jobs.txt\n"
          "  condor_history -json >week.json && agent plan week.json --svg week.svg -D SLOT_LAYOUT=numa\n",
      .arguments = {{"--json", &options->json, "Answer each line, or a history, with one JSON object"},
                    {"--svg", &options->svg, "Also draw a history to this file; - is standard output",
                     "FILE"},
                    {"FILE", &options->file,
                     "Lines of 'start NAME CPUS [memory=SIZE] [gpus=N]' and 'stop NAME', or the output of "
                     "condor_history -json; by default, standard input"}},
      .accepts_other_machine = true,
      .run = [options](const node::NodeSource& source) { return run_plan(*options, source); }};
}

}  // namespace startd::cli
