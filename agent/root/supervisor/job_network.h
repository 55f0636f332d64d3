// A network namespace that has only a loopback. The supervisor and its workers stay outside.
#pragma once

#include <functional>

#include "probes/base/fd.h"
#include "probes/base/result.h"

namespace startd::root {

Result<Fd> make_job_network();
// For a child. With -1, it stays where it is.
Result<> enter_network(int network);
// The sockets and processes that `step` makes stay in that network.
Result<> in_network(int network, const std::function<Result<>()>& step);
// Sends an unbound TCP socket of that network over the Unix socket `to`.
Result<> lend_socket(int network, Fd to);

}  // namespace startd::root
