#include "probes/base/fields.h"

#include "probes/base/text.h"

namespace startd {

Result<Fields> Fields::decode(std::string_view bytes) {
  Fields result;
  while (!bytes.empty()) {
    const std::size_t header_end = bytes.find('\n');
    const std::string_view header = bytes.substr(0, header_end);
    const std::size_t space = header.find(' ');
    if (header_end == std::string_view::npos || space == std::string_view::npos) {
      return fail("field {} has no header", result.fields_.size() + 1);
    }
    bytes.remove_prefix(header_end + 1);
    const auto length = static_cast<std::size_t>(parse_integer(header.substr(space + 1)).value_or(-1));
    if (length >= bytes.size() || bytes[length] != '\n') {
      return fail("field {} has the wrong length", result.fields_.size() + 1);
    }
    result.add(header.substr(0, space), std::string(bytes.substr(0, length)));
    bytes.remove_prefix(length + 1);
  }
  return result;
}

std::string Fields::encode() const {
  constexpr std::size_t kUsualOverhead = 8;
  std::size_t size = 0;
  for (const auto& [name, value] : fields_) size += name.size() + value.size() + kUsualOverhead;
  std::string bytes;
  bytes.reserve(size);
  for (const auto& [name, value] : fields_) {
    bytes += name;
    bytes += ' ';
    bytes += std::to_string(value.size());
    bytes += '\n';
    bytes += value;
    bytes += '\n';
  }
  return bytes;
}

Fields& Fields::add(std::string_view name, std::string value) {
  fields_.emplace_back(name, std::move(value));
  return *this;
}

Fields& Fields::add_integer(std::string_view name, std::int64_t value) {
  return add(name, std::to_string(value));
}

Fields& Fields::add_real(std::string_view name, double value) { return add(name, fmt::format("{}", value)); }

Fields& Fields::add_flag(std::string_view name, bool value) { return value ? add(name, "1") : *this; }

Fields& Fields::add_list(std::string_view name, const std::vector<std::string>& values) {
  for (const std::string& value : values) add(name, value);
  return *this;
}

const std::string* Fields::find(std::string_view name) const {
  for (const auto& [key, value] : fields_) {
    if (key == name) return &value;
  }
  return nullptr;
}

bool Fields::has(std::string_view name) const { return find(name) != nullptr; }

std::string Fields::text(std::string_view name) const {
  const std::string* value = find(name);
  return value != nullptr ? *value : std::string();
}

std::optional<std::int64_t> Fields::integer(std::string_view name) const { return parse_integer(text(name)); }

std::optional<double> Fields::real(std::string_view name) const { return parse_real(text(name)); }

bool Fields::flag(std::string_view name) const { return text(name) == "1"; }

std::vector<std::string> Fields::list(std::string_view name) const {
  std::vector<std::string> values;
  for (const auto& [key, value] : fields_) {
    if (key == name) values.push_back(value);
  }
  return values;
}

}  // namespace startd
