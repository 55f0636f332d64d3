// Which knobs may be told over the network.
//
// A configuration can hold passwords under any name, and says where keys lie and who is let in. So an
// anonymous peer learns only the kind of thing that slot ads show, and no peer what looks like a secret.
#pragma once

#include <string_view>

#include "probes/base/result.h"
#include "slots/config/config.h"

namespace startd::config {

enum class Audience { anonymous, authenticated };

// A failure says why the knob is withheld.
Result<> check_disclosure(const Config& config, std::string_view name, Audience audience);

}  // namespace startd::config
