// Whether a job would miss anything if setuid programs gained no privileges.
#pragma once

#include <string>

namespace startd::guard {

// `name` is found through PATH. File capabilities count too.
bool gains_privileges(const std::string& name);

// Whether this host's container runtimes or FUSE depend on such a program. Looks only once.
bool has_setuid_container_helpers();

}  // namespace startd::guard
