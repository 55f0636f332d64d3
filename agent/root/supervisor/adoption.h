// Checks that a process which the daemon asks us to adopt is what the daemon says.
#pragma once

#include "agent/root/supervisor/supervisor_link.h"

namespace startd::root {

// Handles that keep naming these processes even if their ids are reused.
struct Adoptee {
  Fd process;
  Fd parent;
};

// Both must belong wholly to the given user, who is not root, and the process must not be a job's already.
Result<Adoptee> verify_adoption(const Adoption& adoption);

}  // namespace startd::root
