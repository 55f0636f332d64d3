// Helpers for the tests of the wire protocol.
#pragma once

#include <string>

#include "agent/pool/wire/framer.h"
#include "agent/pool/wire/socket.h"
#include "slots/classad/ad_text.h"
#include "tests/unit/support.h"

namespace startd::wire {

using test::error_of;
using test::must;

// Refuses connections unless it is made to listen, and nobody else can take it meanwhile.
struct LoopbackPort {
  LoopbackPort() {
    const SocketAddress any({*Ip::parse("127.0.0.1")});
    REQUIRE(bind(fd.get(), any.get(), any.size()) == 0);
  }

  Address address() const { return {.primary = local_end(fd.get())->endpoint(), .shared_port_id = "shadow"}; }

  Fd fd{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

// Spaces are skipped.
inline std::string from_hex(std::string text) {
  std::erase(text, ' ');
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); i += 2)
    bytes += static_cast<char>(std::stoi(text.substr(i, 2), {}, 16));
  return bytes;
}

inline classad::Ad ad_of(std::string_view text) { return must(classad::parse_ad(text)); }

inline std::string take_unsent(Framer& framer) {
  std::string bytes(framer.unsent());
  framer.mark_sent(bytes.size());
  return bytes;
}

inline bool mentions(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

}  // namespace startd::wire
