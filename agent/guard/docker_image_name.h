#pragma once

#include <string_view>

namespace startd::guard {

// [HOST[:PORT]/]PATH[:TAG][@DIGEST], in at most 1024 bytes. Not an option, and not one of Podman's names for
// a file or folder of this machine, such as dir:root.
bool is_docker_image_name(std::string_view name);

}  // namespace startd::guard
