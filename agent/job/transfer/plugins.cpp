#include "agent/job/transfer/plugins.h"

#include <unistd.h>

#include <optional>
#include <set>

#include "agent/job/names.h"
#include "probes/base/program.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"

namespace startd::job {
namespace {

std::optional<std::string> find_curl(std::string_view search_path) {
  for (const std::string& folder : split(search_path, ":")) {
    std::string path = join_path(folder, "curl");
    if (path.starts_with('/') && access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

Result<Plugin> ask_plugin(const std::string& path, const DiscoveryOptions& options) {
  if (!path.starts_with('/')) return fail("its path is not absolute");
  const ProgramEnd end = TRY(run_program({.arguments = {path, "-classad"},
                                          .environment = options.environment,
                                          .time_limit = options.time_limit,
                                          .errors = Program::Errors::dropped}));
  // HTCondor goes by the answer alone, whatever the exit status.
  if (end.timed_out || trim(end.output).empty()) return fail("asked for -classad, it {}", end.describe());
  const classad::Ad ad = TRY(in_context("its answer to -classad", classad::parse_ad(end.output)));

  Plugin plugin{.path = path, .methods = split(to_lower(ad.string("SupportedMethods").value_or("")))};
  if (!ad.boolean("MultipleFileSupport").value_or(false)) plugin.interface = Plugin::Interface::single_file;
  if (plugin.methods.empty()) return fail("its answer to -classad names no SupportedMethods");
  return plugin;
}

}  // namespace

Plugins Plugins::from_fields(const Fields& fields) {
  Plugins plugins{.problems = fields.list("problem")};
  for (const std::string& encoded : fields.list("plugin")) {
    const Result<Fields> entry = Fields::decode(encoded);
    if (!entry) continue;
    Plugin plugin{.path = entry->text("path"), .methods = entry->list("method")};
    if (entry->flag("single_file")) plugin.interface = Plugin::Interface::single_file;
    if (entry->flag("curl")) plugin.interface = Plugin::Interface::curl;
    plugins.list.push_back(std::move(plugin));
  }
  return plugins;
}

Fields Plugins::to_fields() const {
  Fields fields;
  fields.add_list("problem", problems);
  for (const Plugin& plugin : list) {
    Fields entry;
    entry.add("path", plugin.path).add_list("method", plugin.methods);
    entry.add_flag("single_file", plugin.interface == Plugin::Interface::single_file);
    entry.add_flag("curl", plugin.interface == Plugin::Interface::curl);
    fields.add("plugin", entry.encode());
  }
  return fields;
}

std::string Plugins::advertised_methods() const {
  std::set<std::string> methods;
  for (const Plugin& plugin : list) methods.insert(plugin.methods.begin(), plugin.methods.end());
  return join({methods.begin(), methods.end()}, ",");
}

Plugins discover_plugins(const DiscoveryOptions& options) {
  Plugins plugins;
  if (const auto curl = find_curl(options.search_path)) {
    plugins.list.push_back({*curl, Plugin::Interface::curl, {"http", "https"}});
  }
  for (const std::string& path : options.paths) {
    if (Result<Plugin> plugin = ask_plugin(path, options)) {
      plugins.list.push_back(*std::move(plugin));
    } else {
      plugins.problems.push_back(
          fmt::format("FILETRANSFER_PLUGINS: {} is left out: {}", printable(path), plugin.error().message));
    }
  }
  return plugins;
}

}  // namespace startd::job
