#include "agent/cli/as_master.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "agent/node/node.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::cli {
namespace {

// Holds the time of the first start, for the program that takes our place after condor_restart.
constexpr const char* kMasterStartVariable = "STARTD_AGENT_MASTER_START";

constexpr useconds_t kStopPauseMicroseconds = 100'000;

struct MasterFlags {
  std::vector<std::string> words = {"serve", "-D", "SIGTERM_EVICTS_JOBS=true"};
  bool foreground = false;
  bool own_folders = false;
  std::string pid_file;
  std::string pid_file_to_stop;
};

Result<MasterFlags> read_master_flags(const std::vector<std::string>& flags, std::int64_t start_time) {
  MasterFlags master;
  const auto define = [&](std::string_view knob, const auto& value) {
    master.words.insert(master.words.end(), {"-D", fmt::format("{}={}", knob, value)});
  };
  for (std::size_t i = 0; i < flags.size(); ++i) {
    const std::string& flag = flags[i];
    // Any beginning of a flag's name will do, so the order decides what -p and -l mean.
    const auto is = [&](std::string_view name) { return flag.size() > 1 && name.starts_with(flag); };
    const auto value = [&]() -> Result<std::string> {
      if (++i == flags.size()) return fail("{} needs a value", flag);
      return flags[i];
    };
    if (is("-foreground") || is("-background")) {
      master.foreground = is("-foreground");
    } else if (is("-terminal")) {
      master.foreground = true;
    } else if (is("-dynamic")) {
      master.own_folders = true;
    } else if (is("-version")) {
      return MasterFlags{.words = {"--version"}, .foreground = true};
    } else if (is("-config")) {
      master.words.insert(master.words.end(), {"--config", TRY(value())});
    } else if (is("-log")) {
      define("LOG", TRY(value()));
    } else if (is("-name")) {
      define("MASTER_NAME", TRY(value()));
    } else if (is("-port")) {
      define("SHARED_PORT_PORT", TRY(value()));
    } else if (is("-pidfile")) {
      master.pid_file = TRY(value());
    } else if (is("-kill")) {
      master.pid_file_to_stop = TRY(value());
    } else if (is("-append") || is("-sock")) {
      // They name a daemon's own log and its socket behind the shared port, of which there are none.
      TRY(value());
    } else if (is("-quiet")) {
      continue;
    } else if (is("-runfor")) {
      const std::int64_t minutes = parse_integer(TRY(value())).value_or(-1);
      if (minutes < 0 || minutes > INT32_MAX) return fail("{} takes a number of minutes", flag);
      if (minutes > 0) define("DaemonStopTime", start_time + 60 * minutes);
    } else {
      return fail(
          "as condor_master, the agent has no flag {}; it has -a -b -c -d -f -k -l -n -p -pidfile -q -r -s "
          "-t -v",
          printable(flag));
    }
  }
  return master;
}

// Pilots on several hosts may share a configuration and its folders.
Result<> add_own_folders(std::vector<std::string>& words) {
  const std::string host = TRY(node::probe({})).host.ip_address;
  for (const char* knob : {"LOG", "SPOOL", "EXECUTE"}) {
    words.insert(words.end(), {"-D", fmt::format("{0}=$({0})-{1}-{2}", knob, host, getpid())});
  }
  words.insert(words.end(), {"-D", "RUN=$(LOG)/run", "-D", fmt::format("STARTD_NAME={}", getpid())});
  return {};
}

// Returns when that master has gone.
Result<> stop_master(const std::string& pid_file) {
  const std::int64_t pid = parse_integer(TRY(read_file(pid_file))).value_or(0);
  if (pid <= 0 || pid > INT32_MAX) return fail("{} holds no process id", printable(pid_file));
  if (kill(static_cast<pid_t>(pid), SIGTERM) != 0) return fail_errno("cannot stop process {}", pid);
  // Its parent may be the script that waits for us.
  const auto is_alive = [&] {
    return access(fmt::format("/proc/{}/cwd", pid).c_str(), F_OK) == 0 || errno != ENOENT;
  };
  while (is_alive()) usleep(kStopPauseMicroseconds);
  return {};
}

}  // namespace

Result<std::vector<std::string>> start_as_master(const std::vector<std::string>& flags) {
  const char* noted = std::getenv(kMasterStartVariable);
  const std::vector<std::string> first = split(noted != nullptr ? noted : "");
  const bool is_restart = first.size() == 2 && parse_integer(first[0]) == getpid();
  const std::int64_t start_time = is_restart ? parse_integer(first[1]).value_or(0) : std::time(nullptr);

  MasterFlags master = TRY(read_master_flags(flags, start_time));
  if (!master.pid_file_to_stop.empty()) {
    TRY(stop_master(master.pid_file_to_stop));
    std::exit(EXIT_SUCCESS);
  }
  // Standard error stays, since a bad configuration is found only later.
  if (!master.foreground && !is_restart && ::daemon(1, 1) != 0)
    return fail_errno("cannot go to the background");
  setenv(kMasterStartVariable, fmt::format("{} {}", getpid(), start_time).c_str(), 1);
  if (!master.pid_file.empty()) TRY(replace_file(master.pid_file, fmt::format("{}\n", getpid()), 0644));
  if (master.own_folders) TRY(add_own_folders(master.words));
  return std::move(master.words);
}

}  // namespace startd::cli
