#include "probes/base/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace startd {
namespace {

using MessageLength = std::uint32_t;

Error peer_closed() { return {"the other process closed the connection", EPIPE}; }

Result<> wait_for(int fd, short events, int timeout_ms) {
  pollfd request{fd, events, 0};
  const int ready = poll(&request, 1, timeout_ms);
  if (ready < 0 && errno != EINTR) return fail_errno("cannot wait for a message");
  if (ready == 0) return Error{"the other process does not answer", ETIMEDOUT};
  return {};
}

Result<sockaddr_un> socket_address(int dir, const std::string& name) {
  const std::string path = fmt::format("/proc/self/fd/{}/{}", dir, name);
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) return fail("the socket name {} is too long", name);
  path.copy(address.sun_path, path.size());
  return address;
}

constexpr int kSocketType = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

}  // namespace

Result<PeerCredentials> Channel::peer() const {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(fd(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    return fail_errno("cannot identify the caller");
  }
  PeerCredentials peer{credentials.pid, credentials.uid, credentials.gid};
  size = 0;
  getsockopt(fd(), SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);  // fails, and gives the size
  peer.groups.resize(size / sizeof(gid_t));
  if (getsockopt(fd(), SOL_SOCKET, SO_PEERGROUPS, peer.groups.data(), &size) != 0) peer.groups.clear();
  return peer;
}

Result<> Channel::send(const Fields& fields, std::vector<Fd> fds) {
  std::string bytes = fields.encode();
  if (bytes.size() > kMaxMessageBytes || fds.size() > kMaxDescriptors)
    return fail("message too large to send");
  const auto length = static_cast<MessageLength>(bytes.size());
  bytes.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
  unsent_.push_back({std::move(bytes), 0, std::move(fds)});
  return flush();
}

Result<> Channel::flush() {
  while (!unsent_.empty()) {
    Unsent& next = unsent_.front();
    std::vector<int> fds;
    fds.reserve(next.fds.size());
    for (const Fd& open : next.fds) fds.push_back(open.get());
    const ssize_t count = send_with_descriptors(fd(), next.bytes.data() + next.written,
                                                next.bytes.size() - next.written, fds, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) break;
    if (count < 0) return errno == EPIPE || errno == ECONNRESET ? peer_closed() : fail_errno("cannot send");
    next.fds.clear();
    next.written += static_cast<std::size_t>(count);
    if (next.written == next.bytes.size()) unsent_.erase(unsent_.begin());
  }
  return {};
}

Result<bool> Channel::read_up_to(std::size_t size) {
  while (incoming_.size() < size) {
    // The buffer grows with what arrives, not with what the peer announces.
    const std::size_t have = incoming_.size();
    incoming_.resize(std::min(size, have + (std::size_t{256} << 10)));
    const ssize_t count = receive_with_descriptors(fd(), incoming_.data() + have, incoming_.size() - have,
                                                   incoming_fds_, MSG_DONTWAIT);
    incoming_.resize(have + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    if (count < 0 && errno == EAGAIN) return false;
    if (count == 0 || (count < 0 && errno == ECONNRESET)) return peer_closed();
    if (count < 0 && errno != EMFILE) return fail_errno("cannot receive");
    if (count < 0 || incoming_fds_.size() > descriptor_limit_) {
      incoming_fds_.clear();
      return fail("a message came with more descriptors than can be taken");
    }
  }
  return true;
}

Result<std::optional<ChannelMessage>> Channel::receive() {
  MessageLength length = 0;
  if (!TRY(read_up_to(sizeof length))) return std::nullopt;
  std::memcpy(&length, incoming_.data(), sizeof length);
  if (length > incoming_limit_)
    return fail("a message of {} bytes is over the limit of {}", length, incoming_limit_);
  if (!TRY(read_up_to(sizeof length + length))) return std::nullopt;
  const std::string bytes = std::move(incoming_);
  incoming_.clear();
  Fields fields = TRY(Fields::decode(std::string_view(bytes).substr(sizeof length)));
  return ChannelMessage{std::move(fields), std::exchange(incoming_fds_, {})};
}

Result<> Channel::send_blocking(const Fields& fields, std::vector<Fd> fds) {
  TRY(send(fields, std::move(fds)));
  while (has_unsent()) {
    TRY(wait_for(fd(), POLLOUT, -1));
    TRY(flush());
  }
  return {};
}

Result<ChannelMessage> Channel::receive_blocking(int timeout_ms) {
  while (true) {
    if (std::optional<ChannelMessage> message = TRY(receive())) return *std::move(message);
    TRY(wait_for(fd(), POLLIN, timeout_ms));
  }
}

Result<std::pair<Fd, Fd>> make_socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, kSocketType, 0, ends.data()) != 0) return fail_errno("cannot create a socket pair");
  return std::pair{Fd(ends[0]), Fd(ends[1])};
}

Result<Fd> listen_unix(int dir, const std::string& name, mode_t mode) {
  const sockaddr_un address = TRY(socket_address(dir, name));
  Fd listener(socket(AF_UNIX, kSocketType, 0));
  if (!listener) return fail_errno("cannot create a socket");
  unlinkat(dir, name.c_str(), 0);
  // Setting the mode by name afterwards could follow a link put in the socket's place.
  const mode_t old_mask = umask(~mode & 0777);
  const int bound = bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  umask(old_mask);
  if (bound != 0 || listen(listener.get(), SOMAXCONN) != 0) return fail_errno("cannot listen on {}", name);
  return listener;
}

Result<Fd> connect_unix(int dir, const std::string& name) {
  const sockaddr_un address = TRY(socket_address(dir, name));
  Fd connection(socket(AF_UNIX, kSocketType, 0));
  if (!connection ||
      connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return fail_errno("cannot connect to {}", name);
  }
  return connection;
}

Fd accept_unix(int listener) { return Fd(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)); }

}  // namespace startd
