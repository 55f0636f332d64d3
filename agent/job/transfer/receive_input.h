// The receiving side of a file transfer: the job's input, from the shadow into the sandbox.
#pragma once

#include <cstddef>
#include <optional>

#include "agent/job/transfer/transfer_link.h"

namespace startd::job {

// Of all names and URLs that wait for a plugin.
inline constexpr std::size_t kMaxPendingUrlBytes = std::size_t{64} << 20;

// Starts after the transfer key was sent. Fails if the connection does, or the peer breaks the protocol.
Result<std::optional<TransferFailure>> receive_input(wire::BlockingStream& stream,
                                                     const TransferContext& context);

// For a write to the sandbox that failed. `unwritten_bytes` of the input are not in it.
TransferFailure input_failure(const TransferContext& context, const Error& error,
                              std::int64_t unwritten_bytes);

}  // namespace startd::job
