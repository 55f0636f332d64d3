// The parent of a local job. It leaves the caller's session, so the terminal neither stops nor ends it.
//
// It sends the caller "traces", then "started", and at last "status" with "cpus". The caller sends "signal".
#pragma once

#include <csignal>

#include "agent/local/local_job.h"
#include "probes/base/channel.h"

namespace startd::local {

// What the caller was started with, and the job is to inherit.
struct CallerSignals {
  sigset_t mask;
  struct sigaction on_child;

  void restore() const;
};

// Call it in a new process.
[[noreturn]] void watch_local_job(const LocalJob& job, SlotHold& hold, Channel caller,
                                  const CallerSignals& signals);

}  // namespace startd::local
