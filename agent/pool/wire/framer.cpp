#include "agent/pool/wire/framer.h"

#include <utility>

#include "probes/base/text.h"

namespace startd::wire {
namespace {

constexpr std::size_t kLargestSentBody = std::size_t{256} << 10;
constexpr std::size_t kCipherOverhead = PacketCipher::kIvBytes + PacketCipher::kTagBytes;

std::string packet_header(std::size_t length, bool last) {
  return {static_cast<char>(last), static_cast<char>(length >> 24), static_cast<char>(length >> 16),
          static_cast<char>(length >> 8), static_cast<char>(length)};
}

std::size_t length_in_header(std::string_view header) {
  std::size_t length = 0;
  for (const unsigned char byte : header.substr(1)) length = length << 8 | byte;
  return length;
}

// Assigning an empty string would keep the memory.
std::string taken(std::string& text) {
  std::string content;
  content.swap(text);
  return content;
}

}  // namespace

std::optional<MessageExtent> extent_of_message(std::string_view input) {
  MessageExtent extent;
  while (extent.bytes + kPacketHeaderBytes <= input.size()) {
    const std::string_view header = input.substr(extent.bytes, kPacketHeaderBytes);
    extent.bytes += kPacketHeaderBytes + length_in_header(header);
    ++extent.packets;
    if (header[0] != 0 && extent.bytes <= input.size()) return extent;
  }
  return std::nullopt;
}

Result<> Framer::send(std::string_view message) {
  while (!message.empty()) {
    const std::string_view body = message.substr(0, kLargestSentBody);
    message.remove_prefix(body.size());
    TRY(send_packet(body, message.empty()));
  }
  return {};
}

Result<> Framer::send_packet(std::string_view body, bool last) {
  if (!sealer_) {
    const std::string packet = packet_header(body.size(), last).append(body);
    sent_hash_.add(packet);
    outgoing_ += packet;
    return {};
  }
  const std::string header = packet_header(unsent_iv_.size() + body.size() + PacketCipher::kTagBytes, last);
  outgoing_.append(header).append(taken(unsent_iv_));
  return sealer_->seal(taken(our_hashes_) + header, body, outgoing_);
}

void Framer::mark_sent(std::size_t count) {
  sent_ += count;
  if (sent_ < outgoing_.size() - sent_) return;
  outgoing_.erase(0, std::exchange(sent_, 0));
}

void Framer::shrink() {
  if (outgoing_.empty()) taken(outgoing_);
}

Result<> Framer::check_length(std::size_t length) const {
  if (length == 0 || length > kMaxPacketBytes) {
    return fail("the peer does not speak HTCondor's protocol: it announces a packet of {} bytes", length);
  }
  std::size_t limit = sealer_ ? message_limit_ : kMaxClearMessageBytes;
  if (sealer_ && !opener_) limit = std::min(limit, first_packet_limit_);
  if (incoming_.size() + length > limit + (sealer_ ? kCipherOverhead : 0)) {
    return Error{fmt::format("a message is larger than the limit of {}",
                             format_size(static_cast<std::int64_t>(limit))),
                 EMSGSIZE};
  }
  return {};
}

Result<bool> Framer::decode(std::string_view& input) {
  if (std::exchange(complete_, false)) {
    incoming_.clear();
    is_abridged_ = false;
  }
  while (!complete_ && input.size() >= kPacketHeaderBytes) {
    const std::string_view header = input.substr(0, kPacketHeaderBytes);
    if (header[0] != 0 && header[0] != 1) return fail("the peer does not speak HTCondor's protocol");
    const std::size_t length = length_in_header(header);
    TRY(check_length(length));
    if (input.size() < kPacketHeaderBytes + length) break;
    TRY(receive_packet(header, input.substr(kPacketHeaderBytes, length)));
    input.remove_prefix(kPacketHeaderBytes + length);
    complete_ = header[0] == 1;
  }
  return complete_;
}

Result<> Framer::receive_packet(std::string_view header, std::string_view body) {
  if (!sealer_) {
    received_hash_.add(header);
    received_hash_.add(body);
    incoming_ += body;
    return {};
  }
  if (!opener_) {
    if (body.size() < kCipherOverhead) return fail("a packet is too short to be encrypted");
    opener_.emplace(key_, std::string(body.substr(0, PacketCipher::kIvBytes)));
    body.remove_prefix(PacketCipher::kIvBytes);
  }
  const std::size_t packet_start = incoming_.size();
  TRY(opener_->open(taken(their_hashes_).append(header), body, incoming_));
  if (admits_job_ads_ && packet_start > kMaxJobAdBytes + kMaxMessageBytes / 2) abridge(packet_start);
  return {};
}

void Framer::admit_job_ads() {
  admits_job_ads_ = true;
  message_limit_ = kMaxJobAdBytes + kMaxMessageBytes;
}

// A string ends in a NUL, and the length before it begins with one. So a long run without any is inside one.
void Framer::abridge(std::size_t packet_start) {
  constexpr std::size_t kKeptBytes = 8192;
  if (incoming_.find('\0', packet_start - kKeptBytes) != std::string::npos) return;
  incoming_.resize(packet_start);
  is_abridged_ = true;
}

MessageReader Framer::take_message() { return MessageReader(taken(incoming_), encoding(), is_abridged_); }

std::optional<CipherState> Framer::cipher_state() const {
  if (!sealer_ || !opener_ || !unsent_iv_.empty() || !unsent().empty()) return std::nullopt;
  return CipherState{key_, sealer_->position(), opener_->position()};
}

void Framer::resume(const CipherState& state) {
  key_ = state.key;
  sealer_.emplace(key_, state.sending.base_iv, state.sending.packets);
  opener_.emplace(key_, state.receiving.base_iv, state.receiving.packets);
}

void Framer::restart_hashes() {
  sent_hash_ = {};
  received_hash_ = {};
}

void Framer::start_encryption(std::string key, std::string base_iv) {
  const std::string sent = sent_hash_.finish();
  const std::string received = received_hash_.finish();
  our_hashes_ = sent + received;
  their_hashes_ = received + sent;
  sealer_.emplace(key, base_iv);
  unsent_iv_ = std::move(base_iv);
  key_ = std::move(key);
}

}  // namespace startd::wire
