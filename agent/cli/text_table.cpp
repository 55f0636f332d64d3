#include "agent/cli/text_table.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "agent/cli/cpu_map.h"
#include "probes/base/text.h"

namespace startd::cli {
namespace {

constexpr int kNarrowestText = 7;
constexpr int kRoomOfAName = 8;

class ColumnFitter {
 public:
  ColumnFitter(const std::vector<TableColumn>& columns, std::vector<int>& widths, int width)
      : columns_(columns), widths_(widths), width_(width) {}

  // Gives the gap between columns.
  int fit() && {
    narrow(TableColumn::Kind::extra, kNarrowestText);
    if (excess() > 0) gap_ = 1;
    for (std::size_t i = 0; i < columns_.size() && excess() > 0; ++i) {
      if (columns_[i].kind == TableColumn::Kind::extra) widths_[i] = 0;
    }
    std::vector<int> kept = widths_;
    do {
      widths_ = kept;
      narrow(TableColumn::Kind::text, kRoomOfAName);
    } while (excess() > 0 && drop_a_spare(kept));
    narrow(TableColumn::Kind::text, kNarrowestText);
    return gap_;
  }

 private:
  int excess() const {
    return std::accumulate(widths_.begin(), widths_.end(), -gap_ - width_,
                           [this](int sum, int each) { return each > 0 ? sum + each + gap_ : sum; });
  }

  // Takes from the widest column of this kind, again and again.
  void narrow(TableColumn::Kind kind, int least) {
    for (int left = excess(); left > 0; --left) {
      int* widest = nullptr;
      for (std::size_t i = 0; i < columns_.size(); ++i) {
        if (columns_[i].kind == kind && (widest == nullptr || widths_[i] > *widest)) widest = &widths_[i];
      }
      if (widest == nullptr || *widest <= least) return;
      --*widest;
    }
  }

  bool drop_a_spare(std::vector<int>& widths) const {
    std::optional<std::size_t> first;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (widths[i] > 0 && columns_[i].spare > (first ? columns_[*first].spare : 0)) first = i;
    }
    if (first) widths[*first] = 0;
    return first.has_value();
  }

  const std::vector<TableColumn>& columns_;
  std::vector<int>& widths_;
  int width_;
  int gap_ = 2;
};

std::string short_memory(std::int64_t mib) { return short_size(static_cast<double>(mib) * kMiB); }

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
  const int gap = ColumnFitter(columns, widths, width).fit();

  std::vector<std::string> lines;
  for (const TableRow& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string cell = fit_text(row[i], widths[i]);
      const std::string padding(widths[i] - columns_of(cell), ' ');
      line += columns[i].kind == TableColumn::Kind::figure ? padding + cell : cell + padding;
      line.append(gap, ' ');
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

std::string short_size(double bytes) {
  const double mib = std::ceil(bytes / kMiB);
  if (mib < 1000) return fmt::format("{:.0f}M", mib);
  const bool is_huge = mib >= 1000 * 1024;
  const double amount = mib / (is_huge ? 1024 * 1024 : 1024);
  return fmt::format("{:.{}f}{}", amount, amount < 10 ? 1 : 0, is_huge ? 'T' : 'G');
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
