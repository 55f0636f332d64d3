#include "agent/cli/text_table.h"

#include <algorithm>
#include <numeric>

#include "agent/cli/cpu_map.h"
#include "probes/base/text.h"

namespace startd::cli {
namespace {

constexpr int kColumnGap = 2;
constexpr int kNarrowestText = 7;

// Takes from the widest column of this kind, again and again.
void narrow_columns(const std::vector<TableColumn>& columns, TableColumn::Kind kind, int width,
                    std::vector<int>& widths) {
  int excess = std::accumulate(widths.begin(), widths.end(), -kColumnGap - width,
                               [](int sum, int each) { return each > 0 ? sum + each + kColumnGap : sum; });
  for (; excess > 0; --excess) {
    int* widest = nullptr;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].kind == kind && (widest == nullptr || widths[i] > *widest)) widest = &widths[i];
    }
    if (widest == nullptr) return;
    if (*widest <= kNarrowestText) {
      if (kind == TableColumn::Kind::extra) *widest = 0;
      return;
    }
    --*widest;
  }
}

std::string short_memory(std::int64_t mib) {
  if (mib < 1000) return fmt::format("{}M", mib);
  const double gib = static_cast<double>(mib) / 1024;
  return fmt::format("{:.{}f}G", gib, gib < 10 ? 1 : 0);
}

}  // namespace

std::vector<std::string> table_lines(const std::vector<TableColumn>& columns, std::vector<TableRow> rows,
                                     int width) {
  std::vector<int> widths(columns.size());
  TableRow headings;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    for (const TableRow& row : rows) widths[i] = std::max(widths[i], columns_of(printable(row[i])));
    if (widths[i] > 0) widths[i] = std::max(widths[i], columns_of(columns[i].heading));
    headings.push_back(columns[i].heading);
  }
  rows.insert(rows.begin(), std::move(headings));
  narrow_columns(columns, TableColumn::Kind::extra, width, widths);
  narrow_columns(columns, TableColumn::Kind::text, width, widths);

  std::vector<std::string> lines;
  for (const TableRow& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string cell = fit_text(row[i], widths[i]);
      const std::string padding(widths[i] - columns_of(cell), ' ');
      line += columns[i].kind == TableColumn::Kind::figure ? padding + cell : cell + padding;
      line.append(kColumnGap, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    lines.push_back(fit_text(line, width));
  }
  return lines;
}

std::string short_duration(double seconds) {
  const auto whole = static_cast<std::int64_t>(std::clamp(seconds, 0.0, 1e12));
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  if (whole < 86400) return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
  return fmt::format("{}d{:02}h", whole / 86400, whole / 3600 % 24);
}

std::string cpus_against(std::optional<double> used, std::int64_t requested) {
  return fmt::format("{}/{}", used ? fmt::format("{:.1f}", *used) : "-", requested);
}

std::string memory_against(std::optional<std::int64_t> used_mib, std::int64_t requested_mib) {
  const std::string used = used_mib ? short_memory(*used_mib) : "-";
  return requested_mib > 0 ? fmt::format("{}/{}", used, short_memory(requested_mib)) : used;
}

std::string before_at(const std::string& name) { return name.substr(0, name.find('@')); }

}  // namespace startd::cli
