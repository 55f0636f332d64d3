// Moves files between the sandbox and URLs, through the node's plugins, the job's own, or curl.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/job/transfer/sandbox.h"
#include "agent/job/transfer/url_results.h"
#include "agent/job/transfer/worker_task.h"

namespace startd::job {

// In the sandbox, while a multi-file plugin runs.
inline constexpr std::string_view kPluginInputFile = ".condor_plugin.in";
inline constexpr std::string_view kPluginOutputFile = ".condor_plugin.out";
inline constexpr std::size_t kMaxPluginResultBytes = std::size_t{64} << 20;
// The subcode for a plugin that exits with 1.
inline constexpr int kPluginFailed = 1 << 8;

class InputCache;

enum class Direction { download, upload };

struct UrlFile {
  std::string url;
  std::string path;            // as in Sandbox::Entry
  std::size_t name_bytes = 0;  // at the end of `url`, that are a file's name as it is
};

struct UrlFailure {
  std::string reason;
  int subcode = 0;             // as HTCondor's: the plugin's exit status times 256, or an errno
  bool is_node_fault = false;  // one of the node's programs could not be started
};

// Whether the shadow has to turn the URL into one for https, since no plugin takes it as it is.
bool needs_signing(std::string_view url, const WorkerTask& task);

// The `Name = value` lines among whatever else a plugin has printed.
classad::Ad ad_of_readable_lines(std::string_view output);

// Gives the first failure, at which a download stops. `cancel_fd` is as for run_program().
std::optional<UrlFailure> transfer_urls(const std::vector<UrlFile>& files, Direction direction,
                                        const Sandbox& sandbox, const WorkerTask& task, int cancel_fd,
                                        UrlResults& results, InputCache* cache = nullptr);

}  // namespace startd::job
