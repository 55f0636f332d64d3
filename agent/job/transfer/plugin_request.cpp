#include "agent/job/transfer/plugin_request.h"

#include <algorithm>

#include "agent/job/job_ad.h"
#include "agent/job/names.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

constexpr std::string_view kPluginData = "PluginData";

std::string variable_prefix(const Plugin& plugin) {
  // It is installed under several names.
  if (std::ranges::count(plugin.methods, "pelican") > 0) return "PELICAN_";
  const std::string_view name = base_name(plugin.path);
  const std::size_t suffix = name.find("_plugin");
  return std::string(name.substr(0, suffix != std::string_view::npos ? suffix : name.rfind('.'))) + "_";
}

}  // namespace

std::vector<Plugin> own_plugins(const classad::Ad& job) {
  std::vector<Plugin> plugins;
  for (const std::string& entry : split(job.string("TransferPlugins").value_or(""), ";")) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos) continue;
    plugins.push_back({.path = std::string(trim(std::string_view(entry).substr(equals + 1))),
                       .methods = split(to_lower(entry.substr(0, equals)))});
  }
  return plugins;
}

Environment variables_for(const Plugin& plugin, const classad::Ad& job) {
  Environment variables = job_environment(job).value_or({});
  const std::string prefix = variable_prefix(plugin);
  std::erase_if(variables, [&](const auto& variable) { return !starts_with_nocase(variable.first, prefix); });
  return variables;
}

bool is_plugin_data(std::string_view attribute) {
  return equals_nocase(attribute, kPluginData) || ends_with_nocase(attribute, "_PluginData");
}

PluginData data_for(const Plugin& plugin, const classad::Ad& job, const std::vector<std::string>& schemes,
                    bool in_file_ads) {
  PluginData data;
  const auto add = [&](const std::string& name, const std::string& scheme) {
    const classad::Expr* value = job.find(name);
    if (value == nullptr) return;
    if (plugin.protocol_version == 4) {
      classad::Ad& ad = data.leading_ads.emplace_back();
      ad.set(name, *value);
      if (!scheme.empty()) ad.set("Protocol", scheme);
    } else if (plugin.protocol_version == 2 && in_file_ads) {
      data.for_each_file.set(name, *value);
    }
  };
  add(std::string(kPluginData), "");
  for (const std::string& scheme : schemes) add(fmt::format("{}_{}", scheme, kPluginData), scheme);
  return data;
}

}  // namespace startd::job
