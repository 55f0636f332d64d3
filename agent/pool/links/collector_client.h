// Keeps one collector's copy of one daemon's ads up to date.
//
// It only notes which ads have changed, and fetches each when the connection can take it. An ad that keeps
// changing is sent with growing pauses, up to a second; the first change after a calm goes out at once.
// The master and the startd have a connection each, because a collector closes one that carries an ad for
// which the token is not good.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "agent/pool/links/publisher.h"
#include "agent/pool/links/standing_link.h"

namespace startd::pool {

class CollectorClient {
 public:
  CollectorClient(LinkContext& context, std::string peer, wire::Address address, Daemon daemon,
                  const Publisher& publisher);

  StandingLink& link() { return link_; }

  void slot_changed(const std::string& name);
  // Nothing is sent before the first call of this.
  void everything_changed();
  // `done` is called from the loop, once the collector has read the withdrawals or cannot be told.
  void withdraw(std::function<void()> done);

 private:
  // By slot name. The daemon's own ad has the empty name, and so goes first.
  struct Item {
    void note_sent(loop::Clock::time_point now);

    bool is_stale = true;
    std::string advertised_as;  // empty if the collector does not have it
    std::int64_t sequence = 0;
    loop::Clock::time_point sent_at;
    loop::Duration pause{};
  };

  int update_command() const;
  int invalidate_command() const;
  int opening_command() const;
  void on_connected();
  void mark_all_stale();
  void pump();
  // How soon there will be more to send, if anything is left.
  std::optional<loop::Duration> send_due_ads(const Connection& connection);
  // False if there is no such ad any more.
  bool send_update(const std::string& name, Item& item);
  void send_withdrawal(const std::string& name, const Item& item);
  void sweep_earlier_ads();
  wire::MessageWriter begin_message(int command);
  void finish_withdrawal();

  Daemon daemon_;
  const Publisher& publisher_;
  std::map<std::string, Item> items_;
  bool may_send_ = false;
  bool is_leaving_ = false;
  bool is_opening_ = false;  // the handshake has named the next message's command
  bool has_swept_ = false;
  std::function<void()> on_withdrawn_;
  loop::Timer pump_;
  StandingLink link_;
};

}  // namespace startd::pool
