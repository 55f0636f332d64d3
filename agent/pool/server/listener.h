// Our TCP port, on IPv4 and IPv6.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "agent/loop/event_loop.h"
#include "agent/pool/options.h"
#include "agent/pool/wire/socket.h"

namespace startd::pool {

class Listener {
 public:
  struct Events {
    std::function<void(Fd)> accepted;
    // We are out of descriptors. True if it has closed one.
    std::function<bool()> make_room;
  };

  // A failure says what to do about it.
  static Result<std::unique_ptr<Listener>> open(loop::EventLoop& loop, const NetworkOptions& options,
                                                Events events);

  std::uint16_t port() const { return port_; }
  // Where peers can reach the port now, best first. Never empty.
  const std::vector<wire::Ip>& addresses();

 private:
  struct Socket {
    Fd fd;
    loop::IoWatch watch;
  };

  Listener(loop::EventLoop& loop, NetworkOptions options, Events events)
      : loop_(loop), options_(std::move(options)), events_(std::move(events)) {}
  Result<> listen_on_all(const std::vector<wire::Ip>& ips, std::uint16_t port);
  Result<> listen_on(const wire::Ip& ip);
  void accept_from(int listener);
  void set_accepting(bool accepting);

  loop::EventLoop& loop_;
  NetworkOptions options_;
  Events events_;
  std::uint16_t port_ = 0;
  bool on_every_interface_ = false;
  std::vector<wire::Ip> addresses_;
  std::vector<std::unique_ptr<Socket>> sockets_;
  loop::Timer pause_;
};

}  // namespace startd::pool
