#include "agent/guard/cgroup_base.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "agent/guard/process.h"
#include "agent/guard/systemd_scope.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/text.h"
#include "probes/host/allowance.h"
#include "probes/host/privileges.h"

namespace startd::guard {
namespace {

constexpr std::array kV1Controllers{"cpuset", "memory", "freezer", "pids", "cpuacct", "devices"};
constexpr std::array kV2Controllers{"cpuset", "memory", "pids", "cpu"};
constexpr std::string_view kLeafName = "startd-agent";

using probes::OwnGroup;

bool has_word(std::string_view list, std::string_view word) {
  if (list.find(word) == std::string_view::npos) return false;
  const std::vector<std::string> words = split(list);
  return std::find(words.begin(), words.end(), word) != words.end();
}

std::string group_file(const std::string& folder, std::string_view name) {
  return std::string(trim(read_file(fmt::format("{}/{}", folder, name)).value_or("")));
}

std::string parent_path(const std::string& path) { return path.substr(0, path.rfind('/')); }

// `controller` is empty for v2.
std::optional<OwnGroup> find_own_group(const CgroupHost& host, std::string_view controller) {
  const std::vector<OwnGroup> found = probes::find_own_groups(host.mountinfo, host.own_groups, controller);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

bool is_writable(const std::string& folder) { return access(folder.c_str(), W_OK) == 0; }

CgroupBase plan_v1(const CgroupHost& host) {
  CgroupBase base{.kind = Enforcement::cgroup1};
  for (const char* controller : kV1Controllers) {
    const std::optional<OwnGroup> own = find_own_group(host, controller);
    if (own && is_writable(own->mount + own->path)) base.v1_folders[controller] = own->mount + own->path;
  }
  return base.v1_folders.contains("cpuset") ? base : CgroupBase{};
}

// "max" and "max 100000" are no limit; "50000 100000" is a ratio.
double limit_value(const std::string& text) {
  const std::vector<std::string> words = split(text);
  if (words.empty()) return HUGE_VAL;
  return parse_real(words[0]).value_or(HUGE_VAL) / (words.size() > 1 ? parse_real(words[1]).value_or(1) : 1);
}

// The tightest limits from our own group up to `ancestor`, which is not included.
std::map<std::string, std::string> limits_below(const OwnGroup& own, const std::string& ancestor) {
  std::map<std::string, std::string> limits;
  for (std::string path = own.path; path.size() > ancestor.size(); path = parent_path(path)) {
    for (const char* name : {"memory.max", "memory.high", "memory.swap.max", "pids.max", "cpu.max"}) {
      const std::string text = group_file(own.mount + path, name);
      if (limit_value(text) < (limits.contains(name) ? limit_value(limits[name]) : HUGE_VAL))
        limits[name] = text;
    }
    for (const std::string name : {"cpuset.cpus", "cpuset.mems"}) {
      if (group_file(own.mount + path, name).empty()) continue;
      limits.emplace(name, group_file(own.mount + path, name + ".effective"));
    }
  }
  return limits;
}

// The slice that our unit is in, as a path.
std::string enclosing_slice(const std::string& path) {
  std::string slice;
  for (const std::string& name : split(path, "/")) {
    if (!name.ends_with(".slice")) break;
    slice += "/" + name;
  }
  return slice;
}

bool holds_only(const std::string& folder, const std::vector<pid_t>& ours) {
  const std::vector<std::string> members = split(group_file(folder, "cgroup.procs"));
  return std::all_of(members.begin(), members.end(), [&](const std::string& pid) {
    return std::find(ours.begin(), ours.end(), parse_integer(pid).value_or(0)) != ours.end();
  });
}

CgroupPlan plan_v2(const OwnGroup& own, bool has_systemd, const std::vector<pid_t>& ours) {
  const auto plan = [&](CgroupRoute route, const std::string& path) {
    return CgroupPlan{
        {.kind = Enforcement::cgroup2, .v2_folder = own.mount + path, .ceilings = limits_below(own, path)},
        route,
        own.mount,
        own.path};
  };
  if (has_systemd) {
    const std::string slice = enclosing_slice(own.path);
    const std::vector<std::string> below = split(own.path.substr(slice.size()), "/");
    CgroupPlan scope = plan(CgroupRoute::scope, slice);
    if (!below.empty()) scope.own_unit = below.front();
    scope.base.ceilings = limits_below(own, slice + "/" + scope.own_unit);
    return scope;
  }
  const bool has_memory = has_word(group_file(own.mount, "cgroup.controllers"), "memory");
  for (std::string path = own.path;; path = parent_path(path)) {
    const std::string folder = own.mount + path;
    const std::string offered = group_file(folder, "cgroup.controllers");
    if (is_writable(folder) && has_word(offered, "cpuset") && has_word(offered, "memory") == has_memory) {
      // Only the real root has no type, and only it may hold both processes and controllers.
      const std::string type = group_file(folder, "cgroup.type");
      if (type.empty() || (type == "domain" && holds_only(folder, {})))
        return plan(CgroupRoute::direct, path);
      if (type == "domain" && path == own.path && holds_only(folder, ours))
        return plan(CgroupRoute::leaf, path);
    }
    if (path.empty()) return {};
  }
}

// Moves the processes of `folder` into a new child of it, and returns that.
Result<std::string> step_into_leaf(const std::string& folder) {
  const std::string leaf = fmt::format("{}/{}", folder, kLeafName);
  if (mkdir(leaf.c_str(), 0755) != 0 && errno != EEXIST)
    return fail_errno("cannot create the cgroup {}", leaf);
  Result<> outcome;
  for (const std::string& pid : split(group_file(folder, "cgroup.procs"))) {
    if (outcome) outcome = write_file_at(AT_FDCWD, leaf + "/cgroup.procs", pid);
  }
  if (outcome) outcome = enable_controllers(folder);
  if (outcome) return leaf;
  leave_own_leaf(leaf);
  return outcome.error();
}

// The kernel refuses to empty the cpuset of a group that has processes. `kind` is "cpus" or "mems".
void widen_cpuset(const std::string& folder, std::string_view kind) {
  const std::string all =
      group_file(kind == "cpus" ? "/sys/devices/system/cpu" : "/sys/devices/system/node", "possible");
  const std::string file = fmt::format("cpuset.{}", kind);
  if (!group_file(folder, file).empty()) (void)write_file_at(AT_FDCWD, folder + "/" + file, all);
}

// What would overrule the unit's settings. Ceilings that are still wanted are written again for each job.
void lift_stale_limits(const std::string& scope, const std::string& unit) {
  for (const char* kind : {"cpus", "mems"}) {
    if (group_file(unit, fmt::format("cpuset.{}", kind)).empty()) widen_cpuset(scope, kind);
  }
  for (const std::string& name : list_folder(scope).value_or({})) {
    if (!name.starts_with(kCeilingGroupPrefix)) continue;
    const std::string ceiling = fmt::format("{}/{}", scope, name);
    for (const char* file : {"memory.max", "memory.high", "memory.swap.max", "pids.max", "cpu.max"})
      (void)write_file_at(AT_FDCWD, fmt::format("{}/{}", ceiling, file), "max");
    for (const char* kind : {"cpus", "mems"}) widen_cpuset(ceiling, kind);
  }
}

std::optional<std::string> join_earlier_scope(const CgroupPlan& plan, pid_t anchor) {
  for (const std::string& scope : scopes_of(plan.own_unit).value_or({})) {
    const std::string folder = fmt::format("{}/{}", plan.base.v2_folder, scope);
    if (!write_file_at(AT_FDCWD, fmt::format("{}/{}/cgroup.procs", folder, kLeafName),
                       std::to_string(anchor)))
      continue;
    // Its last job may have ended just before.
    if (std::ranges::count(scopes_of(plan.own_unit).value_or({}), scope) == 0) continue;
    lift_stale_limits(folder, fmt::format("{}/{}", plan.base.v2_folder, plan.own_unit));
    return scope;
  }
  return std::nullopt;
}

Result<> enter_scope(CgroupPlan& plan, pid_t anchor) {
  std::optional<std::string> scope = anchor != getpid() ? join_earlier_scope(plan, anchor) : std::nullopt;
  const std::string slice = enclosing_slice(plan.own_group);
  if (!scope) scope = TRY(start_scope(anchor, slice.substr(slice.rfind('/') + 1), plan.own_unit));
  plan.base.v2_folder += "/" + *scope;
  plan.base.scope_leaf = TRY(step_into_leaf(plan.base.v2_folder));
  const std::vector<std::string> refused = TRY(copy_resource_control(plan.own_unit, *scope));
  if (!refused.empty()) log::warning("{}", describe_refusal(plan.own_unit, refused));
  return {};
}

// Makes what is missing of the group that BASE_CGROUP names.
Result<> make_named_base(const CgroupPlan& plan) {
  std::string folder = plan.mount;
  for (const std::string& name : split(plan.base.v2_folder.substr(folder.size()), "/")) {
    // This can fail above a group that was delegated to us, which then has what it needs.
    (void)enable_controllers(folder);
    folder += "/" + name;
    if (mkdir(folder.c_str(), 0755) != 0 && errno != EEXIST)
      return fail_errno("cannot create the cgroup {}", folder);
  }
  return enable_controllers(folder);
}

Result<CgroupBase> follow_plan(CgroupPlan plan, pid_t anchor) {
  CgroupBase& base = plan.base;
  base.left_group = plan.own_group;
  if (plan.route == CgroupRoute::scope) {
    TRY(enter_scope(plan, anchor));
  } else if (plan.route == CgroupRoute::named) {
    TRY(make_named_base(plan));
  } else if (plan.route == CgroupRoute::leaf) {
    base.own_leaf = TRY(step_into_leaf(base.v2_folder));
  } else if (base.kind == Enforcement::cgroup2) {
    TRY(enable_controllers(base.v2_folder));
  }
  return base;
}

}  // namespace

CgroupHost CgroupHost::current() {
  if (!privileges().makes_cgroups) return {};
  // A container may see the host's /run, but that systemd would not know our process ids.
  const bool has_systemd =
      access("/run/systemd/system", F_OK) == 0 && group_file("/proc/1", "comm") == "systemd";
  return {read_file("/proc/self/mountinfo").value_or(""), read_file("/proc/self/cgroup").value_or(""),
          has_systemd};
}

CgroupPlan plan_cgroups(const CgroupHost& host, const CgroupOptions& options,
                        const std::vector<pid_t>& ours) {
  // Inside a job, a group of ours would either escape that job's group or keep it from being moved.
  if (!options.enabled || host.own_groups.find(fmt::format("/{}", kJobGroupPrefix)) != std::string::npos)
    return {};
  const std::optional<OwnGroup> own = find_own_group(host, "");
  if (!own || !has_word(group_file(own->mount, "cgroup.controllers"), "cpuset")) return {plan_v1(host)};
  if (options.base.empty()) return plan_v2(*own, host.has_systemd, ours);
  const std::string folder = own->mount + "/" + join(split(options.base, "/"), "/");
  if (!is_writable(folder) && !is_writable(own->mount)) return {};
  return {{.kind = Enforcement::cgroup2, .v2_folder = folder}, CgroupRoute::named, own->mount};
}

Enforcement probe_enforcement(const CgroupOptions& options) {
  return plan_cgroups(CgroupHost::current(), options, {getpid()}).base.kind;
}

Result<CgroupBase> establish_cgroups(const CgroupOptions& options, const std::vector<pid_t>& ours,
                                     pid_t anchor) {
  CgroupHost host = CgroupHost::current();
  Result<CgroupBase> base = follow_plan(plan_cgroups(host, options, ours), anchor);
  if (base) return base;
  if (!options.base.empty()) {
    log::warning("cannot use BASE_CGROUP = {}, so jobs go where they would without it: {}", options.base,
                 base.error().message);
    return establish_cgroups({}, ours, anchor);
  }
  if (!host.has_systemd) return base;
  log::warning(
      "jobs get no systemd scope, so they keep only the unit's present CPU, memory and process limits: {}",
      base.error().message);
  // systemd may not answer, as during boot. Stepping into a leaf of its unit would break that unit's restart.
  host.has_systemd = false;
  return follow_plan(plan_cgroups(host, options, {}), anchor);
}

void leave_own_leaf(const std::string& leaf) {
  if (!leaf.ends_with(kLeafName)) return;
  const std::string folder = parent_path(leaf);
  if (keyed_number(group_file(folder, "cgroup.stat"), "nr_descendants") != 1) return;
  for (const std::string& controller : split(group_file(folder, "cgroup.subtree_control"))) {
    (void)write_file_at(AT_FDCWD, folder + "/cgroup.subtree_control", "-" + controller);
  }
  for (const std::string& pid : split(group_file(leaf, "cgroup.procs"))) {
    (void)write_file_at(AT_FDCWD, folder + "/cgroup.procs", pid);
  }
  rmdir(leaf.c_str());
}

Result<> enable_controllers(const std::string& folder) {
  const std::string offered = group_file(folder, "cgroup.controllers");
  const std::string enabled = group_file(folder, "cgroup.subtree_control");
  if (!has_word(offered, "cpuset")) return Error{"no cpuset controller in the cgroup " + folder, ENOENT};
  for (const std::string controller : kV2Controllers) {
    if (!has_word(offered, controller) || has_word(enabled, controller)) continue;
    Result<> written = write_file_at(AT_FDCWD, folder + "/cgroup.subtree_control", "+" + controller);
    // The kernel refuses "cpu" while real-time threads run; jobs then merely share CPUs by thread.
    if (!written && controller != "cpu") return written;
  }
  return {};
}

}  // namespace startd::guard
