// Paths as a job in a container means them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/guard/container_spec.h"
#include "probes/base/result.h"

namespace startd::guard {

// Absolute, without "." or "..", and free of what parts the fields of a runtime's mount options.
bool can_be_mounted(std::string_view path);
// FROM[:TO[:OPTIONS]]
Bind parse_bind(std::string_view text);

// Where `name` leads on this machine, without links. It is relative to the sandbox, or absolute. Fails with
// EACCES if the container has something else there, or nothing.
Result<std::string> resolve_in_view(const ContainerView& view, std::string_view name);

// That of the job whose supervisor this process is, or was forked from. It is to a worker what the job's
// mount namespace is: the limit of where links lead.
std::optional<ContainerView>& view_of_this_job();

}  // namespace startd::guard
