#include "agent/job/transfer/plugin_setup.h"

#include "agent/node/environment.h"
#include "slots/settings/knob.h"

namespace startd::job {

Plugins find_plugins(const config::Settings& settings, TestUrls tests) {
  if (!settings.jobs.url_transfers) return {};
  const config::Config& config = *settings.config;
  const std::string_view knob = "FILETRANSFER_PLUGINS";
  DiscoveryOptions options{
      .paths = settings.jobs.transfer_plugins,
      .stock_paths = split(config.expand(config::find_knob(knob)->initial.text).value_or("")),
      .prefers_curl = !config.is_set(knob),
      .environment = node::inheritable_environment(),
      .time_limit = std::chrono::seconds(settings.jobs.plugin_query_timeout)};
  // A path that the site has chosen is missed like any other.
  if (config.is_set("STASH_PLUGIN"))
    std::erase(options.stock_paths, config.value("STASH_PLUGIN").value_or(""));
  if (tests == TestUrls::fetched) {
    options.test_url = [&](const std::string& method) {
      return config.value(method + "_TEST_URL").value_or("");
    };
  }
  return discover_plugins(options);
}

}  // namespace startd::job
