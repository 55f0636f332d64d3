// The record of finished jobs: one JSON object per line, after a line that names the format's version.
#pragma once

#include <string>
#include <vector>

#include "probes/base/rotating_file.h"
#include "slots/classad/ad.h"

namespace startd::daemon {

class History {
 public:
  explicit History(const std::string& folder);
  void add(const classad::Ad& job);

 private:
  RotatingFile file_;
  bool failing_ = false;
};

// The last `count` jobs, oldest first. Lines that cannot be read are named in the log and left out.
Result<std::vector<classad::Ad>> read_history(const std::string& folder, std::size_t count);

}  // namespace startd::daemon
