// One CEDAR connection on the event loop.
//
// Callbacks come from the loop, never from inside a call, and may destroy the connection or replace its
// handlers. Messages that arrived before the peer closed are delivered first. `on_closed` comes once.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "agent/loop/event_loop.h"
#include "agent/pool/wire/framer.h"
#include "probes/base/fd.h"

namespace startd::pool {

// In bytes.
struct Traffic {
  std::int64_t written = 0;
  std::int64_t read = 0;
};

class Connection {
 public:
  using OnMessage = std::function<void(wire::MessageReader)>;
  using OnClosed = std::function<void(const Error&)>;

  Connection(loop::EventLoop& loop, Fd socket);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // For a new owner: also forgets the deadline and when_sent(). Without `on_message`, a message is a failure.
  void handle(OnMessage on_message, OnClosed on_closed);
  loop::EventLoop& loop() const { return loop_; }
  int fd() const { return socket_.get(); }
  const Traffic& traffic() const { return traffic_; }

  // Whoever writes to the framer directly calls flush() afterwards.
  wire::Framer& framer() { return framer_; }
  void flush();
  // Writes what the socket takes now, and the rest later. A failure shows as `on_closed`.
  void send(const wire::MessageWriter& message);
  std::size_t unsent_bytes() const { return framer_.unsent().size(); }
  // Calls back once, as soon as nothing is unsent.
  void when_sent(loop::Callback callback);

  // Leaves the next message in the socket until all of it has come, calls back, and reads it in one step. So
  // a process that dies never leaves half of it. One of over 64 KiB is read as usual, without the call.
  void read_next_whole(std::function<void(wire::MessageExtent)> before_reading);

  // Goes on where another process has left the socket.
  void resume(const wire::CipherState& cipher);

  // Closes the connection, with ETIMEDOUT, unless it is set anew or cleared in time.
  void set_deadline(std::chrono::seconds delay);
  void clear_deadline() { deadline_.cancel(); }

 private:
  void on_ready(loop::IoWatch::Events events);
  void receive();
  bool awaits_whole_message(std::span<char> buffer);
  void wake_at(std::size_t bytes);
  void deliver();
  void watch();
  void close(const Error& why);

  loop::EventLoop& loop_;
  Fd socket_;
  wire::Framer framer_;
  Traffic traffic_;
  std::string input_;  // less than a packet
  std::optional<Error> write_error_;
  std::function<void(wire::MessageExtent)> before_reading_;
  std::size_t peeked_ = 0;
  OnMessage on_message_;
  OnClosed on_closed_;
  loop::Callback on_sent_;
  loop::IoWatch io_;
  loop::Timer deadline_;
  loop::Lifetime lifetime_;
};

}  // namespace startd::pool
