// One catalog of transfer_common_input, as one file without a name. The daemon holds it open for reading, so
// no job can reach it, and nothing of it outlives the daemon.
#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "agent/job/credential_names.h"
#include "agent/job/transfer/sandbox.h"
#include "agent/job/transfer/worker_task.h"

namespace startd::job {

// Whether we speak of common input with a schedd or shadow of this version. Others send it with each job.
bool shares_common_input(std::string_view peer_version);
// The same for the shadow of this job, if it has any common input.
bool shares_common_input(const classad::Ad& job);
// They share it only with a node of 25.2 or later, which we say of ourselves to no others.
std::string version_for_common_input();

std::set<std::string> paths_in(const Sandbox& sandbox);
// Moves all out of the sandbox that was not there `before`. The result has the index as its `manifest`.
Result<> pack_common_files(const Sandbox& sandbox, const std::set<std::string>& before,
                           const CredentialNames& credentials, WorkerReport& report);
// Gives the sandbox a copy of its own.
Result<> unpack_common_files(const Sandbox& sandbox, int pack, std::string_view index);

}  // namespace startd::job
