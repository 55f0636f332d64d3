// A supervisor's process. After a job that ran and left nothing behind, it stands by for the next one of its
// series.
#pragma once

#include "agent/root/supervisor/supervisor.h"

namespace startd::root {

// Call it in a new process. Exits with 0 only if nothing is left to sweep.
[[noreturn]] void supervise(const SupervisorSetup& setup, Assignment job);
// False if that supervisor has stopped waiting.
bool hand_over(Channel& idle_supervisor, const Assignment& job);

}  // namespace startd::root
