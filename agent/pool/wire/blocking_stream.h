// An encrypted CEDAR connection for a process that has nothing else to do, such as the transfer worker.
//
// Each call fails with ETIMEDOUT once the peer has made no progress for the time-out, and with EPIPE or
// ECONNRESET if it has gone. After a failure the stream is of no further use. Never raises SIGPIPE.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "agent/pool/wire/address.h"
#include "agent/pool/wire/claim_id.h"
#include "agent/pool/wire/message.h"
#include "agent/pool/wire/socket.h"
#include "probes/base/fd.h"
#include "probes/base/result.h"

namespace startd::wire {

// Initialises OpenSSL and its algorithms. Call it before forking workers, so that none pays for that.
void warm_up();

struct StreamOptions {
  std::chrono::milliseconds connect_timeout = std::chrono::seconds(20);  // for each of the peer's addresses
  std::chrono::milliseconds timeout = std::chrono::seconds(300);
  std::string private_network;  // our PRIVATE_NETWORK_NAME
  Source source;
};

class BlockingStream {
 public:
  // Connects, through a shared port if the address says so, and resumes the session for this command.
  static Result<BlockingStream> connect(const Address& peer, int command, const SharedSession& session,
                                        const StreamOptions& options = {});
  // The other end of connect(), on an accepted socket: for tests that play the shadow.
  static Result<BlockingStream> accept(Fd socket, const SharedSession& session,
                                       const StreamOptions& options = {});
  // Two ends that are already connected to each other: for tests and fuzzing.
  static Result<std::pair<BlockingStream, BlockingStream>> make_pair(const StreamOptions& options = {});

  BlockingStream(BlockingStream&&) noexcept;
  BlockingStream& operator=(BlockingStream&&) noexcept;
  ~BlockingStream();

  // The command that the connection was opened for.
  int command() const;
  void set_timeout(std::chrono::milliseconds timeout);

  Result<> send(const MessageWriter& message);
  // Holds a small message back until the next send, receive or flush, so that several share one write.
  Result<> queue(const MessageWriter& message);
  Result<> flush();
  Result<MessageReader> receive();

  // One message of raw bytes, such as a chunk of a file; not empty. Neither allocates once warmed up.
  Result<> send_bytes(std::string_view bytes);
  // The view lasts until the next receive.
  Result<std::string_view> receive_bytes();

  // Waits for the peer to close, and drops whatever it still sends.
  Result<> wait_for_close();

 private:
  class State;
  explicit BlockingStream(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace startd::wire
