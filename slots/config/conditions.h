// The if, elif, else and endif lines of one file or template.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "probes/base/result.h"
#include "slots/config/expander.h"
#include "slots/config/lines.h"

namespace startd::config {

class Conditions {
 public:
  Conditions(const Config& config, Expander& expander) : config_(config), expander_(expander) {}

  // False if the line is none of the four.
  Result<bool> take(const Line& line);
  // Whether the lines that come now count.
  bool active() const { return open_.empty() || open_.back().state == State::taking; }
  // The line of an `if` that has had no `endif` yet.
  std::optional<int> unclosed() const;

 private:
  enum class State { taking, seeking, done };
  struct Block {
    State state = State::done;
    int line = 0;
    bool has_else = false;
  };

  Result<> next_branch(bool is_else, std::string_view condition);
  Result<bool> holds(std::string_view condition);
  Result<bool> is_defined(std::string_view name);

  const Config& config_;
  Expander& expander_;
  std::vector<Block> open_;
};

}  // namespace startd::config
