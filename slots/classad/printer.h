// Writes expressions as HTCondor does, and so that they are read back as the same expression.
#pragma once

#include <string>
#include <string_view>

#include "slots/classad/expr.h"

namespace startd::classad {

struct PrintOptions {
  Syntax syntax = Syntax::new_style;
  // Old syntax has no escape for a line break. This writes \n and \r all the same.
  bool single_line = false;
  // Each item of a list or an ad on a line of its own, as unparse() gives them.
  bool indented = false;
};

// These append to `out`.
void print(std::string& out, const Expr& expr, PrintOptions options);
void print(std::string& out, const Ad& ad, PrintOptions options);
// In single quotes unless it is a plain name.
void print_name(std::string& out, std::string_view name, Syntax syntax);
// Sixteen significant digits, as HTCondor prints. Infinities and NaN become calls of real().
void print_real(std::string& out, double value, Syntax syntax);

// A line break and indentation, which stops growing at some depth.
void print_new_line(std::string& out, int indent);

}  // namespace startd::classad
