// The map for a terminal: a line for each run of cores that have socket, NUMA node, L3 cache and kind in
// common.
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "agent/cli/cpu_map.h"
#include "probes/base/text.h"

namespace startd::cli {
namespace {

constexpr int kNarrowestMap = 30;
constexpr int kWidestCpuList = 24;

using RowLabels = std::array<std::string, 4>;  // socket, NUMA node, L3, kind

struct MapRow {
  RowLabels labels;
  CpuSet cpus;
  std::vector<const probes::Core*> cores;
};

// Text whose colour codes take no room.
struct MapWord {
  std::string text;
  int columns = 0;
};

MapWord plain_word(std::string text) {
  const int columns = static_cast<int>(text.size());
  return {std::move(text), columns};
}

std::string group_label(std::string_view noun, const std::vector<CpuSet>& groups, int cpu) {
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (groups[i].contains(cpu)) return fmt::format("{} {}", noun, i);
  }
  return groups.empty() ? "" : fmt::format("no {}", noun);
}

RowLabels labels_of_core(const probes::Topology& topology, const probes::Core& core) {
  const int cpu = core.threads.first();
  const auto node = std::find_if(topology.numa_nodes.begin(), topology.numa_nodes.end(),
                                 [&](const probes::NumaNode& each) { return each.cpus.contains(cpu); });
  return {group_label("socket", topology.sockets, cpu),
          node == topology.numa_nodes.end() ? "no NUMA" : fmt::format("NUMA {}", node->id),
          group_label("L3", topology.l3_groups, cpu), topology.kind_count > 1 ? kind_name(core.kind) : ""};
}

std::vector<MapRow> map_rows(const probes::Topology& topology) {
  std::vector<MapRow> rows;
  for (const probes::Core& core : topology.cores) {
    RowLabels labels = labels_of_core(topology, core);
    auto row =
        std::find_if(rows.rbegin(), rows.rend(), [&](const MapRow& each) { return each.labels == labels; });
    MapRow& target = row != rows.rend() ? *row : rows.emplace_back(MapRow{std::move(labels)});
    target.cpus |= core.threads;
    target.cores.push_back(&core);
  }
  return rows;
}

class TextMap {
 public:
  TextMap(const CpuMap& map, const TerminalStyle& style)
      : map_(map), width_(std::max(style.width, kNarrowestMap)), colour_(style.colour) {}

  std::string draw() && {
    add_heading();
    add_cores();
    add_gpus();
    add_key();
    add_jobs();
    return std::move(text_);
  }

  std::string draw_cores() && {
    add_cores();
    add_gpus();
    add_key();
    return std::move(text_);
  }

  std::string draw_dense() && {
    const probes::Topology& topology = map_.machine.topology;
    for (std::size_t socket = 0; socket < topology.sockets.size(); ++socket) {
      std::vector<std::string> marks;
      for (const probes::Core& core : topology.cores) {
        for (const int cpu : core.threads& topology.sockets[socket])
          marks.push_back(mark(holders_of(map_, cpu), map_.reserved.contains(cpu)));
      }
      add_dense_row(fmt::format("socket {}", socket), marks);
    }
    std::vector<std::string> marks;
    marks.reserve(map_.machine.gpus.size());
    for (const probes::Gpu& gpu : map_.machine.gpus) marks.push_back(mark(holders_of(map_, gpu), false));
    add_dense_row("GPUs", marks);
    add_key();
    return std::move(text_);
  }

 private:
  void add_dense_row(std::string label, const std::vector<std::string>& marks) {
    constexpr int kIndent = 10;
    constexpr int kStep = 8;  // so that no core is split
    const std::size_t per_line = static_cast<std::size_t>((width_ - kIndent) / kStep) * kStep;
    for (std::size_t i = 0; i < marks.size(); ++i) {
      if (i % per_line == 0) text_ += fmt::format("{:{}}", std::exchange(label, ""), kIndent);
      text_ += marks[i];
      if ((i + 1) % per_line == 0 || i + 1 == marks.size()) text_ += '\n';
    }
  }

  std::string paint(std::string_view code, std::string_view text) const {
    return colour_ ? fmt::format("\033[{}m{}\033[0m", code, text) : std::string(text);
  }

  std::string job_mark(std::size_t job) const { return cli::job_mark(job, {.colour = colour_}); }

  std::string mark(const std::vector<std::size_t>& holders, bool reserved) {
    any_shared_ = any_shared_ || holders.size() > 1;
    if (holders.empty()) return reserved ? paint("2", "-") : ".";
    return holders.size() == 1 ? job_mark(holders.front()) : paint("7", "*");
  }

  // Starts with `prefix`, which is `indent` columns wide, and goes on below with the same indent.
  void add_wrapped(const std::string& prefix, int indent, const std::vector<MapWord>& words) {
    text_ += prefix;
    int column = indent;
    for (const MapWord& word : words) {
      if (column > indent) {
        const bool fits = column + 1 + word.columns <= width_;
        text_ += fits ? " " : "\n" + std::string(indent, ' ');
        column = fits ? column + 1 : indent;
      }
      text_ += word.text;
      column += word.columns;
    }
    text_ += '\n';
  }

  void add_list(const std::vector<std::string>& parts) {
    std::vector<MapWord> words;
    words.reserve(parts.size());
    for (const std::string& part : parts)
      words.push_back(plain_word(&part == &parts.back() ? part : part + ","));
    add_wrapped("", 0, words);
  }

  void add_heading() {
    text_ += paint("1", fit_text(processor_summary(map_.machine), width_)) + "\n";
    add_list(size_summary(map_.machine));
    text_ += '\n';
  }

  std::vector<MapWord> core_words(const MapRow& row, int room) {
    std::vector<MapWord> words;
    for (const probes::Core* core : row.cores) {
      words.emplace_back();
      for (const int cpu : core->threads) {
        if (words.back().columns == room) words.emplace_back();
        words.back().text += mark(holders_of(map_, cpu), map_.reserved.contains(cpu));
        ++words.back().columns;
      }
    }
    return words;
  }

  // The columns before each row's cores. A label is left out while it and those before it stay the same.
  static std::vector<std::string> row_prefixes(const std::vector<MapRow>& rows) {
    std::vector<std::string> prefixes(rows.size());
    const auto add_column = [&](const auto& text_of_row) {
      std::size_t widest = 0;
      for (std::size_t i = 0; i < rows.size(); ++i) widest = std::max(widest, text_of_row(i).size());
      for (std::size_t i = 0; i < rows.size() && widest > 0; ++i)
        prefixes[i] += fmt::format("{:{}}  ", text_of_row(i), widest);
    };
    for (std::size_t column = 0; column < RowLabels().size(); ++column) {
      add_column([&](std::size_t i) {
        const auto& labels = rows[i].labels;
        const bool repeats =
            i > 0 && std::equal(labels.begin(), labels.begin() + column + 1, rows[i - 1].labels.begin());
        return repeats ? "" : labels[column];
      });
    }
    add_column([&](std::size_t i) { return "CPU " + fit_text(rows[i].cpus.to_string(), kWidestCpuList); });
    return prefixes;
  }

  void add_cores() {
    constexpr int kRoomForCores = 23;  // eight cores of two threads
    const std::vector<MapRow> rows = map_rows(map_.machine.topology);
    const std::vector<std::string> prefixes = row_prefixes(rows);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      std::string prefix = prefixes[i];
      if (std::ssize(prefix) + kRoomForCores > width_) {
        const std::vector<std::string> labels(rows[i].labels.begin(), rows[i].labels.end());
        const std::string heading = join(split(join(labels, ","), ","), ", ");
        text_ += fit_text(fmt::format("{}, CPU {}", heading, rows[i].cpus.to_string()), width_) + "\n";
        prefix = "  ";
      }
      const int indent = static_cast<int>(prefix.size());
      add_wrapped(prefix, indent, core_words(rows[i], width_ - indent));
    }
    text_ += '\n';
  }

  void add_gpus() {
    for (const probes::Gpu& gpu : map_.machine.gpus) {
      const std::string near = gpu.near_cpus.empty() ? "" : ", near CPU " + gpu.near_cpus.to_string();
      text_ += fmt::format("{} {}\n", mark(holders_of(map_, gpu), false),
                           fit_text(gpu_summary(gpu) + near, width_ - 2));
    }
    if (!map_.machine.gpus.empty()) text_ += '\n';
  }

  void add_key() {
    CpuSet free = map_.machine.topology.cpus - map_.reserved;
    for (const MapJob& job : map_.jobs) free -= job.cpus;
    std::vector<std::string> parts = {fmt::format(". free ({})", free.size())};
    if (!map_.reserved.empty()) parts.push_back(fmt::format("- reserved ({})", map_.reserved.size()));
    if (any_shared_) parts.emplace_back("* shared");
    parts.emplace_back("one mark per thread");
    parts.emplace_back("grouped by core");
    add_list(parts);
  }

  void add_jobs() {
    if (map_.jobs.empty() && !map_.machine.described) text_ += "No jobs are running.\n";
    std::size_t name_width = 0;
    std::size_t list_width = 0;
    for (const MapJob& job : map_.jobs) {
      name_width = std::max(name_width, job.name.size());
      list_width = std::clamp<std::size_t>(job.cpus.to_string().size(), list_width, kWidestCpuList);
    }
    for (std::size_t i = 0; i < map_.jobs.size(); ++i) {
      const MapJob& job = map_.jobs[i];
      std::string line = fmt::format("{:{}}  CPU {:{}}  ", job.name, name_width,
                                     job.cpus.empty() ? "any" : job.cpus.to_string(), list_width);
      if (!job.gpus.empty()) line += join(job.gpus, ",") + "  ";
      text_ += fmt::format("{} {}\n", job_mark(i), fit_text(trim(line + job.label), width_ - 2));
    }
  }

  const CpuMap& map_;
  int width_;
  bool colour_;
  bool any_shared_ = false;
  std::string text_;
};

std::string_view variable_or_empty(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

TerminalStyle standard_output_style() {
  TerminalStyle style;
  if (const auto lines = parse_integer(variable_or_empty("LINES")); lines && *lines > 0)
    style.height = static_cast<int>(std::min<std::int64_t>(*lines, UINT16_MAX));
  if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    style.width = size.ws_col;
    if (size.ws_row > 0) style.height = size.ws_row;
  } else if (const auto columns = parse_integer(variable_or_empty("COLUMNS")); columns && *columns > 0) {
    style.width = static_cast<int>(std::min<std::int64_t>(*columns, UINT16_MAX));
  }
  style.colour = isatty(STDOUT_FILENO) == 1 && variable_or_empty("NO_COLOR").empty() &&
                 variable_or_empty("TERM") != "dumb";
  return style;
}

std::string draw_text(const CpuMap& map, const TerminalStyle& style) { return TextMap(map, style).draw(); }

std::string draw_cores(const CpuMap& map, const TerminalStyle& style, int rows) {
  std::string full = TextMap(map, style).draw_cores();
  return std::ranges::count(full, '\n') <= rows ? full : TextMap(map, style).draw_dense();
}

std::string job_mark(std::size_t position, const TerminalStyle& style) {
  constexpr std::string_view kColours[] = {"30;42", "30;46", "30;43", "97;45", "97;44", "97;41"};
  const char symbol = job_symbol(position);
  if (!style.colour) return {symbol};
  return fmt::format("\033[{}m{}\033[0m", kColours[position % std::size(kColours)], symbol);
}

}  // namespace startd::cli
