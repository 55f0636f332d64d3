// How `agent run` gets its slot: from the daemon if one runs, else from the per-user ledger.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/local/local_job.h"
#include "agent/node/job_guard.h"

namespace startd::local {

struct RunRequest {
  int cpus = 1;
  std::optional<std::int64_t> memory_bytes;
  int gpus = 0;
  std::vector<std::string> command;
  uid_t uid = 0;
  std::string user;  // its name; if empty, it is looked up, which may block
  bool wait = true;
  bool can_be_movable = true;  // false: it must neither be moved nor borrow
};

struct SlotGrant {
  std::string slot_name;
  guard::Guard guard;
  guard::CgroupOptions cgroups;
  std::vector<std::string> thread_variables;
  guard::Environment environment;  // further variables, such as CUDA_VISIBLE_DEVICES
  CpuSet numa_nodes;
  std::vector<std::string> gpus;
  std::vector<std::string> gpu_handles;  // to measure them
  std::unique_ptr<SlotHold> hold;
};

// Told why the request has to wait, such as "needs 2 CPUs, 1 is free", and again when that changes.
using WaitNotice = std::function<void(const std::string& reason)>;

// A source of slots is a function of this shape, which blocks until the slot is granted:
//   Result<SlotGrant> acquire(..., const RunRequest&, const WaitNotice&)

// The ad of a local job before it has a slot, over which ASSIGN_CPU_AFFINITY and the like are evaluated.
classad::Ad local_job_ad(const RunRequest& request);
slots::Request local_slot_request(const config::Settings& settings, const RunRequest& request);
// All but the hold.
SlotGrant local_slot_grant(const node::Node& node, const slots::SlotManager& manager,
                           const slots::Allocation& slot, const RunRequest& request);

}  // namespace startd::local
