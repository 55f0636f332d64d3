// A connection to a collector or a broker that we keep open: authenticated by token, and opened again with
// growing pauses whenever it fails. Each new state of affairs is logged once.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/pool/links/dial.h"
#include "agent/pool/links/link_status.h"

namespace startd::pool {

// What all links share. It outlives them.
struct LinkContext {
  loop::EventLoop& loop;
  PoolOptions options;
  std::shared_ptr<const wire::Keyring> keyring;
  // Neither may destroy a link.
  std::function<void()> credentials_wanted;
  std::function<void()> status_changed;
  std::shared_ptr<const Fd> token_file;  // as in Credentials
};

inline wire::ClientMethods client_methods(const SecurityOptions& security) {
  return {.allowed = wire::parse_methods(security.access.client.methods),
          .uid_domain = security.uid_domain,
          .checks_host = !security.tls.skips_host_check,
          .claimed_name = security.claimed_name};
}

// The status, with advice, after an attempt to connect for this command has ended in this way.
LinkStatus describe_link(const PoolOptions& options, const std::string& peer, int command,
                         const Result<Dialled>& outcome);

class StandingLink {
 public:
  struct Events {
    std::function<int()> opening_command;
    std::function<void()> connected;  // the opening command's payload is due
    Connection::OnMessage message;    // may be empty
    std::function<void()> lost;       // may be empty
  };

  StandingLink(LinkContext& context, std::string peer, wire::Address address, LinkStatus::Role role,
               Events events);
  StandingLink(const StandingLink&) = delete;
  StandingLink& operator=(const StandingLink&) = delete;

  // Null while there is none.
  Connection* connection() const { return connection_.get(); }
  int opened_with() const { return command_; }
  const std::string& peer_version() const { return peer_version_; }
  const LinkStatus& status() const { return status_; }

  // Cuts a pause short.
  void retry_now();
  void drop(const Error& why);
  // Makes no further attempt, and says nothing when the connection ends.
  void stop_retrying();

 private:
  void dial();
  void on_dialled(Result<Dialled> outcome);
  void pause_before_retry(loop::Duration longest);
  void set_status(LinkStatus status);

  LinkContext& context_;
  wire::Address address_;
  Events events_;
  LinkStatus status_;
  int command_ = 0;
  std::string peer_version_;
  bool retries_ = true;
  loop::Duration pause_{};
  loop::Clock::time_point connected_at_;
  std::unique_ptr<Dial> dial_;
  std::unique_ptr<Connection> connection_;
  loop::Timer retry_;
};

}  // namespace startd::pool
