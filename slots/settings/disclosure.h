// Which knobs may be told over the network.
//
// A configuration can hold passwords under any name, and any job can authenticate to its own node. So only an
// administrator learns more than the kind of thing that slot ads show, and no peer what looks like a secret.
#pragma once

#include <string_view>

#include "probes/base/result.h"
#include "slots/config/config.h"

namespace startd::config {

enum class Audience { anyone, administrator };

// Must not outlive its Config.
class Disclosure {
 public:
  explicit Disclosure(const Config& config);

  // A failure says why the knob is withheld.
  Result<> check(std::string_view name, Audience audience) const;

 private:
  bool is_public(std::string_view name) const;

  const Config& config_;
  NameSet published_;
};

}  // namespace startd::config
