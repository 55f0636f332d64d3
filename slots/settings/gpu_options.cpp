#include "slots/settings/gpu_options.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "probes/base/text.h"

namespace startd::config {

GpuOptions GpuOptions::parse(const std::vector<std::string>& words) {
  GpuOptions options;
  std::optional<std::int64_t> copies;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    // After one dash, `least` letters of the name will do.
    const auto is = [&](std::string_view name, std::size_t least = std::string_view::npos) {
      if (word.starts_with("--")) return word.substr(2) == name;
      return word.starts_with('-') && word.size() > std::min(least, name.size()) &&
             name.starts_with(word.substr(1));
    };
    const bool has_value = i + 1 < words.size() && !words[i + 1].starts_with('-');
    if (is("repeat") || is("divide")) {
      options.divides_memory = is("divide");
      const std::optional<std::int64_t> count = has_value ? parse_integer(words[++i]) : copies.value_or(2);
      count > 0 ? void(copies = count) : options.unknown.push_back(fmt::format("{} {}", word, words[i]));
    } else if (is("packed")) {
      options.is_packed = true;
    } else if (is("extra", 3)) {
      options.has_extra = true;
    } else if (is("dynamic", 3)) {
      options.has_dynamic = true;
    } else if (is("nested", 2) || is("not-nested", 6) || is("no-nested", 5)) {
      options.is_nested = is("nested", 2);
    } else if (is("by-index", 4) || is("uuid", 2) || is("short-uuid")) {
      options.naming = is("by-index", 4) ? Naming::index : is("uuid", 2) ? Naming::uuid : Naming::short_uuid;
    } else if (is("cuda")) {
      options.wants_cuda = true;
    } else if (is("hip")) {
      options.wants_hip = true;
    } else if (is("prefix", 3) && has_value) {
      options.prefix = words[++i];
    } else if (is("device", 3) && has_value) {
      for (std::string& item : split(words[++i])) options.devices.push_back(std::move(item));
    } else if (!is("properties", 1) && !is("mixed", 3) && !is("hetero", 3) && !is("verbose", 4) &&
               !is("diagnostic", 4) && !is("nvcuda") && !is("cudart", 6)) {
      options.unknown.emplace_back(word);
    }
  }
  options.copies = copies.value_or(1);
  return options;
}

}  // namespace startd::config
