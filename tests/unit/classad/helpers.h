// Short ways to write ads and expressions in tests.
#pragma once

#include <string>
#include <string_view>

#include "slots/classad/ad_text.h"
#include "tests/unit/support.h"

namespace startd::classad {

using test::error_of;
using test::must;

inline Expr expr_of(std::string_view text) { return must(parse_expr(text, Syntax::new_style)); }
inline Ad ad_of(std::string_view text) { return must(parse_ad(text)); }

inline std::string answer(std::string_view text, const Ad& my = {}, const EvalOptions& options = {}) {
  return evaluate(expr_of(text), &my, nullptr, options).to_string(Syntax::old_style);
}

inline std::string repeated(std::string_view piece, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += piece;
  return text;
}

}  // namespace startd::classad
