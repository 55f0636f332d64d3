// Messages and open descriptors between our own processes, over a Unix stream socket.
//
// send() and receive() never block: call flush() and receive() when poll() says so. The *_blocking
// forms serve processes that have nothing else to do. A closed peer is a failure with the code EPIPE.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "probes/base/descriptors.h"
#include "probes/base/fd.h"
#include "probes/base/fields.h"
#include "probes/base/result.h"

namespace startd {

struct ChannelMessage {
  Fields fields;
  std::vector<Fd> fds;
};

struct PeerCredentials {
  pid_t pid = 0;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

class Channel {
 public:
  // A worker's task holds the largest job ad twice, or once beside the list of its inputs.
  static constexpr std::size_t kMaxMessageBytes = std::size_t{256} << 20;
  static constexpr std::size_t kMaxDescriptors = kMostPassedDescriptors;

  explicit Channel(Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }
  // Who made the other end, as the kernel tells it.
  Result<PeerCredentials> peer() const;
  // These lower the limits for a peer that is not trusted.
  void limit_incoming(std::size_t bytes) { incoming_limit_ = bytes; }
  void refuse_descriptors() { descriptor_limit_ = 0; }

  // Queues the message and writes as much as the socket takes.
  Result<> send(const Fields& fields, std::vector<Fd> fds = {});
  Result<> flush();
  bool has_unsent() const { return !unsent_.empty(); }
  // The next whole message, or nothing yet. Reads no further than that message.
  Result<std::optional<ChannelMessage>> receive();

  Result<> send_blocking(const Fields& fields, std::vector<Fd> fds = {});
  // Fails with ETIMEDOUT after a silence of `timeout_ms`, if that is not negative.
  Result<ChannelMessage> receive_blocking(int timeout_ms = -1);

 private:
  struct Unsent {
    std::string bytes;
    std::size_t written = 0;
    std::vector<Fd> fds;
  };

  // False if the socket has no more for now.
  Result<bool> read_up_to(std::size_t size);

  Fd socket_;
  std::size_t incoming_limit_ = kMaxMessageBytes;
  std::size_t descriptor_limit_ = kMaxDescriptors;
  std::vector<Unsent> unsent_;
  std::string incoming_;
  std::vector<Fd> incoming_fds_;
};

// All these sockets are non-blocking and closed on exec. Names are relative to the open folder `dir`,
// which keeps them within the length limit of socket addresses.
Result<std::pair<Fd, Fd>> make_socket_pair();
// Replaces any file of that name.
Result<Fd> listen_unix(int dir, const std::string& name, mode_t mode);
Result<Fd> connect_unix(int dir, const std::string& name);
// Empty if nobody is waiting.
Fd accept_unix(int listener);

}  // namespace startd
