// The sending side of a file transfer: the job's output, from the sandbox to URLs and to the shadow.
#pragma once

#include <optional>

#include "agent/job/transfer/output_files.h"
#include "agent/job/transfer/transfer_link.h"

namespace startd::job {

// Starts after the transfer key was sent. Fails if the connection does, or the peer breaks the protocol.
Result<std::optional<TransferFailure>> send_output(wire::BlockingStream& stream, const OutputFiles& output,
                                                   const TransferContext& context);

}  // namespace startd::job
