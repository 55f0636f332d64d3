// Finds the node's history without a daemon.
#pragma once

#include "agent/daemon/store/history.h"
#include "agent/root/keeper/folders.h"

namespace startd::cli {

inline Result<std::vector<classad::Ad>> read_node_history(const config::Settings& settings, std::size_t count,
                                                          const daemon::HistoryFilter& filter) {
  std::vector<classad::Ad> jobs;
  for (const std::string& folder : root::spool_folders(settings)) {
    if (jobs.empty()) jobs = TRY(daemon::read_history(folder, count, filter));
  }
  return jobs;
}

}  // namespace startd::cli
