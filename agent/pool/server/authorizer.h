// Names a peer and decides whether it may use a level, without blocking: accounts and host names are looked
// up on a thread, and only where the answer depends on them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "agent/loop/background.h"
#include "agent/pool/auth/server_handshake.h"
#include "agent/pool/server/access_policy.h"
#include "agent/pool/wire/socket.h"

namespace startd::pool {

inline bool is_same_host(const wire::Ip& own_end, const wire::Ip& peer) {
  return peer == own_end || peer.is_loopback();
}

class Authorizer {
 public:
  struct Ruling {
    Principal principal;
    bool granted = false;
  };
  using Done = std::function<void(Ruling)>;

  explicit Authorizer(loop::EventLoop& loop) : loop_(loop) {}

  // On failure nothing changes.
  Result<> configure(const SecurityOptions& options);
  void set_keyring(std::shared_ptr<const wire::Keyring> keyring) { keyring_ = std::move(keyring); }

  // How a peer may authenticate for a command of this level.
  wire::Offer offer(Level level, const wire::IpPort& own_end, const wire::Ip& peer) const;

  // Runs a handshake's errand on a thread, for as long as `lookup` is kept. Fails if too many are running.
  Result<> run_errand(wire::Errand errand, loop::Background& lookup, loop::Callback done);

  // `done` is called at once, or later for as long as `lookup` is kept. With `uid`, that account is the user.
  void rule(Level level, Principal principal, std::optional<uid_t> uid, loop::Background& lookup, Done done);
  // Those above READ, of a principal that a ruling has been asked about all levels of.
  std::vector<Level> levels_of(const Principal& principal) const;

 private:
  struct KnownHost {
    std::set<std::string> patterns;
    loop::Clock::time_point expires;
  };

  std::vector<std::int64_t> methods_for(Level level) const;
  void look_up(Level level, Principal principal, std::optional<uid_t> uid, loop::Background& lookup,
               Done done);

  loop::EventLoop& loop_;
  SecurityOptions options_;
  AccessPolicy policy_;
  std::shared_ptr<const wire::Keyring> keyring_;
  std::map<std::pair<wire::Ip, std::string>, KnownHost> known_hosts_;
  int configurations_ = 0;
  // Each running look-up holds one of these, even after its connection has gone.
  std::shared_ptr<char> stranger_lookups_ = std::make_shared<char>();
  std::shared_ptr<char> invited_lookups_ = std::make_shared<char>();
  std::shared_ptr<char> errands_ = std::make_shared<char>();
};

}  // namespace startd::pool
