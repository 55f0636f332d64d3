// From the configuration, a slot and a pool job's ad to what the launcher and the worker are given.
#pragma once

#include <variant>

#include "agent/daemon/services.h"
#include "agent/guard/job_spec.h"
#include "agent/job/account.h"
#include "agent/job/job_command.h"
#include "agent/job/transfer/worker_task.h"
#include "slots/carving/allocation.h"

namespace startd::daemon {

// The daemon's environment, without what systemd and our configuration told the daemon itself.
Environment inheritable_environment();
// Each is NAME=value.
void add_assignments(Environment& environment, const std::vector<std::string>& assignments);

job::AccountOptions account_options(const config::Settings& settings, const slots::Allocation& slot);
job::TransferOptions transfer_options(const Services& services);

struct JobPlace {
  const slots::Allocation& allocation;
  const classad::Ad& slot_ad;
  const job::JobSite& site;
  const std::string& home;
};

std::variant<job::JobCommand, job::Hold> command_of(const node::Node& node, const classad::Ad& job,
                                                    const JobPlace& place);
// Borrowed CPUs are the caller's to add.
guard::JobSpec spec_of(const Services& services, const job::JobCommand& command, const classad::Ad& job,
                       const JobPlace& place);

}  // namespace startd::daemon
