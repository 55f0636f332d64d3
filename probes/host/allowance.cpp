#include "probes/host/allowance.h"

#include <sys/resource.h>

#include <algorithm>

#include "probes/base/files.h"
#include "probes/base/text.h"
#include "probes/host/enclosure.h"
#include "probes/host/host.h"

namespace startd::probes {
namespace {

template <typename T>
void tighten(std::optional<T>& limit, std::optional<T> other) {
  if (other && (!limit || *other < *limit)) limit = other;
}

bool lists_word(std::string_view list, std::string_view word) {
  if (list.find(word) == std::string_view::npos) return false;
  const std::vector<std::string> words = split(list, ",");
  return std::find(words.begin(), words.end(), word) != words.end();
}

// The agent's group in the hierarchy of a v1 controller, or in the v2 hierarchy if `controller` is empty.
std::optional<std::string> own_group(std::string_view memberships, std::string_view controller) {
  for (std::string_view line : split_lines(memberships)) {
    line.remove_prefix(line.find(':') + 1);
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    if (controller.empty() ? colon == 0 : lists_word(line.substr(0, colon), controller)) {
      return std::string(line.substr(colon + 1));
    }
  }
  return std::nullopt;
}

// The folders of the agent's group and of each ancestor that is mounted.
std::vector<std::string> group_folders(std::string_view mounts, std::string_view memberships,
                                       std::string_view controller) {
  std::vector<std::string> folders;
  for (const OwnGroup& own : find_own_groups(mounts, memberships, controller)) {
    folders.push_back(own.mount);
    for (const std::string& name : split(own.path, "/")) folders.push_back(folders.back() + "/" + name);
  }
  return folders;
}

// Nothing for "max", for -1, and for the huge number by which v1 means no limit.
std::optional<std::int64_t> limit_in(std::string_view text) {
  constexpr std::int64_t kUnlimited = std::int64_t{1} << 62;
  const auto number = parse_integer(text);
  return number && *number >= 0 && *number < kUnlimited ? number : std::nullopt;
}

std::optional<std::int64_t> read_limit(const std::string& path) {
  return limit_in(read_file(path).value_or(""));
}

std::optional<double> quota_of(std::optional<std::int64_t> time, std::optional<std::int64_t> period) {
  if (!time || !period || *period == 0) return std::nullopt;
  return static_cast<double>(*time) / static_cast<double>(*period);
}

std::optional<CpuSet> nonempty_set(std::string_view list) {
  CpuSet set = CpuSet::parse(list).value_or({});
  return set.empty() ? std::nullopt : std::optional(std::move(set));
}

// Call it from the top down.
void add_cpuset(const std::string& path, Allowance& allowance) {
  if (std::optional<CpuSet> cpus = nonempty_set(read_file(path).value_or("")))
    allowance.cpuset = std::move(cpus);
}

void add_v2_limits(const std::string& folder, Allowance& allowance) {
  const std::vector<std::string> cpu = split(read_file(folder + "/cpu.max").value_or(""));
  if (cpu.size() == 2) tighten(allowance.cpu_quota, quota_of(limit_in(cpu[0]), limit_in(cpu[1])));
  add_cpuset(folder + "/cpuset.cpus.effective", allowance);
  tighten(allowance.memory_bytes, read_limit(folder + "/memory.max"));
  tighten(allowance.memory_bytes, read_limit(folder + "/memory.high"));  // past it, jobs crawl
  tighten(allowance.swap_bytes, read_limit(folder + "/memory.swap.max"));
}

void add_cgroup_limits(const std::string& root, Allowance& allowance) {
  const std::string mounts = read_file(root + "/proc/self/mountinfo").value_or("");
  const std::string memberships = read_file(root + "/proc/self/cgroup").value_or("");
  for (const std::string& folder : group_folders(mounts, memberships, ""))
    add_v2_limits(root + folder, allowance);
  for (const std::string& folder : group_folders(mounts, memberships, "cpu")) {
    tighten(allowance.cpu_quota, quota_of(read_limit(root + folder + "/cpu.cfs_quota_us"),
                                          read_limit(root + folder + "/cpu.cfs_period_us")));
  }
  for (const std::string& folder : group_folders(mounts, memberships, "cpuset"))
    add_cpuset(root + folder + "/cpuset.effective_cpus", allowance);
  std::optional<std::int64_t> memory_and_swap;
  const std::vector<std::string> memory_folders = group_folders(mounts, memberships, "memory");
  if (!memory_folders.empty()) {
    // This one also covers the ancestors that are not mounted.
    const std::string statistics = read_file(root + memory_folders.back() + "/memory.stat").value_or("");
    tighten(allowance.memory_bytes, limit_in(value_after(statistics, "hierarchical_memory_limit ")));
  }
  for (const std::string& folder : memory_folders) {
    tighten(allowance.memory_bytes, read_limit(root + folder + "/memory.limit_in_bytes"));
    tighten(memory_and_swap, read_limit(root + folder + "/memory.memsw.limit_in_bytes"));
  }
  if (memory_and_swap && allowance.memory_bytes) {
    allowance.swap_bytes = std::max<std::int64_t>(0, *memory_and_swap - *allowance.memory_bytes);
  }
}

// Keeper and daemon, and for each CPU a supervisor and a transfer, with what the kernel needs for them.
std::int64_t agents_own_memory(std::int64_t limit, int cpus) {
  return std::min(limit / 8, 32 * kMiB + 4 * kMiB * cpus);
}

// `known` saves reading the allowance twice.
const std::optional<CpuSet>& affinity_at_first_look(const Allowance* known) {
  static const std::optional<CpuSet> mask = [known] {
    const Allowance allowance = known != nullptr ? *known : read_allowance();
    const CpuSet offered = allowance.cpuset ? *allowance.cpuset : online_cpus();
    const bool is_narrower = allowance.cpus && !allowance.cpus->includes(offered - allowance.isolated_cpus);
    return is_narrower ? allowance.cpus : std::nullopt;
  }();
  return mask;
}

std::string oom_counter_file() {
  const std::string mounts = read_file("/proc/self/mountinfo").value_or("");
  const std::string memberships = read_file("/proc/self/cgroup").value_or("");
  for (const auto& [controller, file] :
       {std::pair("memory", "/memory.oom_control"), std::pair("", "/memory.events")}) {
    std::vector<std::string> folders = group_folders(mounts, memberships, controller);
    std::ranges::reverse(folders);
    for (const std::string& folder : folders) {
      if (!value_after(read_file(folder + file).value_or(""), "oom_kill ").empty()) return folder + file;
    }
  }
  return "/proc/vmstat";
}

}  // namespace

std::vector<OwnGroup> find_own_groups(std::string_view mounts, std::string_view memberships,
                                      std::string_view controller) {
  std::vector<OwnGroup> found;
  const std::optional<std::string> group = own_group(memberships, controller);
  if (!group || group->starts_with("/..")) return found;
  for (const std::string_view line : split_lines(mounts)) {
    if (line.find(controller.empty() ? " - cgroup2 " : " - cgroup ") == std::string_view::npos) continue;
    if (!controller.empty() && !lists_word(line.substr(line.rfind(' ') + 1), controller)) continue;
    const std::vector<std::string> fields = split(line, " ");
    if (fields.size() < 5) continue;
    // A container may see only its own part of the tree.
    const std::string top = fields[3] == "/" ? "" : unescape_mount_path(fields[3]);
    if ((*group + "/").starts_with(top + "/"))
      found.push_back({unescape_mount_path(fields[4]), *group == "/" ? "" : group->substr(top.size())});
  }
  return found;
}

std::string unescape_mount_path(std::string_view text) {
  std::string path;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\\' || i + 3 >= text.size()) {
      path += text[i];
      continue;
    }
    path += static_cast<char>((text[i + 1] - '0') * 64 + (text[i + 2] - '0') * 8 + (text[i + 3] - '0'));
    i += 3;
  }
  return path;
}

Allowance read_allowance(const std::string& root) {
  Allowance allowance;
  // The kernel keeps both lists within the cpuset.
  const std::string status = read_file(root + "/proc/self/status").value_or("");
  allowance.cpus = nonempty_set(value_after(status, "Cpus_allowed_list:"));
  allowance.memory_nodes = nonempty_set(value_after(status, "Mems_allowed_list:"));
  allowance.isolated_cpus =
      nonempty_set(read_file(root + "/sys/devices/system/cpu/isolated").value_or("")).value_or(CpuSet());
  add_cgroup_limits(root, allowance);
  allowance.is_enclosed = allowance.memory_bytes && is_in_container(root);
  return allowance;
}

Allowance read_own_allowance() {
  Allowance allowance = read_allowance();
  const std::optional<CpuSet>& mask = affinity_at_first_look(&allowance);
  if (mask && allowance.cpus && mask->intersects(*allowance.cpus)) *allowance.cpus &= *mask;
  if (allowance.memory_bytes && !enclosing_batch_system().empty()) allowance.is_enclosed = true;
  return allowance;
}

const std::optional<CpuSet>& starting_affinity() { return affinity_at_first_look(nullptr); }

TableSizes read_table_sizes(const std::string& root) {
  std::optional<std::int64_t> tasks = read_limit(root + "/proc/sys/kernel/pid_max");
  tighten(tasks, read_limit(root + "/proc/sys/kernel/threads-max"));
  rlimit own{RLIM_INFINITY, RLIM_INFINITY};
  if (root.empty()) getrlimit(RLIMIT_NPROC, &own);
  if (own.rlim_max < INT32_MAX) tighten(tasks, std::optional(static_cast<std::int64_t>(own.rlim_max)));
  TableSizes sizes{.account_tasks = tasks.value_or(0)};
  const std::string mounts = read_file(root + "/proc/self/mountinfo").value_or("");
  const std::string memberships = read_file(root + "/proc/self/cgroup").value_or("");
  for (const char* controller : {"", "pids"}) {
    for (const std::string& folder : group_folders(mounts, memberships, controller))
      tighten(tasks, read_limit(root + folder + "/pids.max"));
  }
  sizes.tasks = tasks.value_or(0);
  sizes.soft_tasks = static_cast<std::int64_t>(std::min<rlim_t>(sizes.tasks, own.rlim_cur));
  sizes.open_files = read_limit(root + "/proc/sys/fs/file-max").value_or(0);
  return sizes;
}

CpuSet online_cpus() {
  return CpuSet::parse(read_file("/sys/devices/system/cpu/online").value_or("")).value_or({});
}

std::int64_t count_oom_kills() {
  static const std::string file = oom_counter_file();
  return parse_integer(value_after(read_file(file).value_or(""), "oom_kill ")).value_or(0);
}

void apply_allowance(const Allowance& allowance, Machine& machine) {
  const CpuSet online = machine.topology.cpus;
  CpuSet usable = online & allowance.cpus.value_or(online);
  if (!allowance.isolated_cpus.includes(usable)) usable -= allowance.isolated_cpus;
  machine.topology = without_cpus(std::move(machine.topology), online - usable);

  std::vector<NumaNode>& nodes = machine.topology.numa_nodes;
  // The kernel lists only nodes that have memory.
  std::erase_if(nodes, [&](const NumaNode& node) {
    return allowance.memory_nodes && !allowance.memory_nodes->contains(node.id) && node.memory_bytes > 0;
  });
  std::int64_t node_bytes = 0;
  for (const NumaNode& node : nodes) node_bytes += node.memory_bytes;
  if (node_bytes > 0) machine.memory_bytes = std::min(machine.memory_bytes, node_bytes);
  if (const std::optional<std::int64_t> limit = allowance.memory_bytes;
      limit && *limit < machine.memory_bytes)
    machine.memory_bytes = *limit - (allowance.is_enclosed ? agents_own_memory(*limit, usable.size()) : 0);
  machine.swap_bytes = std::min(machine.swap_bytes, allowance.swap_bytes.value_or(machine.swap_bytes));
  if (allowance.cpu_quota && *allowance.cpu_quota < usable.size()) machine.cpu_quota = allowance.cpu_quota;
}

}  // namespace startd::probes
