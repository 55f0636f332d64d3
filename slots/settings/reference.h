// The knob reference, made from the knob table.
#pragma once

#include <string>

namespace startd::config {

// The Markdown of docs/admin/knobs.md.
std::string knob_reference();

}  // namespace startd::config
