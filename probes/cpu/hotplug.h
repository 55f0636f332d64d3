// Tells when CPUs of this host go offline or come back, through the kernel's uevents. Needs no privilege.
//
// A container may get no uevents, and a change of the agent's cpuset sends none, so also probe again now and
// then.
#pragma once

#include "probes/base/fd.h"
#include "probes/base/result.h"

namespace startd::probes {

class HotplugWatch {
 public:
  static Result<HotplugWatch> open();

  // Readable when the kernel has announced anything.
  int fd() const { return socket_.get(); }
  // Reads what is waiting, without blocking. True if CPUs or memory may have changed: probe the machine
  // again.
  bool take_events();

 private:
  explicit HotplugWatch(Fd socket) : socket_(std::move(socket)) {}

  Fd socket_;
};

}  // namespace startd::probes
