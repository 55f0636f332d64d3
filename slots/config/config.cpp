#include "slots/config/config.h"

#include "probes/base/fields.h"
#include "slots/config/expander.h"
#include "slots/config/names.h"
#include "slots/settings/defaults.h"

namespace startd::config {
namespace {

constexpr std::int64_t kEncodingVersion = 1;

Fields origin_fields(const Origin& origin) {
  Fields fields;
  fields.add_integer("source", static_cast<int>(origin.kind)).add("file", origin.file);
  fields.add_integer("line", origin.line).add("template", origin.used_template);
  return fields;
}

template <typename Enum>
Result<Enum> decode_enum(const Fields& fields, std::string_view name, Enum last) {
  const std::int64_t number = fields.integer(name).value_or(-1);
  if (number < 0 || number > static_cast<int>(last))
    return fail("the encoded configuration has a bad '{}'", name);
  return static_cast<Enum>(number);
}

Result<Origin> decode_origin(const Fields& fields) {
  const Origin::Kind kind = TRY(decode_enum(fields, "source", Origin::Kind::command_line));
  return Origin{kind, fields.text("file"), static_cast<int>(fields.integer("line").value_or(0)),
                fields.text("template")};
}

}  // namespace

std::string Origin::describe() const {
  std::string place;
  switch (kind) {
    case Kind::built_in: place = "default"; break;
    case Kind::detected: place = "detected"; break;
    case Kind::environment: place = "environment"; break;
    case Kind::command_line: place = "-D option"; break;
    case Kind::file: place = fmt::format("{}:{}", printable(file), line); break;
  }
  return used_template.empty() ? place : fmt::format("{} (use {})", place, used_template);
}

std::string Finding::describe() const {
  const std::string_view label = severity == Severity::error     ? "error"
                                 : severity == Severity::warning ? "warning"
                                                                 : "note";
  return fmt::format("{}{}: {}", origin.is_set() ? origin.describe() + ": " : "", label, message);
}

std::string Finding::placed_message() const {
  return origin.is_set() ? fmt::format("{}: {}", origin.describe(), message) : message;
}

const Macro* LateMacro::get() const {
  if (find_text_) macro_.raw = std::exchange(find_text_, nullptr)();
  return macro_.raw.empty() ? nullptr : &macro_;
}

const Macro* Config::find_defined(std::string_view name) const {
  auto found = macros_.find(std::string(kStartdPrefix).append(name));
  if (found == macros_.end()) found = macros_.find(name);
  if (found != macros_.end()) return &found->second;
  for (const LateMacro& late : late_macros_) {
    if (equals_nocase(late.name(), name)) return late.get();
  }
  return nullptr;
}

std::optional<Macro> Config::find(std::string_view name) const {
  if (const Macro* macro = find_defined(name)) return *macro;
  return default_macro(name);
}

Origin Config::origin_of(std::string_view name) const {
  const Macro* macro = find_defined(name);
  return macro ? macro->origin : Origin{};
}

Result<std::string> Config::value(std::string_view name) const {
  Result<std::optional<std::string>> value = Expander(*this).value_of(name);
  if (value) return std::move(*value).value_or("");
  const Macro macro = *find(name);
  return fail("{}: {}: {}", macro.origin.describe(), macro.name, value.error().message);
}

Result<std::string> Config::expand(std::string_view text) const { return Expander(*this).expand(text); }

bool Config::is_set(std::string_view name) const {
  const Macro* macro = find_defined(name);
  if (!macro || !macro->origin.is_set()) return false;
  const Result<std::string> text = value(name);
  return !text || !text->empty();
}

std::vector<std::string> Config::names() const {
  NameSet all;
  for (const auto& [name, macro] : macros_) all.insert(name);
  for (const LateMacro& late : late_macros_) {
    if (late.get() != nullptr) all.insert(late.name());
  }
  for (const std::string_view name : default_macro_names()) all.emplace(name);
  return {all.begin(), all.end()};
}

std::string Config::encode() const {
  Fields fields;
  fields.add_integer("version", kEncodingVersion)
      .add_integer("seed", static_cast<std::int64_t>(random_seed_));
  fields.add_list("file", files_).add_list("referenced", {referenced_.begin(), referenced_.end()});
  const auto add_macro = [&](const std::string& name, const Macro& macro) {
    fields.add("macro", origin_fields(macro.origin).add("name", name).add("raw", macro.raw).encode());
  };
  for (const auto& [name, macro] : macros_) add_macro(name, macro);
  for (const LateMacro& late : late_macros_) {
    if (!macros_.contains(late.name()) && late.get() != nullptr) add_macro(late.name(), *late.get());
  }
  for (const Finding& warning : warnings_) {
    fields.add("warning", origin_fields(warning.origin).add("message", warning.message).encode());
  }
  for (const auto& [name, text] : environment_) {
    fields.add("variable", Fields().add("name", name).add("value", text).encode());
  }
  return fields.encode();
}

Result<Config> Config::decode(std::string_view bytes) {
  const Fields fields = TRY(Fields::decode(bytes));
  if (fields.integer("version") != kEncodingVersion)
    return fail("the encoded configuration has an unknown version");
  Config config;
  config.random_seed_ = static_cast<std::uint64_t>(fields.integer("seed").value_or(0));
  config.files_ = fields.list("file");
  for (std::string& name : fields.list("referenced")) config.referenced_.insert(std::move(name));
  for (const std::string& encoded : fields.list("macro")) {
    const Fields macro = TRY(Fields::decode(encoded));
    Origin origin = TRY(decode_origin(macro));
    config.macros_[macro.text("name")] = {macro.text("name"), macro.text("raw"), std::move(origin)};
  }
  for (const std::string& encoded : fields.list("warning")) {
    const Fields warning = TRY(Fields::decode(encoded));
    Origin origin = TRY(decode_origin(warning));
    config.warnings_.push_back(
        {Finding::Severity::warning, Finding::Kind::other, std::move(origin), warning.text("message")});
  }
  for (const std::string& encoded : fields.list("variable")) {
    const Fields variable = TRY(Fields::decode(encoded));
    config.environment_[variable.text("name")] = variable.text("value");
  }
  return config;
}

}  // namespace startd::config
