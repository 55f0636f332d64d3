// The top-level files of a sandbox as the input transfer left them, to tell later which ones the job changed.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "agent/job/transfer/sandbox.h"
#include "probes/base/result.h"

namespace startd::job {

class Manifest {
 public:
  static constexpr int kVersion = 1;

  // Also sets each file's time back by a nanosecond. File times move in ticks of the kernel's clock, so a
  // write in the tick of the transfer would otherwise go unseen. HTCondor sleeps for a second instead.
  static Result<Manifest> take(const Sandbox& sandbox);
  static Result<Manifest> decode(std::string_view bytes);
  std::string encode() const;

  bool is_unchanged(std::string_view name, const struct stat& status) const;

 private:
  std::map<std::string, std::string, std::less<>> stamps_;
};

}  // namespace startd::job
