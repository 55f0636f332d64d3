#include "agent/local/slot_grant.h"

#include <algorithm>

#include "probes/base/user_name.h"
#include "slots/sizing/gpus.h"
#include "slots/sizing/job_environment.h"

namespace startd::local {
namespace {

// HTCondor's "new" syntax: single quotes group words, and a doubled one stands for itself.
std::string quote_arguments(const std::vector<std::string>& command) {
  std::vector<std::string> words(command.begin() + 1, command.end());
  for (std::string& word : words) {
    if (!word.empty() && word.find_first_of(" \t\r\n'") == std::string::npos) continue;
    std::string quoted = "'";
    for (const char c : word) quoted.append(c == '\'' ? 2 : 1, c);
    word = quoted + "'";
  }
  return join(words, " ");
}

std::int64_t requested_mib(const RunRequest& request) {
  return (request.memory_bytes.value_or(0) + kMiB - 1) / kMiB;
}

}  // namespace

classad::Ad local_job_ad(const RunRequest& request) {
  classad::Ad ad;
  ad.set("MyType", "Job");
  ad.set("Cmd", request.command.front());
  ad.set("Arguments", quote_arguments(request.command));
  if (const auto owner = request.user.empty() ? user_name(request.uid) : request.user)
    ad.set("Owner", *owner);
  ad.set("RequestCpus", request.cpus);
  if (request.memory_bytes) ad.set("RequestMemory", requested_mib(request));
  if (request.gpus > 0) ad.set("RequestGPUs", request.gpus);
  return ad;
}

slots::Request local_slot_request(const config::Settings& settings, const RunRequest& request) {
  slots::Request wanted{
      .amounts = {.cpus = request.cpus, .memory_mib = requested_mib(request)},
      .movable = node::may_be_moved(settings, local_job_ad(request), request.can_be_movable),
      .portable_mib = slots::kUnmeasuredMib};
  if (request.gpus > 0) wanted.amounts.custom.emplace(slots::kGpus, request.gpus);
  return wanted;
}

SlotGrant local_slot_grant(const node::Node& node, const slots::SlotManager& manager,
                           const slots::Allocation& slot, const RunRequest& request) {
  SlotGrant grant{.slot_name = slot.name,
                  .guard = node::make_guard(node, slot, local_job_ad(request), request.can_be_movable),
                  .cgroups = node::cgroup_options(node.settings),
                  .thread_variables = node.settings.jobs.thread_count_variables,
                  .numa_nodes = manager.numa_nodes_of(slot.cpus)};
  const slots::Inventory& inventory = node.layout->inventory;
  // A GPU that we cannot find, and so cannot grant, stays the user's own business.
  if (std::ranges::none_of(inventory.resources, &slots::CustomResource::is_named)) return grant;
  for (const auto& [name, value] : slots::device_environment(inventory, slot.devices))
    guard::set_variable(grant.environment, name, value);
  grant.gpu_handles = slots::gpu_handles(inventory, slot.devices);
  if (const auto gpus = slot.devices.find(slots::kGpus); gpus != slot.devices.end())
    grant.gpus = gpus->second;
  return grant;
}

}  // namespace startd::local
