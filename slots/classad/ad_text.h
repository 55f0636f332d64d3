// Ads as text: the long form of `condor_status -long` and of the wire, new syntax, and JSON.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"
#include "slots/classad/ad.h"

namespace startd::classad {

// Every ad in the text, whichever of the three forms it has. In the long form, blank lines part the ads.
// A failure starts with "line N: ".
Result<std::vector<Ad>> parse_ads(std::string_view text);
// Exactly one ad; a text with nothing in it is an empty ad. In the long form, blank lines are skipped, unless
// what follows one repeats the first attribute and so must be a second ad.
Result<Ad> parse_ad(std::string_view text);

// One `Name = expression` in old syntax, as on the wire. `terms` gets those read, as kMaxTerms counts them.
Result<Attribute> parse_attribute(std::string_view line, int* terms = nullptr);
// The reverse. A line break in a string stays as it is, as on the wire.
std::string to_wire_line(std::string_view name, const Expr& expr);

// One `Name = expression` per line. A line break in a string is written as \n or \r, so that no value can
// pose as another attribute.
std::string to_long_form(const Ad& ad);
std::string to_long_form_without(const Ad& ad, bool (*is_left_out)(std::string_view name));
// `[ a = 1; b = "x" ]`
std::string to_new_syntax(const Ad& ad);
// An indented array and a final line break, as from `condor_status -json`.
std::string to_json(const std::vector<Ad>& ads);
// One object on one line, without a line break.
std::string to_json_line(const Ad& ad);
// A JSON string with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_quoted(std::string_view text);

}  // namespace startd::classad
