#pragma once

#include "slots/policy/moment.h"

namespace startd::daemon {

// Its uptime counts from the machine's boot, so it means the same to the next daemon.
policy::Moment now();

}  // namespace startd::daemon
