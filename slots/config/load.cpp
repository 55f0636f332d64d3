#include "slots/config/load.h"

#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>
#include <utility>

#include "probes/base/files.h"
#include "probes/base/paths.h"
#include "slots/classad/ad.h"
#include "slots/config/host_macros.h"
#include "slots/config/names.h"
#include "slots/config/reader.h"
#include "slots/config/templates.h"
#include "slots/config/values.h"

namespace startd::config {
namespace {

std::string variable_or_empty(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

std::uint64_t fresh_seed() {
  std::uint64_t seed = 0;
  if (getrandom(&seed, sizeof seed, GRND_NONBLOCK) < 0) seed = std::time(nullptr) * getpid();
  return seed;
}

// Empty if there is none. A file that was asked for by name has to exist.
std::string choose_root_file(const Sources& sources) {
  if (sources.root_file) return *sources.root_file;
  const std::string named = variable_or_empty(sources.environment, "CONDOR_CONFIG");
  if (!named.empty()) return equals_nocase(named, "ONLY_ENV") ? "" : std::string(trim(named));
  for (const std::string& path : sources.default_root_files) {
    if (access(path.c_str(), F_OK) == 0) return path;
  }
  return "";
}

Result<bool> local_files_required(const Config& config) {
  return to_boolean(TRY(config.value("REQUIRE_LOCAL_CONFIG_FILE"))).value_or(true);
}

Result<bool> is_excluded(const Config& config, const std::string& file_name) {
  constexpr std::string_view kKnob = "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP";
  const std::string pattern = TRY(config.value(kKnob));
  if (pattern.empty()) return false;
  classad::Ad ad;
  ad.set("Pattern", pattern);
  ad.set("Name", file_name);
  TRY(ad.set_parsed("Excluded", "regexp(Pattern, Name)"));
  if (const auto excluded = ad.boolean("Excluded")) return *excluded;
  return fail("{}: {} is {}, which is not a regular expression", config.origin_of(kKnob).describe(), kKnob,
              excerpt(pattern));
}

Result<> read_local_folder(Reader& reader, const std::string& folder, const Origin& cause) {
  const Result<std::vector<std::string>> names = list_folder(folder);
  if (!names) {
    if (names.error().code != ENOENT) reader.warn(cause, printable(names.error().message));
    return {};
  }
  std::vector<std::string> paths;
  for (const std::string& name : *names) {
    std::string path = fmt::format("{}/{}", folder, name);
    struct stat status {};
    // A name that ends in a bar would be run as a command.
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || name.ends_with('|')) continue;
    if (!TRY(is_excluded(reader.config(), name))) paths.push_back(std::move(path));
  }
  const bool required = TRY(local_files_required(reader.config()));
  for (const std::string& path : paths) TRY(reader.read_source(path, required, cause));
  return {};
}

// Returns the list that it read. Does nothing if that is still `already_read`.
Result<std::string> read_local_folders(Reader& reader, const std::string& already_read) {
  std::string list = TRY(reader.config().value("LOCAL_CONFIG_DIR"));
  if (list == already_read) return list;
  const Origin cause = reader.config().origin_of("LOCAL_CONFIG_DIR");
  for (const std::string& folder : split(list)) TRY(read_local_folder(reader, folder, cause));
  return list;
}

// A local file may change the list, which then goes on with the files not yet read.
Result<> read_local_files(Reader& reader) {
  const Config& config = reader.config();
  const bool required = TRY(local_files_required(config));
  std::set<std::string> done;
  std::string list;
  std::vector<std::string> sources;
  for (std::size_t next = 0;; ++next) {
    if (std::string now = TRY(config.value("LOCAL_CONFIG_FILE")); now != list) {
      list = std::move(now);
      sources = list.ends_with('|') ? std::vector{list} : split(list);
      next = 0;
    }
    while (next < sources.size() && !done.insert(sources[next]).second) ++next;
    if (next >= sources.size()) return {};
    TRY(reader.read_source(sources[next], required, config.origin_of("LOCAL_CONFIG_FILE")));
  }
}

Result<> read_user_file(Reader& reader, const Environment& environment) {
  const std::string name = TRY(reader.config().value("USER_CONFIG_FILE"));
  const std::string home = variable_or_empty(environment, "HOME");
  if (name.empty() || (home.empty() && !name.starts_with('/'))) return {};
  const std::string path = name.starts_with('/') ? name : home + "/.condor/" + name;
  if (access(path.c_str(), R_OK) != 0) return {};
  return reader.read_source(path, false, reader.config().origin_of("USER_CONFIG_FILE"));
}

Result<> read_files(Reader& reader, const HostFacts& host, const Sources& sources) {
  if (sources.sealed_text) return reader.read_sealed(*sources.sealed_text);
  const std::string root = choose_root_file(sources);
  if (root.empty())
    return sources.root_file ? fail("the name of the configuration file is empty") : Result<>();
  if (!root.ends_with('|')) TRY(reader.define("CONFIG_ROOT", folder_of(root), {Origin::Kind::detected}));
  TRY(reader.read_source(root, true, {}));
  const std::string folders = TRY(read_local_folders(reader, ""));
  TRY(read_local_files(reader));
  TRY(read_local_folders(reader, folders));
  return host.is_root ? Result<>() : read_user_file(reader, sources.environment);
}

Result<> read_environment(Reader& reader, const Environment& environment) {
  constexpr std::string_view kPrefix = "_CONDOR_";
  for (const auto& [variable, value] : environment) {
    if (!starts_with_nocase(variable, kPrefix)) continue;
    const std::string_view name = std::string_view(variable).substr(kPrefix.size());
    if (is_macro_name(name)) TRY(reader.define(name, trim(value), {Origin::Kind::environment}));
  }
  // HTCondor reads this one without the prefix too.
  const std::string ids = variable_or_empty(environment, "CONDOR_IDS");
  return ids.empty() ? Result<>() : reader.define("CONDOR_IDS", ids, {Origin::Kind::environment});
}

// The definition that is in force may be STARTD.NAME.
Result<> replace_in_force(Reader& reader, std::string_view name, std::string_view text,
                          const Origin& origin) {
  const Macro* in_force = reader.config().find_defined(name);
  return reader.define(in_force ? in_force->name : std::string(name), text, origin);
}

Result<> read_overrides(Reader& reader, const std::vector<std::string>& overrides) {
  for (const std::string& text : overrides) {
    const auto [name, value] = split_outside_brackets(text, '=');
    if (!value) return fail("-D takes KNOB=VALUE, not {}", excerpt(text));
    TRY(replace_in_force(reader, trim(name), trim(*value), {Origin::Kind::command_line}));
  }
  return {};
}

// AUTO_USE_<category>_<template> = <condition>
Result<> apply_automatic_templates(Reader& reader) {
  constexpr std::string_view kPrefix = "AUTO_USE_";
  std::vector<Macro> requests;
  for (const auto& [name, macro] : reader.config().macros()) {
    if (starts_with_nocase(name, kPrefix)) requests.push_back(macro);
  }
  for (const Macro& request : requests) {
    const auto [category, name] =
        split_outside_brackets(std::string_view(request.name).substr(kPrefix.size()), '_');
    if (!name || !is_template(category, *name)) continue;
    if (!to_boolean(TRY(reader.config().value(request.name))).value_or(false)) continue;
    TRY(reader.read_generated(fmt::format("use {} : {}", category, *name), request.origin));
  }
  return {};
}

Result<> define_unless_defined(Reader& reader, std::string_view name, std::string_view text,
                               const Origin& origin) {
  return reader.config().find_defined(name) ? Result<>() : reader.define(name, text, origin);
}

Result<> honour_old_names(Reader& reader) {
  std::vector<std::pair<std::string, Macro>> renamed;
  for (const auto& [name, macro] : reader.config().macros()) {
    if (auto modern = modern_name(name)) renamed.emplace_back(std::move(*modern), macro);
  }
  for (const auto& [modern, old] : renamed) {
    // There were no partitionable slots in the days of virtual machines.
    if (equals_nocase(without_subsystem(modern), "NUM_SLOTS") && !reader.config().find_defined(modern)) {
      TRY(define_unless_defined(reader, "SLOT_TYPE_0_PARTITIONABLE", "false", old.origin));
    }
    TRY(define_unless_defined(reader, modern, old.raw, old.origin));
  }
  return {};
}

Result<> follow_local_dir(Reader& reader) {
  if (!reader.config().is_set("LOCAL_DIR")) return {};
  const Origin origin = reader.config().origin_of("LOCAL_DIR");
  for (const auto& [name, text] : kFoldersInLocalDir) TRY(define_unless_defined(reader, name, text, origin));
  return {};
}

}  // namespace

Result<Config> with_definitions(Config config, const std::vector<Macro>& definitions) {
  Reader reader(std::move(config));
  for (const Macro& macro : definitions) TRY(replace_in_force(reader, macro.name, macro.raw, macro.origin));
  return reader.finish();
}

Result<Config> load(const HostFacts& host, const Sources& sources, const Defaults& defaults) {
  Reader reader(defaults, sources.environment, sources.random_seed ? *sources.random_seed : fresh_seed());
  TRY(define_host_macros(reader, host, sources.environment));
  TRY(read_files(reader, host, sources));
  TRY(read_environment(reader, sources.environment));
  TRY(read_overrides(reader, sources.overrides));
  TRY(update_host_macros(reader, host, sources.environment));
  TRY(apply_automatic_templates(reader));
  TRY(honour_old_names(reader));
  TRY(follow_local_dir(reader));
  return reader.finish();
}

}  // namespace startd::config
