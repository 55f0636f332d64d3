#include "agent/guard/environment.h"

#include <algorithm>

namespace startd::guard {
namespace {

auto is_entry_for(std::string_view name) {
  return [name](std::string_view entry) {
    return entry.starts_with(name) && entry.substr(name.size(), 1) == "=";
  };
}

}  // namespace

void set_variable(Environment& environment, std::string_view name, std::string_view value) {
  std::string entry = fmt::format("{}={}", name, value);
  std::erase_if(environment, is_entry_for(name));
  environment.push_back(std::move(entry));
}

Environment with_variables(Environment environment, const Environment& more) {
  for (const std::string_view entry : more) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string_view::npos)
      set_variable(environment, entry.substr(0, equals), entry.substr(equals + 1));
  }
  return environment;
}

void add_missing(Environment& environment, const Environment& defaults) {
  for (const std::string_view entry : defaults) {
    if (std::ranges::none_of(environment, is_entry_for(entry.substr(0, entry.find('=')))))
      environment.emplace_back(entry);
  }
}

// Open MPI 4 reads OMPI_MCA_*, and 5 PRTE_MCA_*. More ranks than CPUs are allowed, since that works on a node
// that does not pin.
Environment parallel_runtime_defaults(int cpu_count, const CpuSet& cpus) {
  const bool counts_cores = cpu_count < cpus.size();
  if (counts_cores)
    return {"OMPI_MCA_rmaps_base_oversubscribe=1", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe"};
  return {"OMPI_MCA_rmaps_base_oversubscribe=1", "OMPI_MCA_hwloc_base_use_hwthreads_as_cpus=1",
          "PRTE_MCA_prte_set_default_slots=hwthreads",
          "PRTE_MCA_rmaps_default_mapping_policy=:hwtcpus:oversubscribe", "MKL_DYNAMIC=false"};
}

void set_cpu_variables(Environment& environment, const std::vector<std::string>& thread_variables,
                       int cpu_count, const CpuSet& cpus, bool keep_existing) {
  const std::string count = std::to_string(cpu_count);
  for (const std::string& name : thread_variables) {
    if (keep_existing && std::any_of(environment.begin(), environment.end(), is_entry_for(name))) continue;
    set_variable(environment, name, count);
  }
  set_variable(environment, "AGENT_CPUS", count);
  set_variable(environment, "AGENT_CPU_LIST", cpus.to_string());
}

}  // namespace startd::guard
