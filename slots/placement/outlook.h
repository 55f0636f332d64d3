// What a placement costs the jobs that come later. Private to this layer.
//
// Plain best fit sees only today's holes. But a node with one large job is likelier to fall empty than one
// with eight small ones, so it is the worse place for a ninth. The outlook counts the holes of 2, 4, 8 and 16
// CPUs to be expected once a few jobs have ended, and prices each width by its scarcity. A job that can
// leave its node counts as gone already.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "slots/placement/occupancy.h"

namespace startd::placement {

// More than half of the allowed CPUs are free. Holes are plentiful then, and the outlook prices none: best
// fit alone keeps whole nodes for the widest jobs.
bool is_roomy(const Occupancy& occupancy, const Survey& survey);

class Outlook {
 public:
  // Costs are whole numbers, so that rounding errors cannot break a tie.
  using Cost = int;

  Outlook(const Occupancy& occupancy, const Survey& survey);

  // The price of the holes that a job would spoil; a scarce hole of 8 CPUs costs about 10000. Pieces are in
  // the order of their cells. A movable job spoils a node's holes, but none of a cell's.
  Cost cost(std::span<const Piece> pieces, bool movable) const;

 private:
  static constexpr int kWidths = 4;
  static constexpr int kWidest = 1 << kWidths;
  using Widths = std::array<int, kWidths>;
  using ByWidth = std::array<float, kWidths>;

  // The chances that a domain gets CPUs back, if each of its jobs ends with some chance.
  class Returns {
   public:
    Returns() = default;
    Returns(int one_cpu_jobs, float chance);
    void add_job(int cpus, float chance);
    ByWidth expected_holes(int room, const Widths& widths) const;

   private:
    std::array<float, kWidest + 1> at_least_{1};
  };

  // Those of one node. A hole in a cell is of use only if the node has as many CPUs free.
  struct Holes {
    ByWidth in_node{};
    ByWidth in_cells{};
  };

  void expect_returns(const Occupancy& occupancy);
  void count_holes();
  void set_prices();
  float worth(const Holes& holes) const;

  const Machine& machine_;
  const Survey& survey_;
  std::vector<Room> nodes_;
  Widths node_widths_{};
  Widths cell_widths_{};
  std::vector<Returns> node_returns_;
  std::vector<Returns> cell_returns_;
  std::vector<Holes> node_holes_;  // empty if nothing is priced
  std::vector<ByWidth> cell_holes_;
  ByWidth node_price_{};
  ByWidth cell_price_{};
};

}  // namespace startd::placement
