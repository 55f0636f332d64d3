// `agent metrics`: the daemon's state in Prometheus's text format.
#include <array>
#include <map>

#include "agent/cli/command.h"
#include "agent/cli/gpu_summary.h"
#include "agent/cli/notices.h"
#include "agent/cli/slot_summary.h"
#include "agent/daemon/control/control_client.h"
#include "agent/job/ending.h"
#include "agent/node/node.h"
#include "probes/base/log.h"

namespace startd::cli {
namespace {

using MetricLabels = std::vector<std::pair<std::string_view, std::string>>;

std::string label_value(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

// Gathers the samples by family, as the format demands. A name that ends in _total is a counter.
class Exposition {
 public:
  template <typename Number>
  void add(const std::string& name, std::string_view help, const std::optional<Number>& value,
           const MetricLabels& labels = {}) {
    if (value) add(name, help, *value, labels);
  }

  template <typename Number>
  void add(const std::string& name, std::string_view help, Number value, const MetricLabels& labels = {}) {
    add_sample("startd_agent_" + name, help, static_cast<double>(value), labels);
  }

  void print() const {
    for (const auto& [name, text] : families_) fmt::print("{}", text);
  }

 private:
  void add_sample(const std::string& name, std::string_view help, double value, const MetricLabels& labels) {
    std::string& text = families_[name];
    if (text.empty()) {
      text = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
    }
    std::vector<std::string> pairs;
    for (const auto& [label, content] : labels)
      pairs.push_back(fmt::format("{}={}", label, label_value(content)));
    text += fmt::format("{}{} {}\n", name, pairs.empty() ? "" : "{" + join(pairs, ",") + "}", value);
  }

  std::map<std::string, std::string> families_;
};

std::optional<std::int64_t> mib_in_bytes(std::optional<std::int64_t> mib) {
  return mib ? std::optional(*mib * kMiB) : std::nullopt;
}

void add_node_metrics(const classad::Ad& any, Exposition& out) {
  out.add("info", "The release, and how jobs are confined.", 1,
          {{"version", any.string("AgentVersion").value_or("")},
           {"enforcement", any.string("CpuEnforcement").value_or("")}});
  out.add("start_time_seconds", "When the daemon started.", any.integer("DaemonStartTime"));
  out.add("cpus", "CPUs on offer.", any.integer("TotalCpus"));
  out.add("memory_bytes", "Memory on offer.", mib_in_bytes(any.integer("TotalMemory")));
  out.add("draining", "Whether the node is draining.", any.contains("Draining"));
  out.add("drain_deadline_seconds", "When the node has to be empty.", any.integer("DrainDeadline"));
  out.add("black_hole", "Whether owners are slowed because their jobs fail within seconds.",
          any.contains("BlackHoleSuspicion"));
  out.add("faulty", "Whether a fault of the node has closed it.", any.contains("NodeFault"));
  if (const auto fault = any.string("NodeFault"))
    out.add("fault_info", "Why the node is closed.", 1, {{"reason", *fault}});
  out.add("job_gap_seconds", "Recent mean time between two jobs on a claim.", any.real("JobGapSeconds"));
  out.add("claim_requests_total", "Requests for a claim.", any.integer("ClaimRequests"));
  out.add("job_starts_total", "Jobs started.", any.integer("JobStarts"));
  out.add("job_preemptions_total", "Claims preempted by another.", any.integer("JobPreemptions"));
}

void add_held_slot_metrics(const SlotSummary& slot, Exposition& out) {
  // No job id: with short jobs, each would start a new series.
  const MetricLabels labels = {{"slot", slot.name}, {"owner", slot.owner}};
  out.add("slot_cpus", "CPUs of a claimed slot.", slot.use.cpus, labels);
  out.add("slot_used_cpus", "Mean CPUs that its job has used.", slot.use.cpus_used, labels);
  out.add("slot_current_cpus", "CPUs that its job uses now.", slot.use.cpus_now, labels);
  out.add("slot_disk_bytes", "The size of its job's sandbox.", slot.use.disk_used_bytes, labels);
  out.add("slot_runnable_threads", "Mean runnable threads of its job.", slot.threads, labels);
  out.add("slot_memory_bytes", "Memory of a claimed slot.", slot.use.memory_mib * kMiB, labels);
  out.add("slot_peak_memory_bytes", "The most memory that its job has used.",
          mib_in_bytes(slot.use.memory_used_mib), labels);
}

void add_slot_metrics(const std::vector<SlotSummary>& slots, Exposition& out) {
  const SlotUse held = held_total(slots);
  out.add("jobs", "Jobs in slots.", held.jobs);
  out.add("oversubscribed_jobs", "Jobs with more busy threads than CPUs.", held.oversubscribed);
  out.add("claimed_cpus", "CPUs of claimed slots.", held.cpus);
  out.add("used_cpus", "The sum of the jobs' mean use of CPUs.", held.cpus_used.value_or(0));
  out.add("claimed_memory_bytes", "Memory of claimed slots.", held.memory_mib * kMiB);
  std::map<std::pair<std::string, std::string>, int> states;
  for (const SlotSummary& slot : slots) {
    ++states[{slot.state, slot.activity}];
    if (slot.is_held) add_held_slot_metrics(slot, out);
  }
  for (const auto& [key, count] : states)
    out.add("slots", "Slots by state and activity.", count, {{"state", key.first}, {"activity", key.second}});
}

void add_gpu_metrics(const GpuSummary& gpus, Exposition& out) {
  if (gpus.offered + gpus.offline == 0) return;
  out.add("gpus", "GPUs on offer.", gpus.offered);
  out.add("offline_gpus", "GPUs that have failed, or that the site has taken off offer.", gpus.offline);
  if (!gpus.offline_reason.empty())
    out.add("gpu_fault_info", "Why GPUs have failed.", 1, {{"reason", gpus.offline_reason}});
  for (const GpuJob& job : gpus.jobs) {
    const MetricLabels labels = {{"slot", job.slot}, {"owner", job.owner}};
    out.add("slot_gpus", "GPUs of a claimed slot.", job.held, labels);
    out.add("slot_used_gpus", "Mean GPUs that its job has kept busy.", job.used, labels);
    out.add("slot_idle_gpus", "GPUs that its job has left idle.", job.idle, labels);
    out.add("slot_gpu_peak_memory_bytes", "The most memory in use on one of its GPUs.", job.peak_memory_bytes,
            labels);
    out.add("slot_gpu_energy_joules_total", "What its GPUs have drawn since its job started.", job.joules,
            labels);
  }
}

// Every cause is there from the start, or increase() would miss its first job.
void add_end_metrics(const daemon::DaemonStatus& status, Exposition& out) {
  constexpr std::array<std::pair<const char*, const char*>, job::kOutcomeNames.size()> kFamilies = {
      {{"job_successes_total", "Jobs that succeeded."},
       {"job_failures_total", "Jobs that ended with an error or a signal."},
       {"job_holds_total", "Jobs that the node put on hold."},
       {"job_evictions_total", "Jobs that were told to leave."},
       {"job_returns_total", "Jobs that went back to their queue after a mishap."}}};
  for (std::size_t i = 0; i < kFamilies.size(); ++i) {
    std::map<std::string, std::int64_t> counts;
    for (const std::string_view cause : job::causes_of(static_cast<job::Outcome>(i)))
      counts.emplace(cause, 0);
    for (const daemon::EndCount& ends : status.ends) {
      if (ends.outcome == job::kOutcomeNames.at(i)) counts[ends.cause] = ends.count;
    }
    for (const auto& [cause, count] : counts) {
      out.add(kFamilies.at(i).first, kFamilies.at(i).second, count,
              cause.empty() ? MetricLabels() : MetricLabels{{"cause", cause}});
    }
  }
  for (const auto& [direction, bytes] :
       {std::pair("input", status.input_bytes), std::pair("output", status.output_bytes)})
    out.add("transferred_bytes_total", "Bytes of jobs' file transfers.", bytes, {{"direction", direction}});
}

void add_policy_metrics(const daemon::DaemonStatus& status, Exposition& out) {
  out.add("stopping", "Whether the node is stopping or switched off.", status.stopping);
  const FalseStart start = find_false_start(status);
  out.add("start_false", "Whether START is false for every job, in every free slot.", start.is_everywhere);
  if (!start.slots.empty())
    out.add("start_false_info", "The clause of START that no job meets.", 1,
            {{"clause", start.obstacle.clause}});
  for (const daemon::CronReport& script : status.scripts) {
    out.add("cron_failing", "Whether a STARTD_CRON script's last run failed.", !script.problem.empty(),
            {{"script", script.script}});
    if (script.problem.empty()) continue;
    out.add(
        "cron_failure_info", "How it failed, and its last words.", 1,
        {{"script", script.script}, {"problem", script.steady_problem}, {"last_words", script.steady_words}});
  }
}

void add_daemon_metrics(const daemon::DaemonStatus& status, Exposition& out) {
  add_end_metrics(status, out);
  add_policy_metrics(status, out);
  out.add("waiting_local_jobs", "Local jobs that wait for a slot.", status.waiting_runs);
  for (const daemon::LinkReport& link : status.links) {
    out.add("link_up", "Whether a collector or broker is connected.", link.connected,
            {{"role", link.role}, {"peer", link.peer}});
  }
  if (!status.slots.empty()) add_node_metrics(status.slots.front(), out);
  add_slot_metrics(summarize_slots(status.slots), out);
  add_gpu_metrics(GpuSummary(status.slots), out);
}

// A missing daemon is a reading too: it must replace the last scrape's file.
Result<int> show_metrics(const node::NodeSource& source) {
  Result<Channel> channel = daemon::require_daemon(source);
  if (!channel) TRY(node::load_settings(source));
  const Result<daemon::DaemonStatus> status = channel ? daemon::ask_status(*channel, true) : channel.error();
  Exposition out;
  out.add("up", "Whether the daemon answers.", static_cast<bool>(status));
  if (status) {
    add_daemon_metrics(*status, out);
  } else {
    log::warning("{}", status.error().message);
  }
  out.print();
  return kExitSuccess;
}

}  // namespace

Command metrics_command() {
  return {.name = "metrics",
          .summary = "Print the daemon's figures in Prometheus's text format",
          .examples = "  agent metrics >agent.tmp && mv agent.tmp agent.prom\n",
          .run = show_metrics};
}

}  // namespace startd::cli
