#include <random>

#include "tests/unit/wire/wire_support.h"

namespace startd::wire {
namespace {

constexpr std::string_view kVectorSecret = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";

struct EncryptedEnds {
  EncryptedEnds() {
    sender.start_encryption(session_key("k"));
    receiver.start_encryption(session_key("k"));
  }

  std::string packets_of(std::string_view message) {
    must(sender.send(message));
    return take_unsent(sender);
  }

  Result<bool> deliver(std::string_view bytes) { return receiver.decode(bytes); }

  Framer sender;
  Framer receiver;
};

TEST_CASE("keys and packets are those that HTCondor accepted") {
  const std::string key = session_key(kVectorSecret);
  CHECK(to_hex(key) == "cba26c39371e9ca8147e8bf6c813a5f4c4432c99e8d2794c0e58c7e786d554eb");

  const classad::Ad ad = ad_of(R"([Cpus = 4; Name = "a"])");
  CHECK(
      MessageWriter().ad(ad).data() ==
      from_hex("0000000000000002 0000000000000009 43707573203d203400 000000000000000b 4e616d65203d2022612200"
               "0000000000000001 00 0000000000000001 00"));

  Framer framer;
  must(framer.send(framer.writer().ad(ad)));
  CHECK(take_unsent(framer) ==
        from_hex("01 0000001e 0000000000000002 43707573203d203400 4e616d65203d2022612200 00 00"));
  framer.start_encryption(key, from_hex("ffffffff0405060708090a0b0c0d0e0f"));
  must(framer.send(framer.writer().integer(1)));
  CHECK(
      take_unsent(framer) ==
      from_hex(
          "01 00000028 ffffffff0405060708090a0b0c0d0e0f 4f1e2f29f33772e5 4bd89902f89ede959d4873ba54c1c06b"));
  must(framer.send(framer.writer().string("hi")));  // the IV's counter wraps here
  CHECK(take_unsent(framer) ==
        from_hex("01 0000001b 06e2d52c52e0e0e3d6e9d4 d87ad0be80d1e7f4b31f1d5b267755b7"));
}

TEST_CASE("the key exchange gives HTCondor's key, and refuses what is not on the curve") {
  const std::string peer =
      "BF7L5NGmMwpEyPfvlR1L8WXmxrch762phftBZhvG5/1shzRkDEmY/343SwbOGmSi7NgqsDY4T7g9mnmxJ6J9UDI=";
  CHECK(to_hex(must(KeyExchange("\x02").finish(peer))) ==
        "1bb125cbe17a078fa5b1a5f6075f59261ae77905034ee020cc67efe91b7a8801");
  CHECK(!KeyExchange().finish(to_base64("\x04" + std::string(64, '\x01'))));
  CHECK(!KeyExchange().finish(""));
}

TEST_CASE("base64 round-trips in both alphabets") {
  for (std::size_t size = 0; size < 40; ++size) {
    const std::string bytes = std::string(size / 2, '\xfb') + std::string(size - size / 2, '\xff');
    CHECK(from_base64(to_base64(bytes)) == bytes);
    CHECK(from_base64(to_base64_url(bytes)) == bytes);
  }
  CHECK(!from_base64("a b!"));
}

TEST_CASE("values round-trip in both encodings, and every shorter message is refused") {
  const classad::Ad ad = ad_of(R"([A = B + 1; Path = "C:\\x \"y\""; List = {1, [c = 2.5]}])");
  for (const Encoding encoding : {Encoding::clear, Encoding::encrypted}) {
    const std::string bytes = MessageWriter(encoding).integer(-63).null_string().string("x").ad(ad).data();
    const auto read = [&](std::size_t size) -> Result<classad::Ad> {
      MessageReader reader(bytes.substr(0, size), encoding);
      if (TRY(reader.integer()) != -63 || !TRY(reader.string()).empty() || TRY(reader.string()) != "x") {
        return fail("wrong value");
      }
      return reader.ad();
    };
    CHECK(must(read(bytes.size())) == ad);
    for (std::size_t size = 0; size < bytes.size(); ++size) CHECK(!read(size));
  }
}

TEST_CASE("in an ad the last of equal names wins, and a line break cannot be sent") {
  MessageWriter repeated;
  repeated.integer(2).string("a = 1").string("ZKM").string("A = 2").string("").string("");
  CHECK(must(MessageReader(repeated.data()).ad()).integer("a") == 2);

  const auto merged =
      must(MessageReader(MessageWriter().ad(ad_of(R"([a = 1; s = "x\ny"])"), ad_of("A = 3")).data()).ad());
  CHECK(merged == ad_of(R"([a = 3; s = "x y"])"));
}

TEST_CASE("an ad past a limit is refused, and no error quotes a value") {
  CHECK(mentions(error_of(MessageReader(MessageWriter().integer(INT64_MAX).data()).ad()), "limit"));
  classad::Ad large;
  large.set("a", std::string(kMaxAdBytes, 'x'));
  CHECK(mentions(error_of(MessageReader(MessageWriter().ad(large).data()).ad()), "2 MiB"));
  CHECK(!MessageReader(MessageWriter().integer(-1).data()).string());

  const auto broken = MessageWriter().integer(1).string("ClaimId = \"hush\" hush").string("").string("");
  const std::string message = error_of(MessageReader(broken.data()).ad());
  CHECK(mentions(message, "ClaimId"));
  CHECK(!mentions(message, "hush"));
}

TEST_CASE("messages survive any split of the stream") {
  std::mt19937 random(1);
  EncryptedEnds ends;
  std::vector<std::string> sent;
  std::string stream;
  for (const std::size_t size : {1, 4096, 262144, 262145, 700000, 3}) {
    stream += ends.packets_of(sent.emplace_back(random_bytes(size)));
  }
  std::vector<std::string> received;
  std::string_view unread = std::string_view(stream).substr(0, 0);
  while (unread.end() != std::string_view(stream).end()) {
    const std::size_t more = 1 + random() % (random() % 2 ? 7 : 90000);
    unread = std::string_view(stream).substr(unread.data() - stream.data(), unread.size() + more);
    while (must(ends.receiver.decode(unread))) received.emplace_back(ends.receiver.message());
  }
  CHECK(received == sent);
}

TEST_CASE("altered, replayed, dropped, reflected and clear packets are refused") {
  const std::size_t size = EncryptedEnds().packets_of("message").size();
  for (std::size_t i = 0; i < size; ++i) {
    EncryptedEnds ends;
    std::string packet = ends.packets_of("message");
    packet[i] ^= 1;
    CHECK(!ends.deliver(packet).value_or(false));
  }
  EncryptedEnds ends;
  REQUIRE(must(ends.deliver(ends.packets_of("first"))));
  const std::string second = ends.packets_of("second");
  SECTION("replayed") {
    REQUIRE(must(ends.deliver(second)));
    CHECK(!ends.deliver(second));
  }
  SECTION("dropped") { CHECK(!ends.deliver(ends.packets_of("third"))); }
  SECTION("clear") {
    Framer clear;
    must(clear.send(std::string(40, 'x')));
    CHECK(!ends.deliver(clear.unsent()));
  }
  SECTION("reflected") {
    Framer framer;
    must(framer.send("hello"));
    take_unsent(framer);
    framer.start_encryption(session_key("k"));
    must(framer.send("message"));
    std::string_view own = framer.unsent();
    CHECK(!framer.decode(own));
  }
}

TEST_CASE("a message past a limit is refused from its header alone") {
  const auto refusal = [](Framer& framer, const std::string& header) {
    std::string_view input = header;
    return error_of(framer.decode(input));
  };
  Framer clear;
  CHECK(mentions(refusal(clear, from_hex("01 00008001")), "32 KiB"));
  CHECK(mentions(refusal(clear, from_hex("01 00000000")), "protocol"));
  CHECK(mentions(refusal(clear, "GET / HTTP/1.0"), "protocol"));

  EncryptedEnds ends;
  ends.receiver.limit_first_packet(1024);
  CHECK(mentions(refusal(ends.receiver, from_hex("01 00000800")), "1 KiB"));
  REQUIRE(must(ends.deliver(ends.packets_of("proof"))));
  CHECK(must(ends.deliver(ends.packets_of(std::string(2048, 'x')))));
  CHECK(
      mentions(error_of(ends.deliver(ends.packets_of(std::string(kMaxMessageBytes + 100, 'x')))), "16 MiB"));
}

}  // namespace
}  // namespace startd::wire
