// Slots for `agent run` where there is no daemon. The runs of one user share them through the ledger.
#pragma once

#include "agent/local/slot_grant.h"
#include "agent/node/node.h"

namespace startd::local {

// Waits its turn, unless the request says not to or can never fit. Before it returns, other jobs have left
// the CPUs that it grants. `node` must outlive the grant.
Result<SlotGrant> acquire_from_ledger(const node::Node& node, const RunRequest& request,
                                      const WaitNotice& notice);

}  // namespace startd::local
