// Lets ads and expressions stand in a field list. They are written in new syntax.
#pragma once

#include <string>

#include "probes/base/field_list.h"
#include "slots/classad/ad_text.h"

namespace startd {

template <>
struct FieldForm<classad::Ad> {
  static std::string write(const classad::Ad& ad) { return classad::to_new_syntax(ad); }
  static Result<classad::Ad> read(const std::string& text) { return classad::parse_ad(text); }
};

template <>
struct FieldForm<classad::Expr> {
  static std::string write(const classad::Expr& expr) { return expr.to_string(classad::Syntax::new_style); }
  static Result<classad::Expr> read(const std::string& text) {
    return classad::parse_expr(text, classad::Syntax::new_style);
  }
};

}  // namespace startd
