// Loads configuration text for a fixed, made-up host.
#pragma once

#include <string>
#include <string_view>

#include "slots/config/load.h"
#include "slots/settings/settings.h"
#include "tests/unit/support.h"

namespace startd::config {

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// The root file is `main.conf` in a temporary folder, which messages are shown without.
struct Site {
  Result<Config> try_load(std::string_view text) {
    sources.root_file = folder.write("main.conf", text);
    return load(host, sources);
  }
  Config config(std::string_view text) { return test::must(try_load(text)); }
  Settings settings(std::string_view text) { return test::must(compile(config(text))); }
  std::string value(std::string_view text, std::string_view name = "X") {
    return test::must(config(text).value(name));
  }

  std::string relative(std::string message) const {
    const std::string prefix = folder.path() + "/";
    for (std::size_t at = 0; (at = message.find(prefix)) != std::string::npos;)
      message.erase(at, prefix.size());
    return message;
  }
  std::string load_error(std::string_view text) { return relative(test::error_of(try_load(text))); }
  std::string value_error(std::string_view text) { return relative(test::error_of(config(text).value("X"))); }
  std::string compile_error(std::string_view text) { return relative(test::error_of(compile(config(text)))); }

  test::TempDir folder;
  HostFacts host = {.hardware = HardwareFacts{.threads = 16, .cores = 8, .memory_mib = 64000},
                    .arch = "X86_64",
                    .full_hostname = "node7.example.org",
                    .ipv4_address = "192.0.2.7",
                    .is_root = true};
  Sources sources = {.default_root_files = {}, .random_seed = 1};
};

}  // namespace startd::config
