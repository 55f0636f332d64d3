// Cuts HTCondor's JSON into ads and attributes, and parses no value: for files of hundreds of megabytes, of
// which the reader wants a tenth. Takes arrays of ads and bare ads, one after another, in pieces of any size.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "probes/base/result.h"

namespace startd::classad {

struct RawAttribute {
  std::string_view name;
  std::string_view value;  // for parse_json_value()
};

class JsonScanner {
 public:
  using OnAd = std::function<void(std::span<const RawAttribute>)>;

  // Calls back for each whole ad, and returns the bytes used. The rest has to be offered again, with more
  // behind it. A failure starts with "line N: ".
  Result<std::size_t> scan(std::string_view text, bool is_last, const OnAd& on_ad);

 private:
  enum class Place : std::uint8_t { outside, array_start, after_ad, after_comma };

  // These return false, with `wanted_` set, if the text ends first or has something else.
  bool step(const OnAd& on_ad);
  bool object();
  bool value();
  bool string();
  bool take(char mark, std::string_view wanted);
  char peek();

  Place place_ = Place::outside;
  std::int64_t line_ = 1;  // at which the next text starts
  std::string_view rest_;
  std::string_view wanted_;
  std::vector<RawAttribute> attributes_;
};

}  // namespace startd::classad
