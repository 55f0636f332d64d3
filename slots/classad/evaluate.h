// Evaluation and matching. Never fails: what goes wrong, or goes past a limit, gives the value `error`.
//
// `MY.x` is looked up in `my`, `TARGET.x` in `target`, and a bare `x` in `my` and then in `target`.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "slots/classad/expr.h"

namespace startd::classad {

class UserMaps;

struct EvalOptions {
  // What `time()` and `CurrentTime` give, in seconds since the epoch. The system's clock if not set.
  std::optional<std::int64_t> now;
  // What `userMap()` consults. UserMaps::in_force() if not set.
  const UserMaps* user_maps = nullptr;
  // Whether `userHome()` may ask the user database, which can block: CLASSAD_ENABLE_USER_HOME.
  bool enable_user_home = false;
};

Value evaluate(const Expr& expr, const Ad* my = nullptr, const Ad* target = nullptr,
               const EvalOptions& options = {});

// The values of the items, if the expression gives a list.
std::optional<std::vector<Value>> evaluate_items(const Expr& expr, const Ad* my = nullptr,
                                                 const Ad* target = nullptr, const EvalOptions& options = {});

// Whether the Requirements of `my` are true of `target`. Missing Requirements accept nothing.
bool accepts(const Ad& my, const Ad& target, const EvalOptions& options = {});
// Whether each accepts the other.
bool matches(const Ad& a, const Ad& b, const EvalOptions& options = {});

}  // namespace startd::classad
