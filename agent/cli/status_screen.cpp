#include "agent/cli/status_screen.h"

#include <algorithm>
#include <climits>
#include <ctime>
#include <map>

#include "agent/cli/clock_text.h"
#include "agent/cli/gpu_summary.h"
#include "agent/cli/job_story.h"
#include "agent/cli/notices.h"
#include "agent/cli/slot_summary.h"
#include "agent/cli/text_table.h"
#include "probes/base/text.h"

namespace startd::cli {
namespace {

using ColumnKind = TableColumn::Kind;

constexpr int kMarkColumns = 2;
constexpr int kFewestOwnerRows = 3;
constexpr int kMostFootingLines = 5;  // of each kind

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

std::string state_word(const SlotSummary& slot) {
  if (!slot.is_held) return slot.state == "Unclaimed" ? "Free" : slot.state;  // to save width
  return slot.stage.empty() || slot.activity != "Busy" ? slot.activity : slot.stage;
}

// Of a slot or of an owner. To add a figure, add its column here and its cell below.
std::vector<TableColumn> use_columns() {
  return {{"CPU", ColumnKind::figure},  {"MEAN", ColumnKind::figure},    {"MEM", ColumnKind::figure, 3},
          {"PEAK", ColumnKind::figure}, {"DISK", ColumnKind::figure, 1}, {"GPU", ColumnKind::text}};
}

TableRow use_cells(const SlotUse& use, std::string gpus) {
  return {use.cpus_now ? fmt::format("{:.1f}", *use.cpus_now) : "",
          (use.oversubscribed > 0 ? "!" : "") + cpus_against(use.cpus_used, use.cpus),
          use.memory_now_mib ? memory_against(use.memory_now_mib, 0) : "",
          memory_against(use.memory_used_mib, use.memory_mib),
          use.disk_used_bytes ? short_size(*use.disk_used_bytes) : "",
          std::move(gpus)};
}

template <typename Cell>
std::vector<Cell> around(std::vector<Cell> before, std::vector<Cell> middle, std::vector<Cell> after) {
  std::ranges::move(middle, std::back_inserter(before));
  std::ranges::move(after, std::back_inserter(before));
  return before;
}

std::string gpu_list(std::vector<std::string> ids) {
  constexpr std::string_view kUsualStart = "GPU-";
  constexpr std::size_t kTellingDigits = 4;
  for (std::string& id : ids) {
    if (id.starts_with(kUsualStart)) id = id.substr(kUsualStart.size(), kTellingDigits);
  }
  return join(ids, ",");
}

MarkedTable slot_table(const std::vector<SlotSummary>& slots) {
  MarkedTable table{.columns = around<TableColumn>(
                        {{"SLOT"},
                         {"STATE"},
                         {"OWNER", ColumnKind::text},
                         {"JOB"},
                         {"PID", ColumnKind::figure, 2},
                         {"ON CPUS", ColumnKind::text, 4}},
                        use_columns(), {{"TIME", ColumnKind::figure}, {"COMMAND", ColumnKind::extra}})};
  for (const SlotSummary& slot : slots) {
    table.add(around<std::string>({slot.name, state_word(slot), before_at(slot.owner), slot.job,
                                   slot.pid ? std::to_string(*slot.pid) : "", slot.use.assigned.to_string()},
                                  use_cells(slot.use, gpu_list(slot.gpus)),
                                  {slot.seconds ? short_duration(*slot.seconds) : "", slot.command}),
              slot.use.assigned, slot.gpus, slot.is_held);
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
  MarkedTable table{.columns =
                        around<TableColumn>({{"OWNER", ColumnKind::text}, {"SLOTS", ColumnKind::figure}},
                                            use_columns(), {{"STATES", ColumnKind::extra}})};
  for (const OwnerGroup& group : owner_groups(slots, most)) {
    const SlotUse& use = group.use;
    std::vector<std::string> states;
    for (const auto& [state, count] : group.states) states.push_back(fmt::format("{} {}", count, state));
    if (use.oversubscribed > 0) states.push_back(fmt::format("{} oversubscribed", use.oversubscribed));
    table.add(around<std::string>({group.name, std::to_string(use.slots)},
                                  use_cells(use, group.gpus.empty() ? "" : std::to_string(group.gpus.size())),
                                  {join(states, ", ")}),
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
  return line;
}

std::string use_line(const SlotUse& held, const std::vector<probes::Pressure>& pressure) {
  std::vector<std::string> stalls;
  stalls.reserve(pressure.size());
  for (const probes::Pressure& each : pressure)
    stalls.push_back(fmt::format("{} {:.0f}%", each.resource, each.percent));
  std::vector<std::string> parts;
  if (held.cpus_used)
    parts.push_back(
        fmt::format("{:.1f} CPUs in use, mean {:.1f}", held.cpus_now.value_or(0), *held.cpus_used));
  if (!stalls.empty()) parts.push_back("pressure stalls: " + join(stalls, ", "));
  return join(parts, "; ");
}

// The longest first.
std::vector<std::string> transfer_lines(const std::vector<classad::Ad>& slots, std::size_t most) {
  std::vector<const classad::Ad*> busy;
  for (const classad::Ad& slot : slots) {
    if (slot.real("TransferSeconds") >= 1) busy.push_back(&slot);
  }
  std::ranges::sort(busy, std::greater(),
                    [](const classad::Ad* slot) { return slot->real("TransferSeconds"); });
  std::vector<std::string> lines;
  for (const classad::Ad* slot : busy) {
    if (lines.size() == most) {
      lines.back() += fmt::format(" (+{} more)", busy.size() - most);
      break;
    }
    lines.push_back(fmt::format("{} {}", slot->string("JobId").value_or(""), transfer_text(*slot)));
  }
  return lines;
}

// Of the last day, the newest first.
std::vector<std::string> mishap_lines(const std::vector<classad::Ad>& mishaps, std::size_t most) {
  constexpr std::int64_t kRecentSeconds = 86400;
  std::vector<std::string> lines;
  for (auto mishap = mishaps.rbegin(); mishap != mishaps.rend() && lines.size() < most; ++mishap) {
    const std::int64_t time = mishap->integer("CompletionDate").value_or(0);
    if (time < std::time(nullptr) - kRecentSeconds) continue;
    lines.push_back(fmt::format("{} {} of {} {}: {}", time_text(time, "%T"),
                                mishap->string("JobId").value_or("local"),
                                before_at(mishap->string("RemoteUser").value_or("")),
                                mishap->string("Outcome").value_or(""), cause_text(*mishap)));
  }
  return lines;
}

std::string draw_footing(const daemon::DaemonStatus& status, int width, std::size_t most) {
  std::string text;
  for (const auto& [heading, lines] : {std::pair("Transfer", transfer_lines(status.slots, most)),
                                       std::pair("Recent", mishap_lines(status.mishaps, most))}) {
    for (const std::string& line : lines)
      text += fit_text(fmt::format("{:10}{}", &line == &lines.front() ? heading : "", line), width) + "\n";
  }
  return text.empty() ? "" : "\n" + text;
}

// On a second line too, since its end often says the most.
void add_notice(const Notice& notice, int width, std::vector<std::string>& lines) {
  const std::string text = printable(fmt::format("{}: {}", notice.heading, notice.text));
  const std::size_t cut = columns_of(text) > width ? text.rfind(' ', width) : std::string::npos;
  lines.push_back(text.substr(0, cut));
  if (cut != std::string::npos) lines.push_back(" " + text.substr(cut));
}

std::vector<std::string> heading_lines(const NodeView& view, const SlotUse& held, int width) {
  const daemon::DaemonStatus& status = view.status;
  const classad::Ad& any = status.slots.front();
  std::vector<std::string> lines = {title_line(view, any), totals_line(held, any)};
  if (std::string use = use_line(held, view.pressure); !use.empty()) lines.push_back(std::move(use));
  for (const daemon::LinkReport& link : status.links) {
    lines.push_back(fmt::format("{} {}: {}{}", link.role, link.peer,
                                link.connected ? "" : "NOT CONNECTED (see 'agent doctor'): ", link.message));
  }
  if (view.has_daemon && status.links.empty()) lines.emplace_back("in no pool: CONDOR_HOST is not set");
  if (const auto bytes = any.integer("FileCacheBytes"))
    lines.push_back(fmt::format("cache: {}; {}, {}", format_size(*bytes),
                                count_of(any.integer("InputCacheHits").value_or(0), "hit"),
                                count_of(any.integer("InputCacheMisses").value_or(0), "download")));
  for (const Notice& notice : node_notices(status)) add_notice(notice, width, lines);
  if (status.waiting_runs > 0) lines.push_back(count_of(status.waiting_runs, "local job") + " waiting");
  if (held.oversubscribed > 0)
    lines.push_back(
        fmt::format("! {} with more busy threads than CPUs", count_of(held.oversubscribed, "job")));
  for (std::string& line : GpuSummary(status.slots).lines()) lines.push_back(std::move(line));
  return lines;
}

}  // namespace

std::string draw_status(const NodeView& view, const probes::Machine& machine, const TerminalStyle& style,
                        std::optional<int> rows) {
  if (view.status.slots.empty()) return "The daemon has no slots.\n";
  const std::vector<SlotSummary> slots = summarize_slots(view.status.slots);
  std::string heading;
  for (const std::string& line : heading_lines(view, held_total(slots), style.width))
    heading += fit_text(line, style.width) + "\n";

  CpuSet reserved = machine.topology.cpus;
  for (const SlotSummary& slot : slots) reserved -= slot.offered | slot.use.assigned;
  // Two empty lines and the table's headings.
  const int below_heading = rows.value_or(INT_MAX) - line_count(heading) - 3;
  const int spare = below_heading - static_cast<int>(slots.size()) -
                    line_count(draw_cores({machine, {}, reserved}, style, INT_MAX)) - 1;
  const std::string footing = draw_footing(
      view.status, style.width, std::clamp(std::max(below_heading / 8, spare / 2), 1, kMostFootingLines));
  const int slot_rows = static_cast<int>(slots.size());
  // Of all parts, the map is missed least. Without it, there is one empty line less.
  const bool has_map =
      line_count(draw_cores({machine, {}, reserved}, style, 0)) + std::min(slot_rows, kFewestOwnerRows + 1) <=
      below_heading - line_count(footing);
  const int room = below_heading - line_count(footing) + (has_map ? 0 : 1);
  const auto map_of = [&](const MarkedTable& table, int table_rows) {
    return has_map ? draw_cores({machine, table.jobs, reserved}, style, room - table_rows) : "";
  };

  MarkedTable table = slot_table(slots);
  std::string map = map_of(table, slot_rows);
  std::string hint;
  if (line_count(map) + slot_rows > room && slot_rows > kFewestOwnerRows) {
    hint = fit_text(fmt::format("'agent status --all' lists the {} slots.", slot_rows), style.width) + "\n";
    table = owner_table(slots, std::max(room - line_count(map) - 1, kFewestOwnerRows));
    map = map_of(table, static_cast<int>(table.rows.size()) + 1);
  }
  return fmt::format("{}\n{}{}{}{}", heading, has_map ? map + "\n" : "", draw_table(table, style), hint,
                     footing);
}

}  // namespace startd::cli
