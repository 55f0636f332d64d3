#include "agent/loop/async_channel.h"

namespace startd::loop {

AsyncChannel::AsyncChannel(EventLoop& loop, Channel channel, OnMessage on_message, OnClosed on_closed)
    : channel_(std::move(channel)),
      on_message_(std::move(on_message)),
      on_closed_(std::move(on_closed)),
      io_(loop, channel_.fd(), {.readable = true, .writable = channel_.has_unsent()},
          [this](IoWatch::Events events) { on_ready(events); }) {}

void AsyncChannel::send(const Fields& fields, std::vector<Fd> fds) {
  if (write_error_) return;
  if (auto sent = channel_.send(fields, std::move(fds)); !sent) write_error_ = sent.error();
  watch();
}

void AsyncChannel::close_when_sent() {
  closing_ = true;
  watch();
}

void AsyncChannel::watch() {
  io_.want({.readable = !closing_, .writable = closing_ || write_error_ || channel_.has_unsent()});
}

void AsyncChannel::on_ready(IoWatch::Events events) {
  if (!write_error_ && channel_.has_unsent()) {
    if (auto flushed = channel_.flush(); !flushed) write_error_ = flushed.error();
  }
  if (closing_) {
    if (write_error_ || !channel_.has_unsent()) close(write_error_.value_or(Error{"closed", EPIPE}));
    return;
  }
  watch();
  if (!events.readable && !write_error_) return;

  auto received = channel_.receive();
  if (!received) return close(received.error());
  if (*received) return OnMessage(on_message_)(std::move(**received));
  if (write_error_) close(Error(*write_error_));
}

void AsyncChannel::close(const Error& why) {
  io_ = {};
  write_error_ = why;
  if (auto report = std::exchange(on_closed_, {})) report(why);
}

}  // namespace startd::loop
