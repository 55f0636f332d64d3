#include "agent/cli/job_story.h"

#include <cstring>
#include <ctime>

#include "agent/cli/clock_text.h"
#include "agent/cli/text_table.h"
#include "probes/base/text.h"

namespace startd::cli {
namespace {

class StoryTeller {
 public:
  explicit StoryTeller(const classad::Ad& run) : run_(run) {}

  std::vector<std::string> tell() && {
    lines_.push_back(headline());
    add("Command", text("Cmd"));
    tell_cpus();
    add("GPUs", text("AssignedGPUs"));
    tell_use();
    run_.contains("Outcome") ? tell_end() : tell_present();
    return std::move(lines_);
  }

 private:
  std::string text(std::string_view name) const { return run_.string(name).value_or(""); }
  std::int64_t number(std::string_view name) const { return run_.integer(name).value_or(0); }

  void add(std::string_view label, const std::string& content) {
    if (!content.empty()) lines_.push_back(fmt::format("  {:9}{}", fmt::format("{}:", label), content));
  }

  std::string headline() const {
    const std::string schedd = schedd_of(run_);
    const std::string who = fmt::format("Job {} of {}{}", text("JobId"), before_at(text("RemoteUser")),
                                        schedd.empty() ? "" : ", from " + schedd + ",");
    const std::string slot = before_at(text("Name"));
    if (!run_.contains("Outcome"))
      return fmt::format("{} is in {}, since {}.", who, slot, time_text(number("JobStart")));
    if (run_.contains("NeverStarted")) return fmt::format("{} came to {}, and never started.", who, slot);
    return fmt::format("{} ran in {} for {}, from {}.", who, slot,
                       short_duration(run_.real("JobDuration").value_or(0)),
                       time_text(number("JobStartDate")));
  }

  void tell_cpus() {
    const std::string first = text(run_.contains("FirstCpuList") ? "FirstCpuList" : "AssignedCpuList");
    add("CPUs", run_.contains("CpuChoice") ? fmt::format("{} ({})", first, text("CpuChoice")) : first);
    const classad::Expr* listed = run_.find("CpuMoves");
    if (listed == nullptr || listed->list() == nullptr) return;
    if (const std::int64_t earlier = number("NumCpuMoves") - std::ssize(*listed->list()); earlier > 0)
      add("Moved", count_of(earlier, "time") + ", and then");
    for (const classad::Expr& item : *listed->list()) {
      if (const classad::Ad* move = item.ad()) {
        add("Moved", fmt::format("at {} to {}, {}", time_text(move->integer("Time").value_or(0)),
                                 move->string("CpuList").value_or(""), move->string("Reason").value_or("")));
      }
    }
  }

  void tell_use() {
    if (const auto mean = run_.real("CpusUsage"); mean && !run_.contains("NeverStarted")) {
      const auto current = run_.real("CurrentCpusUsage");
      const bool is_crowded = run_.boolean("Oversubscribed") == true;
      add("Use", fmt::format("{:.2f} of {} in the mean{}{}", *mean, count_of(number("Cpus"), "CPU"),
                             current ? fmt::format(", {:.2f} now", *current) : "",
                             is_crowded ? fmt::format("; too many busy threads ({:.1f})",
                                                      run_.real("ThreadsUsage").value_or(0))
                                        : ""));
      add("Memory", fmt::format("{} of {} MiB at the peak{}", number("MemoryUsage"), number("Memory"),
                                current ? fmt::format(", {} now", number("CurrentMemoryUsage")) : ""));
    }
    if (run_.contains("DiskUsage")) add("Disk", short_size(run_.real("DiskUsage").value_or(0) * kKiB));
    if (run_.contains("InputBytes") || run_.contains("OutputBytes"))
      add("Files", fmt::format("{} in, {} out", format_size(number("InputBytes")),
                               format_size(number("OutputBytes"))));
  }

  void tell_present() {
    const std::string stage = text("JobStage");
    std::string now = transfer_text(run_);
    if (stage == "Unlinked") now = "has lost its shadow, and waits for it";
    if (stage == "Waiting") now = "waits for a hook, its start time or its CPUs";
    if (now.empty()) now = stage.empty() ? "running" : to_lower(stage);
    if (text("Activity") == "Suspended") now = "suspended";
    if (run_.contains("JobPid")) now += fmt::format(", pid {}", number("JobPid"));
    add("Now", now);
    add("Evicted", text("VacateReason"));
    if (run_.contains("GoneBy")) add("Gone by", time_text(number("GoneBy")));
  }

  void tell_end() {
    const std::string cause = cause_text(run_);
    add("Ended", fmt::format("at {}{}: {}{}", time_text(number("CompletionDate")),
                             run_.contains("EndedBy") ? " by " + text("EndedBy") : " by itself",
                             text("Outcome"), cause.empty() ? "" : ", " + cause));
    if (run_.contains("HoldReasonCode"))
      add("Code", fmt::format("{}, subcode {}", number("HoldReasonCode"), number("HoldReasonSubCode")));
    add("Reason", text("Reason"));
    add("Reason", text("Message"));
    if (run_.contains("EndedBy") && !run_.contains("Reason") && !run_.contains("Message"))
      add("Reason", "in the job's user log, and in the node's log");
    if (text("Cause") == "access point") add("Such as", "condor_rm, condor_hold, or the job's own policy");
  }

  const classad::Ad& run_;
  std::vector<std::string> lines_;
};

}  // namespace

std::optional<pool::JobName> parse_job_name(std::string_view text) {
  pool::JobName job{.process = -1};
  if (const std::size_t mark = text.find('#'); mark != std::string_view::npos) {
    job.schedd = text.substr(0, mark);
    text = text.substr(mark + 1, text.find('#', mark + 1) - mark - 1);
  }
  if (text.find_first_not_of("0123456789.") != std::string_view::npos) return std::nullopt;
  const std::size_t dot = text.find('.');
  const auto cluster = parse_integer(text.substr(0, dot));
  const auto process = dot == std::string_view::npos ? job.process : parse_integer(text.substr(dot + 1));
  if (!cluster || !process) return std::nullopt;
  job.cluster = *cluster;
  job.process = *process;
  return job;
}

std::string schedd_of(const classad::Ad& ad) {
  const std::string id = ad.string("GlobalJobId").value_or("");
  return id.substr(0, id.find('#'));
}

bool is_of_job(const classad::Ad& ad, const pool::JobName& job) {
  const std::optional<pool::JobName> its = parse_job_name(ad.string("JobId").value_or(""));
  if (!its || its->cluster != job.cluster || (job.process >= 0 && its->process != job.process)) return false;
  const std::string schedd = schedd_of(ad);
  return job.schedd.empty() || job.schedd.starts_with('<') || equals_nocase(schedd, job.schedd) ||
         ends_with_nocase(schedd, "@" + job.schedd);
}

std::string cause_text(const classad::Ad& entry) {
  std::string cause = entry.string("Cause").value_or("");
  if (cause == "exit code") return fmt::format("exit {}", entry.integer("ExitCode").value_or(0));
  if (cause != "signal") return cause;
  const std::int64_t signal = entry.integer("ExitSignal").value_or(0);
  const char* name = sigabbrev_np(static_cast<int>(signal));
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

std::string transfer_text(const classad::Ad& slot) {
  const std::optional<double> seconds = slot.real("TransferSeconds");
  if (!seconds) return "";
  const bool is_input = slot.string("JobStage") == "Input";
  if (slot.boolean("TransferQueued") == true)
    return fmt::format("{} queued at the access point for {}", is_input ? "input" : "output",
                       short_duration(*seconds));
  const std::int64_t bytes = slot.integer("TransferredBytes").value_or(0);
  const auto rate = static_cast<std::int64_t>(static_cast<double>(bytes) / std::max(*seconds, 1.0));
  return fmt::format("{} for {}: {}, {}, {}/s", is_input ? "receiving input" : "sending output",
                     short_duration(*seconds), count_of(slot.integer("TransferredFiles").value_or(0), "file"),
                     format_size(bytes), format_size(rate));
}

std::vector<std::string> story_lines(const classad::Ad& run) { return StoryTeller(run).tell(); }

classad::Ad story_attributes(const classad::Ad& slot) {
  classad::Ad run;
  for (const std::string& name : split(
           "Name JobId GlobalJobId RemoteUser Cmd Activity JobStart JobStage JobPid Cpus Memory "
           "AssignedCpuList AssignedGPUs CpuChoice FirstCpuList NumCpuMoves CpuMoves CpusUsage "
           "CurrentCpusUsage ThreadsUsage Oversubscribed MemoryUsage CurrentMemoryUsage DiskUsage InputBytes "
           "OutputBytes TransferQueued TransferSeconds TransferredBytes TransferredFiles VacateReason "
           "GoneBy")) {
    if (const classad::Expr* value = slot.find(name)) run.set(name, *value);
  }
  return run;
}

}  // namespace startd::cli
