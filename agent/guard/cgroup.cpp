#include "agent/guard/cgroup.h"

#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "agent/guard/cgroup_tree.h"
#include "agent/guard/device_filter.h"
#include "agent/guard/memory_protection.h"
#include "probes/base/files.h"
#include "probes/base/paths.h"
#include "probes/base/random_name.h"
#include "probes/base/text.h"

namespace startd::guard {
namespace {

constexpr int kGroupCreationTries = 10;
// The kernel charges memory in batches and huge pages, so it can refuse this far below the limit.
constexpr std::int64_t kChargeSlack = 4 * kMiB;
// Of the groups that a job makes. A pilot needs two levels, and two groups for each of its slots.
constexpr int kMostGroupLevels = 32;
constexpr int kMostGroups = 4096;

std::string get(const std::string& folder, std::string_view file) {
  return read_file(fmt::format("{}/{}", folder, file)).value_or("");
}

Result<> put(const std::string& folder, std::string_view file, std::string_view value) {
  return write_file_at(AT_FDCWD, fmt::format("{}/{}", folder, file), value);
}

Result<> put(const std::string& folder, std::string_view file, std::int64_t value) {
  return put(folder, file, std::to_string(value));
}

bool has_file(const std::string& folder, std::string_view file) {
  return access(fmt::format("{}/{}", folder, file).c_str(), F_OK) == 0;
}

std::string job_folder(const std::string& parent, const std::string& tag) {
  return fmt::format("{}/{}{}", parent, kJobGroupPrefix, tag);
}

Result<> make_group(const std::string& folder) {
  if (mkdir(folder.c_str(), 0755) != 0 && errno != EEXIST)
    return fail_errno("cannot create the cgroup {}", folder);
  return {};
}

Result<> make_group_under_ceilings(const CgroupBase& base, const std::string& folder) {
  const std::string ceiling = ceiling_group_folder(base);
  TRY(make_group(ceiling));
  for (const auto& [file, value] : base.ceilings) TRY(put(ceiling, file, value));
  TRY(enable_controllers(ceiling));
  return make_group(folder);
}

Result<> make_job_group(const CgroupBase& base, const std::string& folder) {
  if (base.ceilings.empty()) return make_group(folder);
  // Whichever job ends last removes the group with the ceilings, perhaps just now.
  Result<> made = make_group_under_ceilings(base, folder);
  for (int tries = 1; !made && tries < kGroupCreationTries; ++tries)
    made = make_group_under_ceilings(base, folder);
  return made;
}

bool has_hierarchy_of_its_own(const CgroupBase& base, const std::string& controller) {
  const auto own = base.v1_folders.find(controller);
  const auto is_same = [&](const auto& entry) { return entry.second == own->second; };
  return own != base.v1_folders.end() && std::ranges::count_if(base.v1_folders, is_same) == 1;
}

// The kernel's stack of each thread counts as memory, so most jobs cannot reach the default limit.
bool needs_pids_group(const CgroupBase& base, const Guard& guard) {
  constexpr std::int64_t kKernelStack = 16 * kKiB;
  const bool memory_ends_first = guard.task_table > 0 && base.v1_folders.contains("memory") &&
                                 guard.memory_limit_bytes > 0 &&
                                 guard.memory_limit_bytes / kKernelStack <= guard.process_limit;
  return guard.process_limit > 0 && !memory_ends_first;
}

Result<Fd> open_oom_alarm(const std::string& folder) {
  Fd alarm(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  const Fd control = TRY(open_at(AT_FDCWD, folder + "/memory.oom_control", O_RDONLY));
  TRY(put(folder, "cgroup.event_control", fmt::format("{} {}", alarm.get(), control.get())));
  return alarm;
}

Result<> limit_memory_v2(const std::string& folder, const Guard& guard) {
  TRY(put(folder, "memory.oom.group", 1));
  // Not memory.high, which would stall a job that has nothing to reclaim.
  if (guard.memory_soft_limit_bytes > 0) TRY(put(folder, "memory.low", guard.memory_soft_limit_bytes));
  if (guard.memory_limit_bytes <= 0) return {};
  TRY(put(folder, "memory.max", guard.memory_limit_bytes));
  if (!guard.allow_swap && has_file(folder, "memory.swap.max")) TRY(put(folder, "memory.swap.max", 0));
  return {};
}

Result<> hide_devices(const CgroupBase& base, const std::string& tag, const Guard& guard) {
  if (base.kind == Enforcement::cgroup2)
    return deny_devices_v2(job_group_folders(base, tag).front(), guard.hidden_devices);
  if (!base.v1_folders.contains("devices")) return fail("the agent has no devices controller");
  return deny_devices_v1(job_folder(base.v1_folders.at("devices"), tag), guard.hidden_devices);
}

// Not the files of its limits.
Result<> give_group_to(const std::string& folder, uid_t user) {
  for (const char* file : {".", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"}) {
    if (chown(fmt::format("{}/{}", folder, file).c_str(), user, static_cast<gid_t>(-1)) != 0)
      return fail_errno("cannot hand the cgroup {} to the job", folder);
  }
  return {};
}

// Without the events of the groups below, where the kernel can tell them apart.
std::int64_t count_own_events(const std::string& folder, std::string_view controller, std::string_view key) {
  Result<std::string> events = read_file(fmt::format("{}/{}.events.local", folder, controller));
  if (!events) events = read_file(fmt::format("{}/{}.events", folder, controller));
  return keyed_number(events.value_or(""), key).value_or(0);
}

std::int64_t take_rings(const Fd& alarm) {
  eventfd_t count = 0;
  return alarm && eventfd_read(alarm.get(), &count) == 0 ? static_cast<std::int64_t>(count) : 0;
}

}  // namespace

std::string ceiling_group_folder(const CgroupBase& base) {
  if (base.ceilings.empty()) return {};
  return fmt::format("{}/{}{:x}", base.v2_folder, kCeilingGroupPrefix,
                     std::hash<std::string>()(base.left_group));
}

std::vector<std::string> job_group_folders(const CgroupBase& base, const std::string& tag,
                                           bool may_hide_devices) {
  if (base.kind == Enforcement::cgroup2) {
    return {job_folder(base.ceilings.empty() ? base.v2_folder : ceiling_group_folder(base), tag)};
  }
  std::vector<std::string> folders;
  for (const auto& entry : base.v1_folders) {
    if (entry.first == "devices" && !may_hide_devices) continue;
    std::string folder = job_folder(entry.second, tag);
    if (std::find(folders.begin(), folders.end(), folder) == folders.end())
      folders.push_back(std::move(folder));
  }
  return folders;
}

bool kill_groups(const std::vector<std::string>& folders) {
  std::vector<pid_t> members;
  for (const std::string& folder : folders) collect_members(folder, "cgroup.procs", members);
  if (members.empty()) return false;
  if (put(folders.front(), "cgroup.kill", 1)) return true;
  // While frozen they cannot fork. On v1 they die only once they are thawed.
  const auto set_frozen = [&](bool frozen) {
    for (const std::string& folder : folders) {
      if (!put(folder, "cgroup.freeze", frozen ? 1 : 0))
        (void)put(folder, "freezer.state", frozen ? "FROZEN" : "THAWED");
    }
  };
  set_frozen(true);
  members.clear();
  for (const std::string& folder : folders) collect_members(folder, "cgroup.procs", members);
  for (const pid_t pid : members) ::kill(pid, SIGKILL);
  set_frozen(false);
  return true;
}

Result<Cgroup> Cgroup::create(const CgroupBase& base, const std::string& tag, const Guard& guard) {
  Cgroup group;
  group.v2_ = base.kind == Enforcement::cgroup2;
  group.folders_ = job_group_folders(base, tag, !guard.hidden_devices.empty());
  const bool counts_processes = needs_pids_group(base, guard) || !has_hierarchy_of_its_own(base, "pids");
  // Otherwise that hierarchy is not worth its cost.
  if (!counts_processes) std::erase(group.folders_, job_folder(base.v1_folders.at("pids"), tag));
  for (const std::string& folder : group.folders_) TRY(make_job_group(base, folder));
  if (!guard.hidden_devices.empty()) group.hiding_ = hide_devices(base, tag, guard);
  if (group.v2_) {
    const std::string& folder = group.cpuset_ = group.freezer_ = group.cpu_time_ = group.folders_.front();
    if (has_file(folder, "memory.max")) group.memory_ = folder;
    if (has_file(folder, "pids.max")) group.pids_ = folder;
    // Jobs that share CPUs get them in proportion to their slots, not to their threads.
    if (guard.cpu_count > 1) (void)put(folder, "cpu.weight", std::min(guard.cpu_count, 100) * 100);
  } else {
    const auto group_of = [&](const char* controller) {
      return base.v1_folders.contains(controller) ? job_folder(base.v1_folders.at(controller), tag) : "";
    };
    group.cpuset_ = group_of("cpuset");
    group.memory_ = group_of("memory");
    group.freezer_ = group_of("freezer");
    if (counts_processes) group.pids_ = group_of("pids");
    group.cpu_time_ = group_of("cpuacct");
    // A new v1 cpuset is empty and admits no process.
    const auto inherit = [&](const char* file) {
      return put(group.cpuset_, file, get(base.v1_folders.at("cpuset"), file));
    };
    // Each change of the CPUs makes the kernel rebuild its scheduling domains.
    if (!guard.pin || !put(group.cpuset_, "cpuset.cpus", guard.cpus.own.to_string()))
      TRY(inherit("cpuset.cpus"));
    TRY(inherit("cpuset.mems"));
  }
  if (group.has_memory())
    TRY(group.v2_ ? limit_memory_v2(group.memory_, guard) : group.limit_memory_v1(guard));
  if (group.v2_ && group.has_memory() && guard.memory_soft_limit_bytes > 0)
    pass_protection_up(folder_of(group.memory_));
  TRY(group.limit_the_rest(guard));
  return group;
}

Result<> Cgroup::limit_memory_v1(const Guard& guard) {
  if (guard.memory_soft_limit_bytes > 0)
    (void)put(memory_, "memory.soft_limit_in_bytes", guard.memory_soft_limit_bytes);
  if (guard.memory_limit_bytes <= 0) return {};
  TRY(put(memory_, "memory.limit_in_bytes", guard.memory_limit_bytes));
  if (!guard.allow_swap && !put(memory_, "memory.memsw.limit_in_bytes", guard.memory_limit_bytes)) {
    TRY(put(memory_, "memory.swappiness", 0));
  }
  // v1 kills one process and lets the others go on, so we have to hear of it.
  oom_alarm_ = open_oom_alarm(memory_).value_or({});
  parents_oom_alarm_ = open_oom_alarm(folder_of(memory_)).value_or({});
  // A shortage in the middle of this has rung only one of them.
  take_rings(oom_alarm_);
  take_rings(parents_oom_alarm_);
  return {};
}

Result<> Cgroup::limit_the_rest(const Guard& guard) {
  constexpr std::int64_t kMostPids = 4 << 20;
  memory_limit_ = has_memory() ? guard.memory_limit_bytes : 0;
  process_limit_ = pids_.empty() ? 0 : std::min(guard.process_limit, kMostPids);
  if (limits_processes()) TRY(put(pids_, "pids.max", process_limit_));
  if (!guard.memory_nodes.empty()) TRY(put(cpuset_, "cpuset.mems", guard.memory_nodes.to_string()));
  return {};
}

Result<> Cgroup::delegate(uid_t user, const Guard& guard) {
  if (!v2_) return {};
  std::string folder = folders_.front();
  TRY(put(folder, "cgroup.max.depth", kMostGroupLevels));
  TRY(put(folder, "cgroup.max.descendants", kMostGroups));
  // Jobs that share an account must not find each other's groups: hence a secret name in an unlisted folder.
  if (chmod(folder.c_str(), 0711) != 0) return fail_errno("cannot hide what is in the cgroup {}", folder);
  // HTCondor as a pilot puts its jobs beside its own group, and others put them below.
  for (const std::string& name : {random_name(), std::string("job")}) {
    TRY(enable_controllers(folder));
    folder += "/" + name;
    TRY(make_group(folder));
    // Runtimes size their heaps by their own group's limit, and protection must reach down to that group.
    if (has_memory()) TRY(limit_memory_v2(folder, guard));
    TRY(give_group_to(folder, user));
    delegated_.push_back(folder);
  }
  return {};
}

const std::string& Cgroup::innermost() const {
  return delegated_.empty() ? folders_.front() : delegated_.back();
}

void Cgroup::spare_bystanders() const {
  if (v2_ && has_memory()) (void)put(memory_, "memory.oom.group", 0);
}

Result<pid_t> Cgroup::fork_inside(const LastWords& refused) const {
  if (v2_) return fork_into(0, TRY(open_at(AT_FDCWD, innermost(), O_RDONLY | O_DIRECTORY)).get(), refused);
  const pid_t pid = TRY(fork_into(0));
  if (pid != 0) return pid;
  // A thread that moves itself skips a machine-wide lock, which takes tens of milliseconds to get.
  for (const std::string& folder : folders_) {
    if (const Result<> entered = put(folder, "tasks", 0); !entered) exit_with(refused, entered.error());
  }
  return 0;
}

// A group that has enabled controllers for those below it takes no process.
std::string Cgroup::open_group() const {
  if (delegated_.empty() || trim(get(innermost(), "cgroup.subtree_control")).empty()) return innermost();
  std::string beside = delegated_.front() + "/startd-guests";
  (void)make_group(beside);
  return beside;
}

Result<pid_t> Cgroup::fork_guest(const LastWords& refused) const {
  if (!v2_) return fork_inside(refused);
  return fork_into(0, TRY(open_at(AT_FDCWD, open_group(), O_RDONLY | O_DIRECTORY)).get(), refused);
}

Result<> Cgroup::attach_guest(pid_t pid) const {
  return v2_ ? put(open_group(), "cgroup.procs", pid) : attach(pid);
}

Result<> Cgroup::attach(pid_t pid) const {
  if (v2_) return put(innermost(), "cgroup.procs", pid);
  for (const std::string& folder : folders_) TRY(put(folder, "cgroup.procs", pid));
  return {};
}

Result<CpuSet> Cgroup::set_cpus(const CpuSet& cpus) const {
  const std::string wanted = cpus.to_string();
  const std::string before(v2_ ? "" : trim(get(cpuset_, "cpuset.cpus")));
  if (before != wanted)
    TRY(in_context("cannot pin the job to CPUs " + wanted, put(cpuset_, "cpuset.cpus", wanted)));
  // When the last CPU of a v1 cpuset goes offline, the kernel moves its processes to the parent.
  const bool was_emptied = !v2_ && before.empty();
  if (was_emptied) {
    for (const pid_t pid : processes()) (void)put(cpuset_, "cgroup.procs", pid);
  }
  CpuSet given = TRY(CpuSet::parse(get(cpuset_, v2_ ? "cpuset.cpus.effective" : "cpuset.effective_cpus")));
  if (given.empty() || !cpus.includes(given)) {
    return fail("the kernel gives the job CPUs {} instead of {}", given.to_string(), wanted);
  }
  return given;
}

bool Cgroup::freeze(bool frozen) const {
  if (freezer_.empty()) return false;
  return static_cast<bool>(v2_ ? put(freezer_, "cgroup.freeze", frozen ? 1 : 0)
                               : put(freezer_, "freezer.state", frozen ? "FROZEN" : "THAWED"));
}

std::vector<pid_t> Cgroup::processes() const {
  std::vector<pid_t> members;
  collect_members(folders_.back(), "cgroup.procs", members);
  return members;
}

std::vector<pid_t> Cgroup::threads() const {
  std::vector<pid_t> members;
  collect_members(folders_.back(), v2_ ? "cgroup.threads" : "tasks", members);
  return members;
}

std::optional<CpuTime> Cgroup::cpu_time() const {
  if (cpu_time_.empty()) return std::nullopt;
  // Each sample reads this, and opening it costs several times as much.
  if (!cpu_counter_)
    cpu_counter_ =
        open_at(AT_FDCWD, cpu_time_ + (v2_ ? "/cpu.stat" : "/cpuacct.usage"), O_RDONLY).value_or({});
  std::array<char, 256> buffer{};
  const ssize_t size = pread(cpu_counter_.get(), buffer.data(), buffer.size(), 0);
  const std::string_view counter(buffer.data(), std::max<ssize_t>(size, 0));
  const auto number = [](std::string_view text, std::string_view key) {
    return static_cast<double>(keyed_number(text, key).value_or(0));
  };
  if (v2_) return CpuTime{number(counter, "user_usec") / 1e6, number(counter, "system_usec") / 1e6};
  // v1 has an exact total, but splits it only by clock ticks.
  const double total = parse_real(counter).value_or(0) / 1e9;
  if (std::exchange(last_cpu_total_, total) != total) {
    const std::string ticks = get(cpu_time_, "cpuacct.stat");
    system_share_ = number(ticks, "system") / std::max(1.0, number(ticks, "user") + number(ticks, "system"));
  }
  return CpuTime{total - total * system_share_, total * system_share_};
}

MemoryUse Cgroup::memory() const {
  const std::string stat = get(memory_, "memory.stat");
  const auto bytes = [&](const char* v2_key, const char* v1_key) {
    return keyed_number(stat, v2_ ? v2_key : v1_key).value_or(0);
  };
  // The kernel files shared memory under cache, but cannot drop it.
  const std::int64_t shared = bytes("shmem", "total_shmem");
  return {bytes("anon", "total_rss") + shared, bytes("file", "total_cache") - shared};
}

std::optional<std::int64_t> Cgroup::peak_charge() const {
  if (!has_memory()) return std::nullopt;
  return parse_integer(get(memory_, v2_ ? "memory.peak" : "memory.max_usage_in_bytes"));
}

bool Cgroup::has_hit_own_limit_v1() const {
  // The kernel rings the parent's first, so in this order we never see ours alone by mistake.
  own_oom_alarms_ += take_rings(oom_alarm_);
  own_oom_alarms_ -= take_rings(parents_oom_alarm_);
  return (own_oom_alarms_ > 0 || !oom_alarm_) && peak_charge().value_or(0) + kChargeSlack >= memory_limit_;
}

Overrun Cgroup::memory_overrun_v1() const {
  const bool lost_a_process = keyed_number(get(memory_, "memory.oom_control"), "oom_kill") > 0;
  // The alarm rings before the kill.
  if (memory_limit_ > 0 && has_hit_own_limit_v1() && (lost_a_process || oom_alarm_)) return Overrun::memory;
  return lost_a_process ? Overrun::shortage : Overrun::none;
}

std::int64_t Cgroup::count_events_v2(std::string_view controller, std::string_view key) const {
  std::int64_t count = count_own_events(folders_.front(), controller, key);
  for (const std::string& folder : delegated_) count += count_own_events(folder, controller, key);
  return count;
}

Overrun Cgroup::memory_overrun_v2() const {
  const std::string events = get(memory_, "memory.events");
  // Under the mount option memory_localevents, no group counts the events of those below it.
  const bool lost_a_process =
      keyed_number(events, "oom_kill") > 0 || count_own_events(innermost(), "memory", "oom_kill") > 0;
  if (!lost_a_process) return Overrun::none;
  if (memory_limit_ > 0 && count_events_v2("memory", "oom") > 0) return Overrun::memory;
  // A kill at a limit that the job has set itself is its own business. One from above takes the whole job.
  const bool is_from_within =
      keyed_number(events, "oom") > 0 && count_own_events(memory_, "memory", "oom_group_kill") == 0;
  return is_from_within ? Overrun::none : Overrun::shortage;
}

Overrun Cgroup::overrun() const {
  const Overrun found = !has_memory() ? Overrun::none : v2_ ? memory_overrun_v2() : memory_overrun_v1();
  return found == Overrun::none && has_hit_process_limit() ? Overrun::processes : found;
}

// On v1, and before Linux 6.11, a refused fork counts in the group of the process, whichever has the limit.
bool Cgroup::has_hit_process_limit() const {
  if (!limits_processes()) return false;
  const bool refused =
      v2_ ? count_events_v2("pids", "max") > 0 : keyed_number(get(pids_, "pids.events"), "max") > 0;
  if (!refused) return false;
  // Since Linux 6.1.
  if (const std::optional<std::int64_t> peak = parse_integer(get(pids_, "pids.peak")))
    return *peak >= process_limit_;
  return parse_integer(get(pids_, "pids.current")).value_or(0) + 1 >= process_limit_ - process_limit_ / 8;
}

}  // namespace startd::guard
