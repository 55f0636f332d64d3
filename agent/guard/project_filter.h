// A seccomp filter against `chattr -p`, with which the owner of a file takes it out of a project's quota.
#pragma once

#include "probes/base/result.h"

namespace startd::guard {

// For this process and all that it starts. Needs CAP_SYS_ADMIN.
Result<> refuse_changes_of_project();

}  // namespace startd::guard
