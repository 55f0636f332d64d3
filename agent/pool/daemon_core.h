// This node as a member of a pool: its port, its command server, its collectors and its brokers.
//
// Nothing here blocks, and no callback comes from inside a call. Admit restored claims before the loop runs:
// a shadow that is told that its claim is unknown gives the job up. Changes of a link's status are logged.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/loop/event_loop.h"
#include "agent/pool/links/ad_source.h"
#include "agent/pool/links/link_status.h"
#include "agent/pool/options.h"
#include "agent/pool/server/requests.h"

namespace startd::pool {

// Any of these may be empty. None may destroy the DaemonCore.
struct DaemonCoreEvents {
  // address() is known, or has changed: give unclaimed slots new claim ids. Ads are sent only after this.
  std::function<void()> address_changed;
  // A peer did not take our tokens: read the files again, and call set_credentials().
  std::function<void()> credentials_wanted;
  // Store this, as a secret, and give it to the next start(), which then keeps our address behind a broker.
  std::function<void(const std::string& state)> broker_state_changed;
  std::function<void()> status_changed;
};

class DaemonCore {
 public:
  // Opens the port at once. `handler` and `ads` must outlive the result.
  static Result<std::unique_ptr<DaemonCore>> start(loop::EventLoop& loop, PoolOptions options,
                                                   const Credentials& credentials, CommandHandler& handler,
                                                   AdSource& ads, DaemonCoreEvents events,
                                                   const std::string& broker_state = {});
  ~DaemonCore();

  // Takes everything but `network`, which needs a restart. On failure nothing changes.
  Result<> reconfigure(PoolOptions options);
  void set_credentials(const Credentials& credentials);

  // Our sinful string. Before `address_changed` it is a first guess.
  const std::string& address() const;
  // The same port under the name by which tools tell `condor_off -master` from `condor_restart -startd`.
  std::string master_address() const;
  std::uint16_t port() const;
  std::vector<LinkStatus> status() const;

  // A fresh id, already admitted.
  wire::ClaimId new_claim();
  // Lets the holder of a stored id in again.
  void admit_claim(const wire::ClaimId& claim);
  // The handler hears no more of this claim. For a short while, late requests are refused in good form.
  void retire_claim(const wire::ClaimId& claim);

  // The slot is new, different or gone. Cheap: a burst of calls leads to one update.
  void slot_changed(const std::string& name);
  // Sends every ad again, and withdraws those that are gone. This also happens every update interval.
  void everything_changed();
  // Withdraws every ad for good. Calls `done` when the collectors have been told, or after `limit`.
  void withdraw(std::chrono::milliseconds limit, std::function<void()> done);

 private:
  class State;
  explicit DaemonCore(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Authenticates to one collector as the daemon would, and advertises nothing. Blocks: for `agent doctor`.
LinkStatus probe_collector(const PoolOptions& options, const std::string& collector,
                           const Credentials& credentials, std::chrono::milliseconds limit);

}  // namespace startd::pool
