// Packets, the values inside messages, and the addresses, claim ids and tokens that those carry.
#include "agent/pool/auth/token.h"
#include "agent/pool/wire/address.h"
#include "agent/pool/wire/claim_id.h"
#include "tests/fuzz/script.h"

namespace startd::fuzz {
namespace {

using wire::Encoding;
using wire::Framer;

void read_text(std::string_view text) {
  if (const auto address = wire::Address::parse(text)) {
    address->routes("lab");
    (void)wire::Address::parse(address->text());
  }
  if (const auto claim = wire::ClaimId::parse(text)) {
    require(claim->matches(text), "a claim id matches its own text");
    claim->public_text();
  }
  wire::Keyring().add_tokens("file", text);
}

void read_values(const std::string& bytes, Encoding encoding) {
  if (const auto ad = wire::MessageReader(bytes, encoding).ad()) wire::MessageWriter(encoding).ad(*ad);
  for (const bool is_abridged : {false, true})
    (void)wire::MessageReader(bytes, encoding, is_abridged).job_ad();
  wire::MessageReader reader(bytes, encoding);
  while (const auto text = reader.string()) read_text(*text);
}

// The bytes arrive in pieces of this size.
Result<> receive(Framer& framer, std::string_view bytes, std::size_t piece, std::string& messages) {
  for (std::string pending; !bytes.empty(); bytes.remove_prefix(std::min(piece, bytes.size()))) {
    pending += bytes.substr(0, piece);
    std::string_view unread = pending;
    while (TRY(framer.decode(unread))) messages += framer.message();
    pending.erase(0, pending.size() - unread.size());
  }
  return {};
}

Framer keyed_framer() {
  Framer framer;
  framer.start_encryption(std::string(32, 'k'), std::string(16, 'i'));
  return framer;
}

void check_encryption(std::string_view input) {
  Framer sender = keyed_framer();
  must(sender.send(input));
  std::string sealed(sender.unsent());
  const auto opened = [](std::string_view bytes) {
    Framer receiver = keyed_framer();
    std::string messages;
    (void)receive(receiver, bytes, 61, messages);
    return messages;
  };
  require(opened(sealed + sealed) == input, "a message arrives once");
  sealed[static_cast<unsigned char>(input[0]) % sealed.size()] ^= 1;
  require(opened(sealed).empty(), "an altered message does not arrive");
  require(opened(input).empty(), "a message without the key does not arrive");
}

}  // namespace

void fuzz_framing(std::string_view input) {
  if (input.empty()) return;
  Framer clear;
  std::string messages;
  (void)receive(clear, input, input.size() % 7 + 1, messages);
  read_values(messages, Encoding::clear);
  for (const Encoding encoding : {Encoding::clear, Encoding::encrypted}) {
    read_values(std::string(input), encoding);
    std::string_view script = input;
    read_values(take_message(script, encoding).data(), encoding);
  }
  check_encryption(input);
}

}  // namespace startd::fuzz
