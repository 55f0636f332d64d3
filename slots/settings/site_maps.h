// Reads the maps for `userMap()` that STARTD_CLASSAD_USER_MAP_NAMES lists, from files and knobs.
#pragma once

#include <string_view>
#include <vector>

#include "probes/base/result.h"
#include "slots/classad/user_maps.h"
#include "slots/config/config.h"

namespace startd::config {

inline constexpr std::string_view kUserMapNames = "STARTD_CLASSAD_USER_MAP_NAMES";

struct SiteMaps {
  classad::UserMaps maps;
  std::vector<Finding> findings;  // one for each map that is left out

  // Fails if a map could not be read or parsed.
  Result<> check() const;
};

SiteMaps read_site_maps(const Config& config);
// Reads them and puts them in force for this process, or fails.
Result<> use_site_maps(const Config& config);

}  // namespace startd::config
