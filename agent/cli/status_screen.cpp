#include "agent/cli/status_screen.h"

#include <algorithm>
#include <climits>
#include <ctime>
#include <map>

#include "agent/cli/slot_summary.h"
#include "agent/cli/text_table.h"
#include "probes/base/text.h"

namespace startd::cli {
namespace {

using ColumnKind = TableColumn::Kind;

constexpr int kMarkColumns = 2;
constexpr int kFewestOwnerRows = 3;

// Each row that holds CPUs has the mark of its job in the map.
struct MarkedTable {
  void add(TableRow row, const CpuSet& cpus, std::vector<std::string> gpus, bool is_held) {
    rows.push_back(std::move(row));
    marks.push_back(is_held ? std::optional(jobs.size()) : std::nullopt);
    if (is_held) jobs.push_back({.cpus = cpus, .gpus = std::move(gpus)});
  }

  std::vector<TableColumn> columns;
  std::vector<TableRow> rows;
  std::vector<std::optional<std::size_t>> marks;
  std::vector<MapJob> jobs;
};

struct OwnerGroup {
  void add(const OwnerGroup& other) {
    use.add(other.use);
    gpus.insert(gpus.end(), other.gpus.begin(), other.gpus.end());
    for (const auto& [state, count] : other.states) states[state] += count;
  }

  std::string name;
  bool is_held = true;
  SlotUse use;
  std::vector<std::string> gpus;
  std::map<std::string, int> states;
};

int line_count(std::string_view text) { return static_cast<int>(std::ranges::count(text, '\n')); }

std::string state_word(const SlotSummary& slot) { return slot.is_held ? slot.activity : slot.state; }

MarkedTable slot_table(const std::vector<SlotSummary>& slots) {
  MarkedTable table{.columns = {{"SLOT"},
                                {"STATE"},
                                {"OWNER", ColumnKind::text},
                                {"JOB", ColumnKind::text},
                                {"ON CPUS", ColumnKind::text},
                                {"CPU USE", ColumnKind::figure},
                                {"MEMORY", ColumnKind::figure},
                                {"TIME", ColumnKind::figure},
                                {"COMMAND", ColumnKind::extra}}};
  for (const SlotSummary& slot : slots) {
    const SlotUse& use = slot.use;
    table.add({slot.name, state_word(slot), before_at(slot.owner), slot.job, use.assigned.to_string(),
               (use.oversubscribed > 0 ? "!" : "") + cpus_against(use.cpus_used, use.cpus),
               memory_against(use.memory_used_mib, use.memory_mib),
               slot.seconds ? short_duration(*slot.seconds) : "", slot.command},
              use.assigned, slot.gpus, slot.is_held);
  }
  return table;
}

// Those with the most CPUs first. The last group takes in all that are past `most`.
std::vector<OwnerGroup> owner_groups(const std::vector<SlotSummary>& slots, int most) {
  std::map<std::string, OwnerGroup> by_owner;
  OwnerGroup unclaimed{.name = "(unclaimed)", .is_held = false};
  for (const SlotSummary& slot : slots) {
    OwnerGroup& group = slot.is_held ? by_owner[slot.owner] : unclaimed;
    if (slot.is_held) group.name = before_at(slot.owner);
    group.add({.use = slot.use, .gpus = slot.gpus, .states = {{to_lower(state_word(slot)), 1}}});
  }
  std::vector<OwnerGroup> groups;
  groups.reserve(by_owner.size() + 1);
  for (auto& [owner, group] : by_owner) groups.push_back(std::move(group));
  std::ranges::stable_sort(groups, std::greater(), [](const OwnerGroup& group) { return group.use.cpus; });
  if (const int room = most - 1; std::ssize(groups) > room) {
    OwnerGroup& rest = groups[room - 1];
    rest.name = fmt::format("({} others)", std::ssize(groups) - room + 1);
    for (std::size_t i = room; i < groups.size(); ++i) rest.add(groups[i]);
    groups.resize(room);
  }
  if (unclaimed.use.cpus > 0) groups.push_back(std::move(unclaimed));
  return groups;
}

MarkedTable owner_table(const std::vector<SlotSummary>& slots, int most) {
  MarkedTable table{.columns = {{"OWNER", ColumnKind::text},
                                {"SLOTS", ColumnKind::figure},
                                {"CPU USE", ColumnKind::figure},
                                {"MEMORY", ColumnKind::figure},
                                {"STATES", ColumnKind::extra}}};
  for (const OwnerGroup& group : owner_groups(slots, most)) {
    const SlotUse& use = group.use;
    std::vector<std::string> states;
    for (const auto& [state, count] : group.states) states.push_back(fmt::format("{} {}", count, state));
    if (use.oversubscribed > 0) states.push_back(fmt::format("{} oversubscribed", use.oversubscribed));
    table.add({group.name, std::to_string(use.slots), cpus_against(use.cpus_used, use.cpus),
               memory_against(use.memory_used_mib, use.memory_mib), join(states, ", ")},
              use.assigned, group.gpus, group.is_held);
  }
  return table;
}

std::string draw_table(const MarkedTable& table, const TerminalStyle& style) {
  const std::vector<std::string> lines = table_lines(table.columns, table.rows, style.width - kMarkColumns);
  std::string text;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const bool is_marked = i > 0 && table.marks[i - 1];
    text += fmt::format("{} {}\n", is_marked ? job_mark(*table.marks[i - 1], style) : " ", lines[i]);
  }
  return text;
}

std::string title_line(const NodeView& view, const classad::Ad& any) {
  const std::string machine = any.string("Machine").value_or("");
  if (!view.has_daemon) return machine + ": no daemon is running; these are your own jobs";
  const double uptime = static_cast<double>(std::time(nullptr)) - any.real("DaemonStartTime").value_or(0);
  return fmt::format("{}: startd-agent {}, up {}, enforced by {}", machine,
                     any.string("AgentVersion").value_or(""), short_duration(uptime),
                     any.string("CpuEnforcement").value_or(""));
}

std::string totals_line(const SlotUse& held, const classad::Ad& any) {
  std::string line =
      fmt::format("{}; {} of {} and {} of {} claimed", count_of(held.jobs, "job"), held.cpus,
                  count_of(any.integer("TotalCpus").value_or(0), "CPU"), format_size(held.memory_mib * kMiB),
                  format_size(any.integer("TotalMemory").value_or(0) * kMiB));
  if (held.cpus_used) line += fmt::format("; {:.1f} CPUs in use", *held.cpus_used);
  return line;
}

std::vector<std::string> heading_lines(const NodeView& view, const SlotUse& held) {
  const daemon::DaemonStatus& status = view.status;
  const classad::Ad& any = status.slots.front();
  std::vector<std::string> lines = {title_line(view, any), totals_line(held, any)};
  for (const daemon::LinkReport& link : status.links) {
    lines.push_back(fmt::format("{} {}: {}{}", link.role, link.peer,
                                link.connected ? "" : "NOT CONNECTED (see 'agent doctor'): ", link.message));
  }
  if (view.has_daemon && status.links.empty()) lines.emplace_back("in no pool: CONDOR_HOST is not set");
  if (const auto bytes = any.integer("FileCacheBytes"))
    lines.push_back(fmt::format("cache: {}; {}, {}", format_size(*bytes),
                                count_of(any.integer("InputCacheHits").value_or(0), "hit"),
                                count_of(any.integer("InputCacheMisses").value_or(0), "download")));
  if (const auto reason = any.string("DrainReason")) lines.push_back("DRAINING: " + *reason);
  if (const auto fault = any.string("NodeFault")) lines.push_back("CLOSED: " + *fault);
  if (status.stopping) lines.emplace_back("STOPPING or switched off: no job will start");
  if (status.waiting_runs > 0) lines.push_back(count_of(status.waiting_runs, "local job") + " waiting");
  if (held.oversubscribed > 0)
    lines.push_back(
        fmt::format("! {} with more busy threads than CPUs", count_of(held.oversubscribed, "job")));
  return lines;
}

}  // namespace

std::string draw_status(const NodeView& view, const probes::Machine& machine, const TerminalStyle& style,
                        std::optional<int> rows) {
  if (view.status.slots.empty()) return "The daemon has no slots.\n";
  const std::vector<SlotSummary> slots = summarize_slots(view.status.slots);
  std::string heading;
  for (const std::string& line : heading_lines(view, held_total(slots)))
    heading += fit_text(line, style.width) + "\n";

  CpuSet reserved = machine.topology.cpus;
  for (const SlotSummary& slot : slots) reserved -= slot.offered | slot.use.assigned;
  // Two empty lines and the table's headings.
  const int room = rows.value_or(INT_MAX) - line_count(heading) - 3;
  const auto map_of = [&](const MarkedTable& table, int table_rows) {
    return draw_cores({machine, table.jobs, reserved}, style, room - table_rows);
  };

  MarkedTable table = slot_table(slots);
  const int slot_rows = static_cast<int>(slots.size());
  std::string map = map_of(table, slot_rows);
  std::string hint;
  if (line_count(map) + slot_rows > room && slot_rows > kFewestOwnerRows) {
    hint = fit_text(fmt::format("'agent status --all' lists the {} slots.", slot_rows), style.width) + "\n";
    table = owner_table(slots, std::max(room - line_count(map) - 1, kFewestOwnerRows));
    map = map_of(table, static_cast<int>(table.rows.size()) + 1);
  }
  return fmt::format("{}\n{}\n{}{}", heading, map, draw_table(table, style), hint);
}

}  // namespace startd::cli
