// STARTD_LATCH_EXPRS: remembers when an attribute of a slot last changed its value.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "probes/base/text.h"
#include "slots/classad/ad.h"

namespace startd::slots {

// Keep one for each slot.
class Latches {
 public:
  // Evaluates each attribute as an integer. Sets <name>Time, and <name>Value unless the attribute is a
  // constant.
  void update(classad::Ad& ad, const std::vector<std::string>& names, std::int64_t now);

 private:
  struct Latch {
    std::optional<std::int64_t> value;
    std::int64_t since = 0;
  };

  std::map<std::string, Latch, LessNocase> latches_;
};

}  // namespace startd::slots
