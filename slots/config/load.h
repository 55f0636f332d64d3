// Reads a configuration: the root file, what it includes, local files, the environment, -D options.
//
// Everything about the host comes in through the arguments. The only system calls read the files and run
// the commands that the configuration names. A failure names the file and line.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "probes/base/result.h"
#include "slots/config/config.h"

namespace startd::config {

struct HardwareFacts {
  std::int64_t threads = 1;     // DETECTED_CORES: hardware threads that the agent may offer
  std::int64_t cores = 1;       // DETECTED_PHYSICAL_CPUS
  std::int64_t memory_mib = 0;  // DETECTED_MEMORY
  // Such as a container's CPU quota. Lowers DETECTED_CPUS_LIMIT.
  std::optional<std::int64_t> cpu_limit;

  // So that known facts can stand for HostFacts::hardware.
  HardwareFacts operator()() const { return *this; }
};

// What the predefined macros say. An empty text leaves its macro undefined.
struct HostFacts {
  // May probe the machine, and so is called only once a DETECTED_ macro is used, perhaps long after load().
  std::function<HardwareFacts()> hardware = HardwareFacts();
  // OMP_THREAD_LIMIT and SLURM_CPUS_ON_NODE lower DETECTED_CPUS_LIMIT only if this is false.
  bool is_described = false;

  std::string arch;  // "X86_64"
  std::string opsys = "LINUX";
  std::string opsys_name;         // "Debian"
  std::string opsys_short_name;   // "Debian"
  std::string opsys_long_name;    // "Debian GNU/Linux 12 (bookworm)"
  std::string opsys_and_version;  // "Debian12"
  std::int64_t opsys_major_version = 0;
  std::int64_t opsys_version = 0;  // 1200
  std::string uname_arch;          // "x86_64"
  std::string kernel_release;
  std::string kernel_version;

  // With its domain, if known. NETWORK_HOSTNAME and DEFAULT_DOMAIN_NAME are applied by load().
  std::string full_hostname;
  std::string ipv4_address;
  std::string ipv6_address;

  bool is_root = false;
  // These ask a name service, which may be across the network, and so are called only if they are used.
  std::function<std::string()> user;         // USERNAME
  std::function<std::string()> condor_home;  // TILDE
  std::int64_t uid = 0;
  std::int64_t gid = 0;
  std::int64_t pid = 0;
  std::int64_t parent_pid = 0;
};

struct Sources {
  std::optional<std::string> root_file;  // --config
  Environment environment;               // CONDOR_CONFIG, _CONDOR_<KNOB>, and what $ENV() sees
  std::vector<std::string> overrides;    // KNOB=VALUE
  // Tried in order when neither --config nor CONDOR_CONFIG names the root file.
  std::vector<std::string> default_root_files = {"/etc/startd-agent/agent.conf", "/etc/condor/condor_config"};
  // Decides $RANDOM_CHOICE and $RANDOM_INTEGER. By default, a fresh one.
  std::optional<std::uint64_t> random_seed;
  // Stands for all files. With it, load() opens no file and runs no command: `include` fails.
  std::optional<std::string> sealed_text;
};

Result<Config> load(const HostFacts& host, const Sources& sources, const Defaults& defaults);

// The configuration with these definitions read last. They see no variable that it does not hold already.
Result<Config> with_definitions(Config config, const std::vector<Macro>& definitions);

}  // namespace startd::config
