// CEDAR's packets for both directions of one connection, clear and then encrypted. Does no I/O.
//
// Everything that passes in the clear is hashed, and the first encrypted packet each way vouches for both
// hashes. After a failure the framer is of no further use.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "agent/pool/wire/crypto.h"
#include "agent/pool/wire/message.h"

namespace startd::wire {

inline constexpr std::size_t kPacketHeaderBytes = 5;
inline constexpr std::size_t kMaxPacketBytes = std::size_t{1} << 20;
inline constexpr std::size_t kMaxClearMessageBytes = std::size_t{32} << 10;

// Enough for another process to go on with an encrypted connection. It holds the key.
struct CipherState {
  std::string key;
  PacketCipher::Position sending;
  PacketCipher::Position receiving;
};

struct MessageExtent {
  std::size_t bytes = 0;
  std::uint32_t packets = 0;
};

// Of the message that `input` begins with, by its packets' headers. Nothing unless all of it is there.
std::optional<MessageExtent> extent_of_message(std::string_view input);

class Framer {
 public:
  Encoding encoding() const { return sealer_ ? Encoding::encrypted : Encoding::clear; }
  // An empty message in the present encoding.
  MessageWriter writer() const { return MessageWriter(encoding()); }

  // Adds the message's packets to unsent(). An empty message has none.
  Result<> send(std::string_view message);
  Result<> send(const MessageWriter& message) { return send(message.data()); }
  std::string_view unsent() const { return std::string_view(outgoing_).substr(sent_); }
  void mark_sent(std::size_t count);

  // Takes whole packets off the front of `input`, up to the end of one message. True if it got there.
  Result<bool> decode(std::string_view& input);
  // These two serve after decode() gave true, until it is called again.
  std::string_view message() const { return incoming_; }
  MessageReader take_message();

  // After a preamble that the peer's handshake does not see.
  void restart_hashes();
  // Between messages. `base_iv` is for test vectors.
  void start_encryption(std::string key, std::string base_iv = random_bytes(PacketCipher::kIvBytes));
  // Lowers the limits on the first encrypted packet, which proves the key, and on encrypted messages.
  void limit_first_packet(std::size_t bytes) { first_packet_limit_ = bytes; }
  void limit_messages(std::size_t bytes) { message_limit_ = bytes; }
  // For a peer that has proved who it is: makes room for a job's ad. What would pass kMaxJobAdBytes is left
  // out of long strings, so that a job can be held for its ad whatever the size.
  void admit_job_ads();
  // Gives back the memory of what has been sent.
  void shrink();

  // Nothing until an encrypted packet has passed each way, or while some is unsent.
  std::optional<CipherState> cipher_state() const;
  // For a new framer. Nothing may have been sent beyond `state`, or a nonce would serve twice.
  void resume(const CipherState& state);

 private:
  Result<> send_packet(std::string_view body, bool last);
  Result<> check_length(std::size_t length) const;
  Result<> receive_packet(std::string_view header, std::string_view body);
  void abridge(std::size_t packet_start);

  std::string outgoing_;
  std::size_t sent_ = 0;
  std::string incoming_;
  bool complete_ = false;
  bool admits_job_ads_ = false;
  bool is_abridged_ = false;
  std::size_t first_packet_limit_ = kMaxPacketBytes;
  std::size_t message_limit_ = kMaxMessageBytes;

  Sha256 sent_hash_;
  Sha256 received_hash_;
  std::optional<PacketCipher> sealer_;
  std::optional<PacketCipher> opener_;
  std::string key_;
  // Each of these is dropped after the first packet of its direction.
  std::string unsent_iv_;
  std::string our_hashes_;
  std::string their_hashes_;
};

}  // namespace startd::wire
