// A local process that has connected to the control socket.
#pragma once

#include <functional>
#include <string>

#include "agent/loop/async_channel.h"

namespace startd::daemon {

// Whoever owns it sets the callbacks, which may destroy it.
struct Caller {
  static constexpr std::size_t kMaxMessageBytes = 65536;

  Caller(loop::EventLoop& loop, Channel socket, PeerCredentials peer)
      : identity(std::move(peer)),
        channel(
            loop, std::move(socket),
            [this](const ChannelMessage& message) {
              if (const auto call = on_message) call(message.fields);
            },
            [this](const Error&) {
              if (const auto call = on_closed) call();
            }) {}

  PeerCredentials identity;
  std::string user;  // the account's name, or its number
  std::function<void(const Fields&)> on_message;
  std::function<void()> on_closed;
  loop::AsyncChannel channel;
};

}  // namespace startd::daemon
