#include "agent/pool/wire/blocking_stream.h"

#include <poll.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "agent/pool/auth/client_handshake.h"
#include "agent/pool/auth/server_handshake.h"
#include "agent/pool/wire/socket.h"
#include "probes/base/channel.h"

namespace startd::wire {
namespace {

using std::chrono::milliseconds;

constexpr std::size_t kQueuedBytes = std::size_t{64} << 10;
constexpr std::size_t kReadBytes = std::size_t{256} << 10;
constexpr std::size_t kInputBytes = kPacketHeaderBytes + kMaxPacketBytes;

Result<> wait_until_ready(int socket, short event, milliseconds timeout) {
  pollfd watched{.fd = socket, .events = event};
  const auto limit = static_cast<int>(std::clamp<std::int64_t>(timeout.count(), 0, INT_MAX));
  int ready = 0;
  do {
    ready = poll(&watched, 1, limit);
  } while (ready < 0 && errno == EINTR);
  if (ready < 0) return fail_errno("cannot wait for the peer");
  if (ready > 0) return {};
  return Error{fmt::format("the peer has not responded for {:g} s", limit / 1000.0), ETIMEDOUT};
}

Result<Fd> connect_within(const IpPort& peer, const Source& source, milliseconds timeout) {
  Fd socket = TRY(start_connect(peer, source));
  TRY(in_context("cannot connect to " + peer.text(), wait_until_ready(socket.get(), POLLOUT, timeout)));
  TRY(finish_connect(socket.get(), peer));
  return socket;
}

Result<Fd> connect_to_any(const Address& peer, const StreamOptions& options) {
  std::optional<Error> first_problem;
  for (const IpPort& route : TRY(resolve(peer.routes(options.private_network)))) {
    auto socket = connect_within(route, options.source, options.connect_timeout);
    if (socket) return socket;
    if (!first_problem) first_problem = socket.error();
  }
  return *first_problem;
}

}  // namespace

void warm_up() {
  const std::string key = session_key(random_bytes(1));
  Framer framer;
  (void)framer.send(key);
  framer.start_encryption(key);
  (void)framer.send(key);
}

class BlockingStream::State {
 public:
  State(Fd socket, milliseconds limit) : timeout(limit), socket_(std::move(socket)) {}

  Result<> flush() {
    while (!framer.unsent().empty()) {
      const std::string_view bytes = framer.unsent();
      const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (count >= 0) {
        framer.mark_sent(count);
      } else if (errno == EAGAIN || errno == EINTR) {
        TRY(wait_until_ready(socket_.get(), POLLOUT, timeout));
      } else {
        return fail_errno("cannot send to the peer");
      }
    }
    return {};
  }

  Result<> await_message() {
    TRY(flush());
    while (!TRY(framer.decode(unread_))) TRY(read_more());
    return {};
  }

  Result<MessageReader> receive() {
    TRY(await_message());
    return framer.take_message();
  }

  Result<> discard_until_closed() {
    TRY(flush());
    while (true) {
      unread_ = {};
      const Result<> read = read_more();
      if (!read) return read.error().code == ETIMEDOUT ? read : Result<>();
    }
  }

  Framer framer;
  milliseconds timeout;
  int command = 0;

 private:
  // What is unread is less than one packet, so there is always room.
  Result<> read_more() {
    const std::size_t kept = unread_.size();
    if (kept > 0 && unread_.data() != input_.get()) std::memmove(input_.get(), unread_.data(), kept);
    unread_ = {input_.get(), kept};
    while (true) {
      const ssize_t count =
          recv(socket_.get(), &input_[kept], std::min(kReadBytes, kInputBytes - kept), MSG_DONTWAIT);
      if (count > 0) {
        unread_ = {input_.get(), kept + count};
        return {};
      }
      if (count == 0) return Error{"the peer closed the connection", EPIPE};
      if (errno != EAGAIN && errno != EINTR) return fail_errno("cannot receive from the peer");
      TRY(wait_until_ready(socket_.get(), POLLIN, timeout));
    }
  }

  Fd socket_;
  // Not initialised, so a small transfer touches only its first page.
  std::unique_ptr<char[]> input_ = std::make_unique_for_overwrite<char[]>(kInputBytes);
  std::string_view unread_;
};

BlockingStream::BlockingStream(std::unique_ptr<State> state) : state_(std::move(state)) {}
BlockingStream::BlockingStream(BlockingStream&&) noexcept = default;
BlockingStream& BlockingStream::operator=(BlockingStream&&) noexcept = default;
BlockingStream::~BlockingStream() = default;

Result<BlockingStream> BlockingStream::connect(const Address& peer, int command, const SharedSession& session,
                                               const StreamOptions& options) {
  auto state = std::make_unique<State>(TRY(connect_to_any(peer, options)), options.timeout);
  state->command = command;
  ClientHandshake handshake(command, session);
  TRY(send_shared_port_preamble(state->framer, peer.shared_port_id));
  TRY(handshake.start(state->framer));
  while (!TRY(handshake.receive(state->framer, TRY(state->receive())))) {
  }
  return BlockingStream(std::move(state));
}

Result<BlockingStream> BlockingStream::accept(Fd socket, const SharedSession& session,
                                              const StreamOptions& options) {
  tune_connection(socket.get());
  auto state = std::make_unique<State>(std::move(socket), options.timeout);
  ServerHandshake handshake;
  while (TRY(handshake.receive(state->framer, TRY(state->receive()))) != ServerHandshake::Step::greeted) {
  }
  const bool is_known = handshake.hello().session_id == session.id;
  TRY(is_known ? handshake.resume(state->framer, session_key(session.secret))
               : handshake.refuse_session(state->framer, false));
  TRY(state->flush());
  if (!is_known) return fail("the peer asked for another security session");
  state->command = static_cast<int>(handshake.hello().command);
  return BlockingStream(std::move(state));
}

Result<std::pair<BlockingStream, BlockingStream>> BlockingStream::make_pair(const StreamOptions& options) {
  auto sockets = TRY(make_socket_pair());
  const std::string key = session_key(random_bytes(32));
  const auto end = [&](Fd socket) {
    auto state = std::make_unique<State>(std::move(socket), options.timeout);
    state->framer.start_encryption(key);
    return BlockingStream(std::move(state));
  };
  return std::pair(end(std::move(sockets.first)), end(std::move(sockets.second)));
}

int BlockingStream::command() const { return state_->command; }

void BlockingStream::set_timeout(milliseconds timeout) { state_->timeout = timeout; }

Result<> BlockingStream::send(const MessageWriter& message) { return send_bytes(message.data()); }

Result<> BlockingStream::queue(const MessageWriter& message) {
  TRY(state_->framer.send(message));
  return state_->framer.unsent().size() < kQueuedBytes ? Result<>() : flush();
}

Result<> BlockingStream::flush() { return state_->flush(); }

Result<MessageReader> BlockingStream::receive() { return state_->receive(); }

Result<> BlockingStream::send_bytes(std::string_view bytes) {
  TRY(state_->framer.send(bytes));
  return flush();
}

Result<std::string_view> BlockingStream::receive_bytes() {
  TRY(state_->await_message());
  return state_->framer.message();
}

Result<> BlockingStream::wait_for_close() { return state_->discard_until_closed(); }

}  // namespace startd::wire
