// A Channel on the event loop.
//
// Callbacks come from the loop, never from inside send(), and may destroy the AsyncChannel. Messages that
// the peer sent before it closed are all delivered before `on_closed`, which is called once.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "agent/loop/event_loop.h"
#include "probes/base/channel.h"

namespace startd::loop {

class AsyncChannel {
 public:
  using OnMessage = std::function<void(ChannelMessage)>;
  using OnClosed = std::function<void(const Error&)>;

  AsyncChannel(EventLoop& loop, Channel channel, OnMessage on_message, OnClosed on_closed);
  AsyncChannel(const AsyncChannel&) = delete;
  AsyncChannel& operator=(const AsyncChannel&) = delete;

  // Writes what the socket takes now, and the rest later. A failure shows as `on_closed`.
  void send(const Fields& fields, std::vector<Fd> fds = {});
  bool has_unsent() const { return channel_.has_unsent(); }
  // Calls `on_closed`, with the code EPIPE, as soon as all has been written. Nothing more is received.
  void close_when_sent();
  Result<PeerCredentials> peer() const { return channel_.peer(); }

 private:
  void on_ready(IoWatch::Events events);
  void watch();
  void close(const Error& why);

  Channel channel_;
  OnMessage on_message_;
  OnClosed on_closed_;
  bool closing_ = false;
  std::optional<Error> write_error_;
  IoWatch io_;
};

}  // namespace startd::loop
