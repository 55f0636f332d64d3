// What the configuration says about a pool job's account and its transfers.
#pragma once

#include "agent/daemon/services.h"
#include "agent/job/account.h"
#include "agent/job/transfer/worker_task.h"
#include "slots/carving/allocation.h"

namespace startd::daemon {

job::AccountOptions account_options(const config::Settings& of_node, const slots::Allocation& slot);
job::TransferOptions transfer_options(const Services& services, const slots::Allocation& slot);
// Without what only plugins need, unless the job names a URL for its output.
job::TransferOptions output_options(const Services& services, const slots::Allocation& slot,
                                    const classad::Ad& job);

}  // namespace startd::daemon
