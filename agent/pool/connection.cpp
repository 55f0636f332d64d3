#include "agent/pool/connection.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>

namespace startd::pool {
namespace {

// What one connection may read before the others get their turn.
constexpr std::size_t kBytesPerTurn = std::size_t{64} << 10;

}  // namespace

Connection::Connection(loop::EventLoop& loop, Fd socket)
    : loop_(loop),
      socket_(std::move(socket)),
      io_(loop, socket_.get(), {.readable = true}, [this](auto events) { on_ready(events); }),
      deadline_(loop, std::chrono::hours(1), [this] {
        close({"the peer did not respond in time", ETIMEDOUT});
      }) {
  deadline_.cancel();
}

void Connection::handle(OnMessage on_message, OnClosed on_closed) {
  on_message_ = std::move(on_message);
  on_closed_ = std::move(on_closed);
  on_sent_ = {};
  clear_deadline();
}

void Connection::send(const wire::MessageWriter& message) {
  if (write_error_) return;
  if (auto framed = framer_.send(message); !framed) write_error_ = framed.error();
  flush();
}

void Connection::flush() {
  while (!write_error_ && unsent_bytes() > 0) {
    const std::string_view bytes = framer_.unsent();
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (count < 0) {
      write_error_ = fail_errno("cannot send");
    } else {
      framer_.mark_sent(count);
      traffic_.written += count;
    }
  }
  framer_.shrink();
  watch();
}

void Connection::when_sent(loop::Callback callback) {
  on_sent_ = std::move(callback);
  watch();
}

void Connection::set_deadline(std::chrono::seconds delay) {
  if (socket_) deadline_.restart(delay);
}

void Connection::watch() {
  io_.want({.readable = true, .writable = write_error_ || on_sent_ || unsent_bytes() > 0});
}

// Writing comes first: a peer may close as soon as it has read our last message, and that was still sent.
void Connection::on_ready(loop::IoWatch::Events events) {
  if (events.writable) flush();
  if (on_sent_ && !write_error_ && unsent_bytes() == 0) {
    const auto alive = lifetime_.watch();
    std::exchange(on_sent_, {})();
    if (!alive) return;
    watch();
  }
  if (events.readable) return receive();
  if (write_error_) close(Error(*write_error_));
}

void Connection::read_next_whole(std::function<void(wire::MessageExtent)> before_reading) {
  before_reading_ = std::move(before_reading);
}

void Connection::resume(const wire::CipherState& cipher) {
  framer_.resume(cipher);
  wake_at(1);  // that process may have been waiting for more than will come
}

void Connection::wake_at(std::size_t bytes) {
  const auto low_water = static_cast<int>(bytes);
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVLOWAT, &low_water, sizeof low_water);
}

bool Connection::awaits_whole_message(std::span<char> buffer) {
  const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), MSG_PEEK);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return true;
  const std::string_view seen(buffer.data(), std::max<ssize_t>(count, 0));
  const std::optional<wire::MessageExtent> extent = wire::extent_of_message(seen);
  // Being woken without more bytes means that none will come until these are read.
  if (!extent && seen.size() > peeked_ && seen.size() < buffer.size()) {
    peeked_ = seen.size();
    wake_at(peeked_ + 1);
    return true;
  }
  if (std::exchange(peeked_, 0) > 0) wake_at(1);
  const auto report = std::exchange(before_reading_, {});
  if (extent) report(*extent);
  return false;
}

void Connection::receive() {
  std::array<char, kBytesPerTurn> buffer;
  if (before_reading_ && awaits_whole_message(buffer)) return;
  const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), 0);
  if (count == 0) return close({"the peer closed the connection", EPIPE});
  if (count < 0 && errno != EAGAIN && errno != EINTR) return close(fail_errno("cannot receive"));
  if (count < 0) return;
  traffic_.read += count;
  input_.append(buffer.data(), count);
  deliver();
}

// One message at a time, because a handler may switch encryption on for the next.
void Connection::deliver() {
  const auto alive = lifetime_.watch();
  std::string_view unread = input_;
  while (true) {
    const Result<bool> complete = framer_.decode(unread);
    if (!complete) return close(complete.error());
    if (!*complete) break;
    if (!on_message_) return close(fail("the peer spoke out of turn"));
    const OnMessage report = on_message_;
    report(framer_.take_message());
    if (!alive) return;
  }
  if (unread.size() < input_.size()) std::string(unread).swap(input_);
}

void Connection::close(const Error& why) {
  io_ = {};
  deadline_.cancel();
  socket_.reset();
  write_error_ = why;
  if (const OnClosed report = std::exchange(on_closed_, {})) report(why);
}

}  // namespace startd::pool
