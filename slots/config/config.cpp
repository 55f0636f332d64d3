#include "slots/config/config.h"

#include <algorithm>

#include "probes/base/field_list.h"
#include "slots/config/expander.h"
#include "slots/config/names.h"

namespace startd::config {
namespace {

constexpr std::int64_t kEncodingVersion = 2;

struct EncodedConfig {
  std::int64_t version = 0;
  std::uint64_t seed = 0;
  std::vector<std::string> files;
  std::vector<std::string> referenced;
  std::vector<Macro> macros;
  std::vector<Finding> warnings;
  std::vector<std::pair<std::string, std::string>> variables;
};

constexpr auto kOriginFields = [](auto& origin, auto& field) {
  field("source", origin.kind);
  field("file", origin.file);
  field("line", origin.line);
  field("template", origin.used_template);
};

constexpr auto kConfigFields = [](auto& config, auto& field) {
  field("version", config.version);
  field("seed", config.seed);
  field("file", config.files);
  field("referenced", config.referenced);
  field.nested("macro", config.macros, [](auto& macro, auto& part) {
    part("name", macro.name);
    part("raw", macro.raw);
    kOriginFields(macro.origin, part);
  });
  field.nested("warning", config.warnings, [](auto& warning, auto& part) {
    part("severity", warning.severity);
    part("message", warning.message);
    kOriginFields(warning.origin, part);
  });
  field.nested("variable", config.variables, [](auto& variable, auto& part) {
    part("name", variable.first);
    part("value", variable.second);
  });
};

}  // namespace

std::string Origin::describe() const {
  std::string place;
  switch (kind) {
    case Kind::built_in: place = "default"; break;
    case Kind::detected: place = "detected"; break;
    case Kind::environment: place = "environment"; break;
    case Kind::command_line: place = "-D option"; break;
    case Kind::remote: place = "condor_config_val"; break;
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

const Macro* Config::find_stored(std::string_view name) const {
  auto found = macros_.find(std::string(kStartdPrefix).append(name));
  if (found == macros_.end()) found = macros_.find(name);
  return found != macros_.end() ? &found->second : nullptr;
}

const Macro* Config::find_late(std::string_view name) const {
  for (const LateMacro& late : late_macros_) {
    if (equals_nocase(late.name(), name)) return late.get();
  }
  return nullptr;
}

const Macro* Config::find_defined(std::string_view name) const {
  const Macro* stored = find_stored(name);
  return stored != nullptr ? stored : find_late(name);
}

std::optional<Macro> Config::find(std::string_view name) const {
  if (const Macro* macro = find_defined(name)) return *macro;
  return defaults_.find(name);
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
  const Macro* macro = find_stored(name);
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
  for (const std::string_view name : defaults_.names()) all.emplace(name);
  return {all.begin(), all.end()};
}

Config Config::seen_by(std::string_view daemon, std::string_view hidden) const {
  const std::string own = fmt::format("{}.", daemon);
  const std::string other = fmt::format("{}.", hidden);
  Config view = *this;
  std::erase_if(view.macros_, [&](const auto& entry) { return starts_with_nocase(entry.first, other); });
  for (const auto& [name, macro] : macros_) {
    if (!starts_with_nocase(name, own)) continue;
    const std::string bare = name.substr(own.size());
    for (const std::string_view prefix : {kStartdPrefix, kStarterPrefix})
      view.macros_.erase(std::string(prefix).append(bare));
    view.macros_[bare] = macro;
  }
  return view;
}

std::string Config::encode() const {
  EncodedConfig encoded{.version = kEncodingVersion,
                        .seed = random_seed_,
                        .files = files_,
                        .referenced = {referenced_.begin(), referenced_.end()},
                        .warnings = warnings_,
                        .variables = {environment_.begin(), environment_.end()}};
  for (const auto& [name, macro] : macros_) encoded.macros.push_back(macro);
  for (const LateMacro& late : late_macros_) {
    if (!macros_.contains(late.name()) && late.get() != nullptr) encoded.macros.push_back(*late.get());
  }
  // As the decoded copy, which has no late macros, lists them.
  std::ranges::stable_sort(encoded.macros, LessNocase(), &Macro::name);
  return write_fields(encoded, kConfigFields).encode();
}

Result<Config> Config::decode(std::string_view bytes, const Defaults& defaults) {
  EncodedConfig encoded = TRY(read_fields<EncodedConfig>(TRY(Fields::decode(bytes)), kConfigFields));
  if (encoded.version != kEncodingVersion) return fail("the encoded configuration has an unknown version");
  Config config;
  config.defaults_ = defaults;
  config.random_seed_ = encoded.seed;
  config.files_ = std::move(encoded.files);
  config.referenced_ = {encoded.referenced.begin(), encoded.referenced.end()};
  config.warnings_ = std::move(encoded.warnings);
  config.environment_ = {encoded.variables.begin(), encoded.variables.end()};
  for (const Macro& macro : encoded.macros) config.macros_[macro.name] = macro;
  return config;
}

}  // namespace startd::config
