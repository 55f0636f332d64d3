// A peer's messages as text, so that seeds can be read and mutations keep the structure.
//
// A line is a message. Tabs part its fields, whose first letter says how the rest is sent:
//   i integer   s string   a ad   c string with a count   n that many bytes with a count
//   k ad with a valid public key added   t token with these claims   any other: as it is
#pragma once

#include <algorithm>

#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/wire/framer.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"
#include "tests/fuzz/target.h"

namespace startd::fuzz {

inline void write_field(wire::MessageWriter& message, char kind, std::string_view text) {
  static const std::string public_key = wire::KeyExchange().public_key();
  static const std::string token_header = wire::to_base64_url(R"({"alg":"HS256","kid":"POOL"})");
  const std::int64_t number = std::strtoll(std::string(text).c_str(), nullptr, 0);
  switch (kind) {
    case 'i': message.integer(number); break;
    case 's': message.string(text); break;
    case 'c': wire::write_counted_string(message, text); break;
    case 'n': wire::write_counted_bytes(message, std::string(number & 511, 'n')); break;
    case 't': message.string(token_header + "." + wire::to_base64_url(text)); break;
    case 'a':
    case 'k': {
      classad::Ad ad = classad::parse_ad(text).value_or({});
      if (kind == 'k') ad.set("ECDHPublicKey", public_key);
      message.ad(ad);
      break;
    }
    default: message.bytes(text);
  }
}

inline wire::MessageWriter take_message(std::string_view& script, wire::Encoding encoding) {
  wire::MessageWriter message(encoding);
  for (std::string_view line = take_until(script, '\n'); !line.empty();) {
    const std::string_view field = take_until(line, '\t');
    if (!field.empty()) write_field(message, field[0], field.substr(1));
  }
  return message;
}

}  // namespace startd::fuzz
