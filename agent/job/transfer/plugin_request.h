// What a plugin is told beside its URLs: the job's variables and data for it, as in HTCondor 25. Pure.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/job/transfer/plugins.h"
#include "probes/base/arguments.h"
#include "slots/classad/ad.h"

namespace startd::job {

// From TransferPlugins, such as "tar = my_tar; http,https = tools/my_web". The paths are as written.
std::vector<Plugin> own_plugins(const classad::Ad& job);

// The job's variables that begin with the plugin's name: BOX_* for box_plugin.py.
Environment variables_for(const Plugin& plugin, const classad::Ad& job);

// PluginData, or <scheme>_PluginData.
bool is_plugin_data(std::string_view attribute);

struct PluginData {
  std::vector<classad::Ad> leading_ads;  // for version 4 of the protocol: before those of the files
  classad::Ad for_each_file;             // for version 2
};

// `schemes` are those of the request's URLs. `in_file_ads`: ASSUME_COMPATIBLE_MULTIFILE_PLUGINS.
PluginData data_for(const Plugin& plugin, const classad::Ad& job, const std::vector<std::string>& schemes,
                    bool in_file_ads);

}  // namespace startd::job
