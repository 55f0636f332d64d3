// This node's ads as the pool sees them: the daemon's own, with our address and without secrets.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/pool/links/ad_source.h"
#include "agent/pool/server/session_table.h"
#include "agent/pool/wire/address.h"

namespace startd::pool {

// The shared-port name in the master's address. Tools send some commands alike to a master and to a startd.
inline constexpr std::string_view kMasterSocketName = "master";

class Publisher {
 public:
  explicit Publisher(AdSource& source);

  void set_address(const wire::Address& address);
  const std::string& address(Daemon daemon) const { return addresses_[static_cast<std::size_t>(daemon)]; }
  std::int64_t start_time() const { return start_time_; }

  // Empty for none.
  void set_capability(Daemon daemon, std::string text);
  // For collectors only, which show it to administrators alone.
  classad::Ad capability_ad(Daemon daemon) const;

  std::vector<std::string> slot_names() const { return source_.slot_names(); }
  // `private_extras` comes back as the whole private ad.
  std::optional<SlotAdvert> slot(const std::string& name) const;
  std::optional<classad::Ad> daemon_ad(Daemon daemon) const;

 private:
  void stamp(classad::Ad& ad, Daemon daemon) const;

  AdSource& source_;
  std::int64_t start_time_;
  std::array<std::string, 2> addresses_;
  std::array<std::string, 2> capabilities_;
};

}  // namespace startd::pool
