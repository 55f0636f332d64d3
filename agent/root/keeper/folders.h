// Where the daemon keeps its files. A site may name folders that HTCondor uses too, so nothing that was
// there is changed.
#pragma once

#include <string>
#include <vector>

#include "agent/root/keeper/service_account.h"

namespace startd::root {

inline constexpr std::string_view kControlSocket = "agent.sock";
inline constexpr std::string_view kHistoryFile = "agent-history";

// The folders that the daemon's account can write to.
struct Folders {
  std::string records;
  std::string jobs;  // only to read
  std::string log;
  std::string spool;
};

// -D settings that put each folder that is not configured below the user's home. None for root.
std::vector<std::string> personal_folder_settings(const config::Settings& settings);
// Where a client may find a daemon's RUN or SPOOL, the likeliest first.
std::vector<std::string> run_folders(const config::Settings& settings);
std::vector<std::string> spool_folders(const config::Settings& settings);

Result<> make_execute_folders(const config::Settings& settings);
// RUN must exist.
Result<Folders> make_daemon_folders(const config::Settings& settings, const ServiceAccount& account);

}  // namespace startd::root
