// The map as SVG. Sockets, NUMA nodes and shared caches are boxes nested by the CPUs they include, since real
// machines put them in any order. Cores and GPUs are the tiles inside.
#include <algorithm>
#include <set>

#include "agent/cli/cpu_map.h"
#include "probes/base/text.h"

namespace startd::cli {
namespace {

// In pixels.
constexpr int kPageWidth = 1120;
constexpr int kPageMargin = 14;
constexpr int kBoxGap = 5;
constexpr int kLineHeight = 17;
constexpr int kLetterWidth = 7;  // of the monospace font, rounded up
constexpr int kThreadWidth = 38;
constexpr int kCoreRim = 3;

constexpr std::string_view kFreeFill = "#ffffff";
constexpr std::string_view kReservedFill = "#b9bdc4";
constexpr std::string_view kSharedFill = "#ff9d9d";
constexpr std::string_view kKindFills[] = {"#4a5a78", "#62a87c", "#d9a441", "#b07ab8"};
constexpr std::string_view kJobFills[] = {"#8ecbff", "#ffc078", "#9be3a4", "#e5b3fe", "#ffe66d",
                                          "#7fe3dc", "#ffb3d1", "#c5d86d", "#b8b8ff", "#e0c3a0"};

// Of domains with the same CPUs, the earlier one goes outside.
enum class BoxType { page, socket, numa, l3, l2, core, gpu };

struct SvgBox {
  BoxType type = BoxType::page;
  std::string title;
  CpuSet cpus;
  std::string_view fill;
  std::vector<SvgBox> children;
  int x = 0;  // within its parent
  int y = 0;
  int width = 0;
  int height = 0;
};

int text_width(std::string_view text) { return static_cast<int>(text.size()) * kLetterWidth; }

std::string with_size(const std::string& name, std::int64_t bytes) {
  return bytes > 0 ? fmt::format("{} ({})", name, format_size(bytes)) : name;
}

std::string_view holder_fill(const std::vector<std::size_t>& holders, bool reserved) {
  if (holders.empty()) return reserved ? kReservedFill : kFreeFill;
  return holders.size() == 1 ? kJobFills[holders.front() % std::size(kJobFills)] : kSharedFill;
}

std::string holder_prefix(const std::vector<std::size_t>& holders) {
  return holders.empty() ? "" : fmt::format("{} ", holders.size() == 1 ? job_symbol(holders.front()) : '*');
}

bool within_one_core(const probes::Topology& topology, const CpuSet& cpus) {
  return std::any_of(topology.cores.begin(), topology.cores.end(),
                     [&](const probes::Core& core) { return core.threads.includes(cpus); });
}

std::vector<SvgBox> domain_boxes(const probes::Topology& topology) {
  std::vector<SvgBox> boxes;
  boxes.reserve(topology.sockets.size());
  for (const CpuSet& socket : topology.sockets) {
    boxes.push_back({BoxType::socket, fmt::format("Socket {}", boxes.size()), socket, "#e4e7ec"});
  }
  for (const probes::NumaNode& node : topology.numa_nodes) {
    const std::string name = with_size(fmt::format("NUMA {}", node.id), node.memory_bytes);
    boxes.push_back({BoxType::numa, node.cpus.empty() ? name + ", no CPUs" : name, node.cpus, "#dcebfa"});
  }
  for (const probes::Cache& cache : topology.caches) {
    if (cache.level == 3) boxes.push_back({BoxType::l3, with_size("L3", cache.bytes), cache.cpus, "#fbf6e7"});
    if (cache.level == 2 && !within_one_core(topology, cache.cpus)) {
      boxes.push_back({BoxType::l2, with_size("L2", cache.bytes), cache.cpus, "#f3ead0"});
    }
  }
  std::stable_sort(boxes.begin(), boxes.end(), [](const SvgBox& a, const SvgBox& b) {
    return std::pair(b.cpus.size(), a.type) < std::pair(a.cpus.size(), b.type);
  });
  return boxes;
}

// Puts a box into the smallest domain that includes its CPUs. A GPU belongs to no cache.
void nest_box(SvgBox& parent, SvgBox box) {
  const BoxType innermost = box.type == BoxType::gpu ? BoxType::numa : BoxType::l2;
  for (SvgBox& child : parent.children) {
    if (child.type <= innermost && !box.cpus.empty() && child.cpus.includes(box.cpus)) {
      nest_box(child, std::move(box));
      return;
    }
  }
  parent.children.push_back(std::move(box));
}

// Into hardware order, with GPUs and CPU-less nodes last.
void sort_boxes(SvgBox& parent, const std::vector<int>& position_of_cpu) {
  const auto position = [&](const SvgBox& box) {
    return box.type == BoxType::gpu || box.cpus.empty() ? CpuSet::kMaxCpus
                                                        : position_of_cpu[box.cpus.first()];
  };
  std::stable_sort(parent.children.begin(), parent.children.end(),
                   [&](const SvgBox& a, const SvgBox& b) { return position(a) < position(b); });
  for (SvgBox& child : parent.children) sort_boxes(child, position_of_cpu);
}

SvgBox machine_box(const CpuMap& map) {
  const probes::Topology& topology = map.machine.topology;
  SvgBox page;
  for (SvgBox& box : domain_boxes(topology)) nest_box(page, std::move(box));
  std::vector<int> position_of_cpu(CpuSet::kMaxCpus);
  int position = 0;
  for (const probes::Core& core : topology.cores) {
    for (const int cpu : core.threads) position_of_cpu[cpu] = position++;
    nest_box(page, {BoxType::core, "", core.threads, kKindFills[core.kind % std::size(kKindFills)]});
  }
  for (const probes::Gpu& gpu : map.machine.gpus) {
    const auto holders = holders_of(map, gpu);
    nest_box(page, {BoxType::gpu, fit_text(holder_prefix(holders) + gpu_summary(gpu), 70), gpu.near_cpus,
                    holder_fill(holders, false)});
  }
  sort_boxes(page, position_of_cpu);
  return page;
}

// Lays the children out like words in lines of at most `room`, and sizes the box around them.
void flow_children(SvgBox& box, int room) {
  int x = kBoxGap;
  int y = box.title.empty() ? 0 : kLineHeight + 2;
  box.width = text_width(box.title) + 2 * kBoxGap;
  box.height = y;
  for (std::size_t i = 0; i < box.children.size(); ++i) {
    SvgBox& child = box.children[i];
    const bool first_gpu = i > 0 && child.type == BoxType::gpu && box.children[i - 1].type != BoxType::gpu;
    if (x > kBoxGap && (first_gpu || x + child.width + kBoxGap > room)) {
      x = kBoxGap;
      y = box.height;
    }
    child.x = x;
    child.y = y;
    x += child.width + kBoxGap;
    box.width = std::max(box.width, x);
    box.height = std::max(box.height, y + child.height + kBoxGap);
  }
}

void lay_out_box(SvgBox& box, int room) {
  if (box.type == BoxType::core) {
    box.width = kThreadWidth + 2 * kCoreRim;
    box.height = box.cpus.size() * kLineHeight + 2 * kCoreRim;
    return;
  }
  for (SvgBox& child : box.children) lay_out_box(child, room - 2 * kBoxGap);
  flow_children(box, room);
  // Of the widths that need no more height, the narrowest fills its lines most evenly.
  const int height = box.height;
  int width = 0;
  do {
    width = box.width;
    flow_children(box, width - 1);
  } while (box.height <= height && box.width < width);
  flow_children(box, width);
}

class SvgMap {
 public:
  explicit SvgMap(const CpuMap& map) : map_(map) {}

  std::string draw() && {
    add_line(processor_summary(map_.machine), R"( font-weight="bold")");
    add_line(join(size_summary(map_.machine), ", "));
    SvgBox page = machine_box(map_);
    lay_out_box(page, kPageWidth - 2 * kPageMargin);
    add_box(page, kPageMargin - kBoxGap, bottom_ + kBoxGap);
    bottom_ += page.height + 2 * kBoxGap;
    right_ = std::max(right_, kPageMargin + page.width - 2 * kBoxGap);
    add_key();
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
        R"(font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="11" fill="#1b2230">)"
        "\n"
        R"(<rect width="{0}" height="{1}" fill="#ffffff"/>)"
        "\n{2}</svg>\n",
        right_ + kPageMargin, bottom_ + kPageMargin, body_);
  }

 private:
  static std::string escaped(std::string_view text) {
    std::string safe;
    for (const char c : text) {
      safe += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
      // U+FFFE and U+FFFF are valid UTF-8, but not valid XML.
      if (safe.ends_with("\xef\xbf\xbe") || safe.ends_with("\xef\xbf\xbf")) safe.back() = '\xbd';
    }
    return safe;
  }

  void add_rectangle(int x, int y, int width, int height, std::string_view fill) {
    body_ += fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" rx="3" fill="{}" stroke="#8a93a3"/>)"
                         "\n",
                         x, y, width, height, fill);
  }

  void add_text(int x, int top, std::string_view text, std::string_view attributes = "") {
    body_ += fmt::format(R"(<text x="{}" y="{}"{}>{}</text>)"
                         "\n",
                         x, top + kLineHeight - 4, attributes, escaped(text));
  }

  // A line of its own below everything so far, after a swatch if there is a fill.
  void add_line(std::string_view text, std::string_view attributes = "", std::string_view fill = "") {
    const int x = kPageMargin + (fill.empty() ? 0 : kLineHeight + kBoxGap);
    const std::string line = fit_text(text, (kPageWidth - kPageMargin - x) / kLetterWidth);
    if (!fill.empty()) add_rectangle(kPageMargin, bottom_ + 2, kLineHeight, kLineHeight - 4, fill);
    add_text(x, bottom_, line, attributes);
    bottom_ += kLineHeight;
    right_ = std::max(right_, x + text_width(line));
  }

  void add_threads(const CpuSet& threads, int x, int y) {
    for (const int cpu : threads) {
      const auto holders = holders_of(map_, cpu);
      add_rectangle(x, y, kThreadWidth, kLineHeight, holder_fill(holders, map_.reserved.contains(cpu)));
      add_text(x + kThreadWidth / 2, y, holder_prefix(holders) + std::to_string(cpu),
               R"( text-anchor="middle")");
      y += kLineHeight;
    }
  }

  void add_box(const SvgBox& box, int x, int y) {
    if (box.type != BoxType::page) add_rectangle(x, y, box.width, box.height, box.fill);
    if (!box.title.empty()) add_text(x + kBoxGap, y, box.title);
    if (box.type == BoxType::core) add_threads(box.cpus, x + kCoreRim, y + kCoreRim);
    for (const SvgBox& child : box.children) add_box(child, x + child.x, y + child.y);
  }

  // "efficient core with L1 (32 KiB)"
  std::string core_key(const probes::Core& core) const {
    const probes::Topology& topology = map_.machine.topology;
    std::vector<std::string> own_caches;
    for (const probes::Cache& cache : topology.caches) {
      if (cache.level < 3 && cache.cpus == core.threads)
        own_caches.push_back(with_size(fmt::format("L{}", cache.level), cache.bytes));
    }
    std::sort(own_caches.begin(), own_caches.end());
    return fmt::format("{}core{}{}", topology.kind_count > 1 ? kind_name(core.kind) + " " : "",
                       own_caches.empty() ? "" : " with ", join(own_caches, " and "));
  }

  void add_key() {
    std::set<int> kinds;
    for (const probes::Core& core : map_.machine.topology.cores) {
      if (kinds.insert(core.kind).second)
        add_line(core_key(core), "", kKindFills[core.kind % std::size(kKindFills)]);
    }
    add_line("free thread, with its CPU number", "", kFreeFill);
    if (!map_.reserved.empty()) add_line("reserved thread", "", kReservedFill);
    for (std::size_t i = 0; i < map_.jobs.size(); ++i) {
      const MapJob& job = map_.jobs[i];
      const std::string gpus = job.gpus.empty() ? "" : ", " + join(job.gpus, ", ");
      add_line(fmt::format("{} {} ({}{}): {}", job_symbol(i), job.name, count_of(job.cpus.size(), "thread"),
                           gpus, job.label),
               "", holder_fill({i}, false));
    }
  }

  const CpuMap& map_;
  std::string body_;
  int bottom_ = kPageMargin;
  int right_ = 0;
};

}  // namespace

std::string draw_svg(const CpuMap& map) { return SvgMap(map).draw(); }

}  // namespace startd::cli
