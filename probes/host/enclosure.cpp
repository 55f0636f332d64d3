#include "probes/host/enclosure.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "probes/base/files.h"
#include "probes/base/text.h"
#include "probes/host/host.h"

namespace startd::probes {
namespace {

struct BatchSystem {
  std::string_view name;
  std::string_view variable;
  std::string_view cgroup;  // for a pilot that has cleared its environment
};

constexpr std::array<BatchSystem, 10> kBatchSystems = {{
    {"HTCondor", "_CONDOR_JOB_AD=", "/htcondor/"},
    {"HTCondor", "_CONDOR_SCRATCH_DIR=", ""},
    {"Slurm", "SLURM_JOB_ID=", "slurmstepd.scope/"},
    {"Slurm", "SLURM_JOBID=", "/slurm/uid_"},
    {"PBS", "PBS_JOBID=", "/pbs_jobs"},
    {"LSF", "LSB_JOBID=", "/lsf/"},
    {"Grid Engine", "SGE_JOB_SPOOL_DIR=", ""},
    {"Grid Engine", "SGE_TASK_ID=", ""},
    {"Flux", "FLUX_JOB_ID=", ""},
    {"startd-agent", "AGENT_JOB_TAG=", "/startd-job-"},
}};

// These exit with the child that they started. They wait for signals in a way that /proc does not show.
constexpr std::array<std::string_view, 10> kContainerInits = {
    "tini",        "tini-static", "docker-init", "dumb-init", "catatonit",
    "podman-init", "sinit",       "appinit",     "su",        "runuser"};
// These go on without us.
constexpr std::array<std::string_view, 6> kServiceManagers = {"systemd", "init",  "openrc-init",
                                                              "runit",   "runsv", "s6-supervise"};

// The kernel gives the machine's own namespaces fixed numbers.
bool is_other_namespace(const std::string& link, std::string_view machines) {
  std::array<char, 64> name{};
  return readlink(link.c_str(), name.data(), name.size() - 1) > 0 && name.data() != machines;
}

bool heeds_sigterm(const std::string& status) {
  return lists_signal(status, "SigCgt:", SIGTERM) || lists_signal(status, "SigBlk:", SIGTERM);
}

template <typename Names>
bool is_among(std::string_view name, const Names& names) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

std::string_view batch_system_of(const std::vector<std::string_view>& environment, std::string_view cgroups) {
  for (const BatchSystem& system : kBatchSystems) {
    const auto sets_it = [&](std::string_view entry) {
      return entry.starts_with(system.variable) && entry.size() > system.variable.size();
    };
    if (std::ranges::any_of(environment, sets_it)) return system.name;
    if (!system.cgroup.empty() && cgroups.find(system.cgroup) != std::string_view::npos) return system.name;
  }
  return {};
}

std::string_view enclosing_batch_system() {
  static const std::string_view name = [] {
    std::vector<std::string_view> environment;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
      environment.emplace_back(*entry);
    return batch_system_of(environment, read_file("/proc/self/cgroup").value_or(""));
  }();
  return name;
}

bool is_in_container(const std::string& root) {
  return is_other_namespace(root + "/proc/self/ns/pid", "pid:[4026531836]") ||
         is_other_namespace(root + "/proc/self/ns/cgroup", "cgroup:[4026531835]");
}

bool container_ends_with(pid_t pid, const std::string& root) {
  if (pid == 1) return true;
  if (!is_in_container(root)) return false;
  const auto read = [&](std::int64_t process, std::string_view file) {
    return read_file(fmt::format("{}/proc/{}/{}", root, process, file)).value_or("");
  };
  std::string status = read(pid, "status");
  // A parent outside the container, as after `docker exec`, shows as 0.
  while (const std::int64_t parent = parse_integer(value_after(status, "PPid:")).value_or(0)) {
    status = read(parent, "status");
    const std::string_view name = trim(value_after(status, "Name:"));
    if (is_among(name, kServiceManagers)) return false;
    const bool is_init = is_among(name, kContainerInits);
    // Orphans come to an init after its first child.
    const std::vector<std::string> children = split(read(parent, fmt::format("task/{}/children", parent)));
    if (!children.empty() && (parse_integer(children.front()) != pid || (children.size() > 1 && !is_init)))
      return false;
    if (parent == 1) return is_init || heeds_sigterm(status);
    pid = static_cast<pid_t>(parent);
  }
  return false;
}

std::optional<std::string> why_jobs_end_with(pid_t pid) {
  if (const std::string_view system = enclosing_batch_system(); !system.empty())
    return fmt::format("the agent runs inside a job of {}", system);
  if (container_ends_with(pid)) return "the container ends with the agent";
  return std::nullopt;
}

}  // namespace startd::probes
