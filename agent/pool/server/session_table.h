// The security sessions that peers may resume: those of claims, of administrators, and negotiated ones.
//
// A resumed command without a payload carries no proof of the key, and the session's id crosses the network
// in the clear. So only an administrator's capability admits such a command, and only the first time that its
// id is seen; the capability is then replaced.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "agent/loop/event_loop.h"
#include "agent/pool/server/access_policy.h"
#include "agent/pool/wire/claim_id.h"

namespace startd::pool {

// The two HTCondor daemons that we stand in for.
enum class Daemon { startd, master };

struct Session {
  enum class Kind { claim, capability, negotiated, owner };

  Kind kind = Kind::claim;
  std::string key;
  Principal principal;                 // without its address
  std::optional<wire::ClaimId> claim;  // of a claim, or of a job's owner
  std::string run;                     // the run of a job that its owner may visit
  Daemon daemon = Daemon::startd;      // of a capability
  bool was_seen_before = false;        // of a capability
  std::int64_t command = 0;            // the only one of a negotiated session
};

// What the owner of a job gets from the schedd, for condor_tail and condor_ssh_to_job. `run` names one run of
// one job. The key follows from the claim's, so it needs no storing and tells nothing about that.
wire::ClaimId owner_ticket(const wire::ClaimId& claim, std::string_view run);

class SessionTable {
 public:
  static constexpr std::chrono::seconds kClaimLinger{120};
  static constexpr std::size_t kMaxLingeringClaims = 2048;
  static constexpr std::size_t kMaxOldCapabilities = 8;
  static constexpr std::size_t kMaxNegotiatedSessions = 256;

  // `on_spent` is called when the newest capability of a daemon has been used; it should renew it.
  explicit SessionTable(std::function<void(Daemon)> on_spent) : on_spent_(std::move(on_spent)) {}

  // Looking a capability up spends it.
  std::optional<Session> resume(const std::string& id);

  void admit_claim(const wire::ClaimId& claim);
  void retire_claim(const wire::ClaimId& claim);
  // The admitted, unretired claim with exactly this id.
  std::optional<wire::ClaimId> live_claim(std::string_view text) const;

  // Earlier ones stay valid for a while, because collectors and tools may still have them.
  void add_capability(Daemon daemon, const wire::ClaimId& capability, std::chrono::seconds lifetime);
  void drop_capabilities() { capabilities_ = {}; }

  void add_negotiated(std::string id, Session session, std::chrono::seconds lifetime);
  void drop_negotiated(std::string_view id);
  void drop_all_negotiated() { negotiated_.clear(); }

 private:
  struct Claim {
    wire::ClaimId id;
    std::optional<loop::Clock::time_point> expires;  // once retired
    std::string key;                                 // derived at its first use
  };
  struct Timed {
    std::string id;
    Session session;
    loop::Clock::time_point expires;
  };

  static Timed* find_timed(std::deque<Timed>& sessions, std::string_view id);
  std::optional<Session> resume_owner(std::string_view id) const;
  void forget_old_claims();

  std::function<void(Daemon)> on_spent_;
  std::map<std::string, Claim, std::less<>> claims_;
  std::deque<std::string> retired_;  // oldest first, like the next two
  std::array<std::deque<Timed>, 2> capabilities_;
  std::deque<Timed> negotiated_;
};

}  // namespace startd::pool
