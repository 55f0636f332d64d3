// Pictures of a machine and of who holds which CPU: text for a terminal, and SVG.
//
// A job's text may be anything. It never reaches the terminal as a control character, nor the SVG as markup.
#pragma once

#include <string>
#include <vector>

#include "probes/cpu/cpu_set.h"
#include "probes/machine.h"

namespace startd::cli {

struct MapJob {
  std::string name;   // such as its slot's
  std::string label;  // such as its command, or its owner and id
  CpuSet cpus;
  std::vector<std::string> gpus;  // by Gpu::id
};

struct CpuMap {
  const probes::Machine& machine;
  std::vector<MapJob> jobs;
  CpuSet reserved;  // threads of the machine that no slot offers
};

struct TerminalStyle {
  int width = 80;
  bool colour = false;
  int height = 50;
};

// The size of the terminal on standard output, else COLUMNS and LINES. Colour only on a terminal, and without
// NO_COLOR.
TerminalStyle standard_output_style();

// Whole lines, none wider than the style's width (or 30 columns, if it is less).
std::string draw_text(const CpuMap& map, const TerminalStyle& style);
// Only the cores, the GPUs and the key. If those take more than `rows`, a denser form that shows only
// sockets.
std::string draw_cores(const CpuMap& map, const TerminalStyle& style, int rows);
// What stands for the job at this position in the text: one column wide.
std::string job_mark(std::size_t position, const TerminalStyle& style);
std::string draw_svg(const CpuMap& map);

// What both pictures say.

// "AMD EPYC 7763 (zen3, x86-64-v3)"
std::string processor_summary(const probes::Machine& machine);
// "2 sockets", "8 NUMA nodes" and so on.
std::vector<std::string> size_summary(const probes::Machine& machine);
// "GPU-6a96bd13 Tesla T4, 15 GiB"
std::string gpu_summary(const probes::Gpu& gpu);
// "performance", "efficient", "low-power"
std::string kind_name(int kind);
// The letter or digit that stands for the job at this position. Past 62 jobs they repeat.
char job_symbol(std::size_t position);
// The positions of the jobs that hold a thread or a GPU.
std::vector<std::size_t> holders_of(const CpuMap& map, int cpu);
std::vector<std::size_t> holders_of(const CpuMap& map, const probes::Gpu& gpu);
// The most columns that a printable text may take.
int columns_of(std::string_view text);
// Printable, and cut with "..." to at most this many columns.
std::string fit_text(std::string_view text, int columns);

}  // namespace startd::cli
