// The programs that move URLs on this node: HTCondor's file transfer plugins, and curl.
#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/arguments.h"
#include "slots/classad/ad.h"

namespace startd::job {

// The shadow turns such a URL into a signed one for https.
inline constexpr std::array<std::string_view, 2> kSignedMethods = {"gs", "s3"};

struct Plugin {
  enum class Interface { single_file, multi_file, curl };

  std::string path;
  Interface interface = Interface::multi_file;
  std::vector<std::string> methods;  // URL schemes, in lower case
  int protocol_version = 2;          // of a multi-file plugin
  bool operator==(const Plugin&) const = default;
};

struct Plugins {
  // The value of HasFileTransferPluginMethods, such as "ftp,http". Empty if there is no method.
  std::string advertised_methods() const;

  std::vector<Plugin> list;           // of two with the same method, the later one serves it
  std::vector<std::string> problems;  // why a configured plugin or a method was left out, for the log
  classad::Ad attributes;             // for the slots' ads, beside the methods
};

struct DiscoveryOptions {
  std::vector<std::string> paths;  // FILETRANSFER_PLUGINS
  // HTCondor's default list. One of these may be absent, or be in the subfolder "condor", as in its packages.
  std::vector<std::string> stock_paths;
  // Otherwise curl serves only the methods that no plugin has.
  bool prefers_curl = false;
  std::string search_path = "/usr/local/bin:/usr/bin:/bin";  // for curl
  Environment environment;
  std::chrono::milliseconds time_limit =
      std::chrono::seconds(20);  // for each question to a plugin, and each test
  // <method>_TEST_URL, or nothing. A plugin that cannot fetch it loses the method.
  std::function<std::string(const std::string& method)> test_url;
};

// Runs each `plugin -classad` and waits for it, so keep this off the event loop.
// Not for root. SIGCHLD must not be ignored.
Plugins discover_plugins(const DiscoveryOptions& options);

}  // namespace startd::job
