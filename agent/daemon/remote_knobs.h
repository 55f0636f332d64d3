// The knobs that condor_config_val -set and -rset have changed.
//
// They come from the network, so only the daemon applies them: the keeper, which is root, never reads one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/pool/server/requests.h"
#include "slots/settings/settings.h"

namespace startd::daemon {

class RemoteKnobs {
 public:
  RemoteKnobs() = default;
  // Reads the persistent ones: ours in the spool, or else those that HTCondor's startd has left.
  RemoteKnobs(const config::Settings& settings, const std::string& spool);

  // A failure says why it is refused, and changes nothing.
  Result<> change(const config::Settings& settings, const pool::KnobChange& change);
  // With the changes that these settings enable. If they no longer compile, without, and the log says so.
  config::Settings applied_to(config::Settings settings) const;

 private:
  using Values = std::map<std::string, std::string, LessNocase>;

  void read_lines(const std::string& path);
  Result<config::Settings> try_on(const config::Settings& settings) const;

  std::string path_;
  Values persistent_;
  Values runtime_;
};

}  // namespace startd::daemon
