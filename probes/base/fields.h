// Named fields in a byte string: the encoding of all messages between our own processes.
//
// Each field is `name length\nvalue\n`. A name may repeat, to form a list, and a value may be another
// encoded Fields. Readers ignore names they do not know, so processes of different releases can talk.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "probes/base/result.h"

namespace startd {

class Fields {
 public:
  static Result<Fields> decode(std::string_view bytes);
  std::string encode() const;

  // `name` has no white space.
  Fields& add(std::string_view name, std::string value);
  Fields& add_integer(std::string_view name, std::int64_t value);
  Fields& add_real(std::string_view name, double value);
  Fields& add_flag(std::string_view name, bool value);
  Fields& add_list(std::string_view name, const std::vector<std::string>& values);

  // An absent field reads as empty, nothing or false.
  bool has(std::string_view name) const;
  std::string text(std::string_view name) const;
  std::optional<std::int64_t> integer(std::string_view name) const;
  std::optional<double> real(std::string_view name) const;
  bool flag(std::string_view name) const;
  std::vector<std::string> list(std::string_view name) const;

 private:
  const std::string* find(std::string_view name) const;

  std::vector<std::pair<std::string, std::string>> fields_;
};

}  // namespace startd
