// Ads as HTCondor's JSON, where an expression is a string of the form "\/Expr(...)\/".
//
// A JSON library cannot do this: only the escaped slashes tell an expression from a job's string that looks
// like one, and a library hides them. HTCondor also writes strings that are not UTF-8.
#pragma once

#include <string_view>
#include <vector>

#include "slots/classad/ad.h"

namespace startd::classad {

// Objects, or arrays of them, one after another from offset `from`. A failure starts with "line N: ".
Result<std::vector<Ad>> parse_json_ads(std::string_view text, std::size_t from);
// The value of one attribute.
Result<Expr> parse_json_value(std::string_view text);

}  // namespace startd::classad
