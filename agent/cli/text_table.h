// Tables and figures for people. A cell may hold a job's text: no control character gets through.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace startd::cli {

struct TableColumn {
  enum class Kind {
    name,    // never cut
    figure,  // never cut, and set to the right
    text,    // cut when the table is too wide
    extra,   // gets only the room that is left
  };

  std::string heading;
  Kind kind = Kind::name;
  int spare = 0;  // left out of a table that is too wide, the highest first; never if 0
};

using TableRow = std::vector<std::string>;

// The headings and then the rows, without line ends. A column whose cells are all empty is left out.
std::vector<std::string> table_lines(const std::vector<TableColumn>& columns, std::vector<TableRow> rows,
                                     int width);

// "42s", "7m05s", "3h20m", "2d04h"
std::string short_duration(double seconds);
// "120M", "2.0G"
std::string short_size(double bytes);
// Use against request, as "0.9/1" and "120M/2.0G". An unknown use is "-", and no memory limit is left out.
std::string cpus_against(std::optional<double> used, std::int64_t requested);
std::string memory_against(std::optional<std::int64_t> used_mib, std::int64_t requested_mib);
// "alice" for "alice@example.org"
std::string before_at(const std::string& name);

}  // namespace startd::cli
