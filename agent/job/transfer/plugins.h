// The programs that move URLs on this node: HTCondor's file transfer plugins, and curl.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "probes/base/arguments.h"
#include "probes/base/fields.h"

namespace startd::job {

struct Plugin {
  enum class Interface { single_file, multi_file, curl };

  std::string path;
  Interface interface = Interface::multi_file;
  std::vector<std::string> methods;  // URL schemes, in lower case
  bool operator==(const Plugin&) const = default;
};

struct Plugins {
  static Plugins from_fields(const Fields& fields);
  Fields to_fields() const;

  // The value of HasFileTransferPluginMethods, such as "http,https". Empty if there is no method.
  std::string advertised_methods() const;

  std::vector<Plugin> list;           // of two with the same method, the later one serves it
  std::vector<std::string> problems;  // why a configured plugin was left out, for the log
};

struct DiscoveryOptions {
  std::vector<std::string> paths;  // FILETRANSFER_PLUGINS
  // Where to look for curl, which serves http and https unless a plugin does.
  std::string search_path = "/usr/local/bin:/usr/bin:/bin";
  Environment environment;
  std::chrono::milliseconds time_limit = std::chrono::seconds(20);  // for each plugin
};

// Runs each `plugin -classad` and waits for it, so keep this off the event loop unless `paths` is empty.
// Not for root. SIGCHLD must not be ignored.
Plugins discover_plugins(const DiscoveryOptions& options);

}  // namespace startd::job
