#include "agent/job/transfer/plugins.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <set>

#include "agent/job/names.h"
#include "agent/job/transfer/url_transfer.h"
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

std::optional<std::string> find_stock_plugin(const std::string& path) {
  const std::string packaged = std::string(path).insert(path.rfind('/') + 1, "condor/");
  for (const std::string& candidate : {path, packaged}) {
    if (access(candidate.c_str(), F_OK) == 0) return candidate;
  }
  return std::nullopt;
}

void publish_proxy(const std::string& method, const std::string& proxy, classad::Ad& attributes) {
  // Without its password, even if it is written without a scheme.
  const bool hides_user = url_scheme(proxy).empty() && proxy.find('@') != std::string::npos;
  if (!proxy.empty() && classad::is_plain_name(method))
    attributes.set(method + "_proxy",
                   hides_user ? proxy.substr(proxy.rfind('@') + 1) : url_for_display(proxy));
}

void publish_plugin_attributes(const Plugin& plugin, const classad::Ad& answer, classad::Ad& attributes) {
  for (const std::string& name : split(answer.string("StartdAttrs").value_or(""))) {
    const classad::Expr value(answer.evaluate(name));
    if (answer.contains(name) && classad::is_plain_name(name) && value.is_literal())
      attributes.set(name, value);
  }
  for (const std::string& method : plugin.methods)
    publish_proxy(method, answer.string(method + "_proxy").value_or(""), attributes);
}

Result<Plugin> ask_plugin(const std::string& path, const DiscoveryOptions& options, classad::Ad& attributes) {
  if (!path.starts_with('/')) return fail("its path is not absolute");
  const ProgramEnd end = TRY(run_program({.arguments = {path, "-classad"},
                                          .environment = options.environment,
                                          .time_limit = options.time_limit,
                                          .errors = Program::Errors::dropped}));
  // HTCondor goes by the answer alone, whatever the exit status, and skips the lines that it cannot read.
  if (end.timed_out || trim(end.output).empty()) return fail("asked for -classad, it {}", end.describe());
  const classad::Ad ad = classad::parse_ad(end.output).value_or(ad_of_readable_lines(end.output));

  Plugin plugin{.path = path, .methods = split(to_lower(ad.string("SupportedMethods").value_or("")))};
  if (plugin.methods.empty()) return fail("its answer to -classad names no SupportedMethods");
  const bool is_multi_file = ad.boolean("MultipleFileSupport").value_or(false);
  const std::int64_t version = ad.integer("ProtocolVersion").value_or(0);
  if (version >= 2 && version <= 100) {
    plugin.protocol_version = static_cast<int>(version);
  } else if (!is_multi_file) {
    plugin.interface = Plugin::Interface::single_file;
  }
  publish_plugin_attributes(plugin, ad, attributes);
  return plugin;
}

Result<> test_plugin(const Plugin& plugin, const std::string& url, const DiscoveryOptions& options) {
  std::error_code ignored;
  std::string folder = std::filesystem::temp_directory_path(ignored) / "startd-agent-plugin.XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return fail_errno("cannot make a folder like {}", folder);
  WorkerTask task{
      .options = {.plugins = {.list = {plugin}},
                  .plugin_environment = options.environment,
                  .plugin_time_limit = std::chrono::ceil<std::chrono::seconds>(options.time_limit)}};
  task.options.plugins.list[0].methods = {url_scheme(url)};
  task.options.plugin_environment.emplace("CURL_MAX_RETRY_ATTEMPTS", "2");
  UrlResults results;
  const std::optional<UrlFailure> failed =
      transfer_urls({{url, "test_file"}}, Direction::download, TRY(Sandbox::open(folder)), task, -1, results);
  std::filesystem::remove_all(folder, ignored);
  return failed ? Error{failed->reason} : Result<>();
}

// From the plugin that would serve a method back to the first that passes.
void drop_failing_methods(Plugins& plugins, const DiscoveryOptions& options) {
  std::set<std::string> served;
  std::set<std::string> failed;
  for (auto plugin = plugins.list.rbegin(); plugin != plugins.list.rend(); ++plugin) {
    for (const std::string& method : std::vector(plugin->methods)) {
      const std::string url = served.contains(method) ? "" : options.test_url(method);
      if (const Result<> tested = url.empty() ? Result<>() : test_plugin(*plugin, url, options); !tested) {
        plugins.problems.push_back(fmt::format("{}_TEST_URL: {} does not serve {}: {}", to_upper(method),
                                               printable(plugin->path), method, tested.error().message));
        std::erase(plugin->methods, method);
        failed.insert(method);
      } else {
        served.insert(method);
      }
    }
  }
  std::erase_if(failed, [&](const std::string& method) { return served.contains(method); });
  if (!failed.empty())
    plugins.attributes.set("OfflineFileTransferPluginMethods", join({failed.begin(), failed.end()}, ","));
}

}  // namespace

std::string Plugins::advertised_methods() const {
  std::set<std::string> methods;
  for (const Plugin& plugin : list) methods.insert(plugin.methods.begin(), plugin.methods.end());
  if (methods.contains("https")) {
    for (const std::string_view method : kSignedMethods) methods.emplace(method);
  }
  return join({methods.begin(), methods.end()}, ",");
}

Plugins discover_plugins(const DiscoveryOptions& options) {
  Plugins plugins;
  for (const std::string& listed : options.paths) {
    const bool is_stock = std::ranges::count(options.stock_paths, listed) > 0;
    const std::optional<std::string> path = is_stock ? find_stock_plugin(listed) : listed;
    if (!path) continue;
    if (Result<Plugin> plugin = ask_plugin(*path, options, plugins.attributes)) {
      plugins.list.push_back(*std::move(plugin));
    } else {
      plugins.problems.push_back(
          fmt::format("FILETRANSFER_PLUGINS: {} is left out: {}", printable(*path), plugin.error().message));
    }
  }
  if (const auto path = find_curl(options.search_path)) {
    const Plugin curl{*path, Plugin::Interface::curl, {"dav", "davs", "file", "ftp", "http", "https"}};
    plugins.list.insert(options.prefers_curl ? plugins.list.end() : plugins.list.begin(), curl);
    for (const std::string& method : curl.methods) {
      if (const auto proxy = options.environment.find(method + "_proxy"); proxy != options.environment.end())
        publish_proxy(method, proxy->second, plugins.attributes);
    }
  }
  if (options.test_url) drop_failing_methods(plugins, options);
  return plugins;
}

}  // namespace startd::job
