#include <random>

#include "agent/pool/auth/client_handshake.h"
#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/auth/server_handshake.h"
#include "probes/base/text.h"
#include "tests/unit/wire/wire_support.h"

namespace startd::wire {
namespace {

using Step = ServerHandshake::Step;

constexpr std::int64_t kNow = 1000;

std::shared_ptr<Keyring> keyring_with_key(std::string_view content) {
  auto keyring = std::make_shared<Keyring>();
  must(keyring->add_signing_key("POOL", content));
  return keyring;
}

std::string token_line(std::string_view claims, std::string_view key = "key") {
  const Token token = must(keyring_with_key(key)->issue("POOL", claims));
  return token.body.text + "." + to_base64_url(token.signature) + "\n";
}

// Our client against our server, with a hook on what travels.
struct Negotiation {
  Result<> run(const std::string& token_file) {
    auto tokens = std::make_shared<Keyring>();
    tokens->add_tokens("file", token_file);
    ClientHandshake client(442, tokens, client_time);
    TRY(send_shared_port_preamble(client_end, "startd"));
    TRY(client.start(client_end));
    while (!client_end.unsent().empty()) {
      TRY(serve(in_transit(take_unsent(client_end))));
      const std::string bytes = in_transit(take_unsent(server_end));
      for (std::string_view unread = bytes; TRY(client_end.decode(unread));) {
        if (TRY(client.receive(client_end, client_end.take_message()))) return {};
      }
    }
    return fail("stalled");
  }

  Result<> serve(std::string_view unread) {
    while (TRY(server_end.decode(unread))) {
      Step step = TRY(server.receive(server_end, server_end.take_message()));
      if (step == Step::greeted) step = TRY(server.negotiate(server_end, offer));
      if (step == Step::identified) TRY(server.conclude(server_end, {authorized, "someone", "id", 442}));
    }
    return {};
  }

  // For a client that the test plays by hand: sends one message, and gives the server's first answer.
  Result<MessageReader> say(const MessageWriter& message) {
    TRY(client_end.send(message));
    TRY(serve(take_unsent(client_end)));
    const std::string bytes = take_unsent(server_end);
    std::string_view unread = bytes;
    TRY(client_end.decode(unread));
    return client_end.take_message();
  }

  Result<classad::Ad> greet(std::string_view attributes) {
    classad::Ad hello = ad_of(R"([Command = 5; CryptoMethods = "AES,BLOWFISH"; AuthMethods = "FS,SSL"])");
    hello.set("ECDHPublicKey", KeyExchange().public_key());
    hello.update(ad_of(attributes));
    return TRY(say(client_end.writer().integer(60010).ad(hello))).ad();
  }

  Offer offer{.keyring = keyring_with_key("key"), .trust_domain = "pool", .now = kNow};
  bool authorized = true;
  std::int64_t client_time = kNow;
  std::function<std::string(std::string)> in_transit = [](std::string bytes) { return bytes; };
  Framer client_end;
  Framer server_end;
  ServerHandshake server;
};

constexpr std::string_view kGoodClaims = R"({"iss":"pool","sub":"condor@pool"})";

TEST_CASE("token signatures and proofs are those that HTCondor accepted") {
  const auto body = must(TokenBody::parse(
      "eyJhbGciOiJIUzI1NiIsImtpZCI6IlBPT0wifQ.eyJpc3MiOiJleGFtcGxlIiwic3ViIjoiY29uZG9yQGV4YW1wbGUifQ"));
  CHECK(body.subject == "condor@example");
  const std::string signature = must(keyring_with_key(from_hex("bad8d382a7"))->signature_of(body));
  CHECK(to_hex(signature) == "afade38fee72a2f7364da0b72f3c823ba3d3785f17d1895d72cfe818475436cd");
  const TokenProof proof(body, signature);
  CHECK(to_hex(proof.of_server("condor@password", std::string(256, 1), std::string(256, 2))) ==
        "20aaa7251e6fdedf6f11a035c5d1a842006d3935");
  CHECK(to_hex(proof.of_client(std::string(256, 2))) == "f37e48b0d3892be1a471b03a0e394ec6d5467a26");
}

TEST_CASE("a token file's bad lines are named, not quoted, and misfits are explained") {
  Keyring keyring;
  const auto problems = keyring.add_tokens(
      "f", "# comment\r\n\r\nhush.hush.hush\r\nhush\n" + token_line(R"({"iss":"pool","sub":"a","exp":5})"));
  REQUIRE(problems.size() == 2);
  CHECK(problems[0].starts_with("f, line 3: "));
  CHECK(!mentions(join(problems, ""), "hush"));
  CHECK(must(keyring.tokens_for("pool", {"POOL"}, 4)).size() == 1);
  CHECK(mentions(error_of(keyring.tokens_for("pool", {}, 5)), "expired"));
  CHECK(mentions(error_of(keyring.tokens_for("other", {}, 4)), "'pool', not 'other'"));
  CHECK(mentions(error_of(keyring.tokens_for("pool", {"NEW"}, 4)), "only NEW"));

  must(keyring.add_signing_key("NEW", "key"));
  CHECK(must(keyring.tokens_for("pool", {"NEW"}, 4)).at(0).body.subject == "condor@password");
}

TEST_CASE("a good token opens a session, even behind a bad one") {
  Negotiation talk;
  must(talk.run(token_line(kGoodClaims, "old key") +
                token_line(R"({"iss":"pool","sub":"b@pool","scope":"condor:/READ other:/x"})")));
  CHECK(talk.server.hello().command == 442);
  CHECK(talk.server.hello().shared_port_id == "startd");
  CHECK(talk.server.identity().token->subject == "b@pool");
  CHECK(talk.server.identity().token->scopes == std::vector<std::string>{"READ"});
  CHECK(talk.client_end.encoding() == Encoding::encrypted);
}

TEST_CASE("each way for a token to fail has its code") {
  Negotiation talk;
  std::string token = token_line(kGoodClaims);
  int expected = EKEYREJECTED;
  SECTION("forged") { token = token_line(kGoodClaims, "other key"); }
  SECTION("expired, though the client does not know") {
    token = token_line(R"({"iss":"pool","sub":"a@pool","exp":1000})");
    talk.client_time = 0;
  }
  SECTION("revoked") {
    talk.offer.is_revoked = [](const TokenBody& body) { return body.claims.string("sub") == "condor@pool"; };
  }
  SECTION("absent") {
    token = "";
    expected = ENOKEY;
  }
  const Result<> outcome = talk.run(token);
  REQUIRE(!outcome);
  CHECK(outcome.error().code == expected);
  CHECK(!talk.server.identity().token);
}

TEST_CASE("a denial names the identity") {
  Negotiation talk{.authorized = false};
  CHECK(error_of(talk.run(token_line(kGoodClaims))) == "it denies someone");
}

TEST_CASE("a client that has seen a token but not its signature is not identified") {
  Negotiation talk;
  must(talk.greet(R"([Authentication = "REQUIRED"; AuthMethods = "TOKEN"])"));
  must(talk.say(talk.client_end.writer().integer(kTokenMethod)));
  const std::string line = token_line(kGoodClaims);
  MessageWriter claim = talk.client_end.writer().integer(0);
  write_counted_string(claim, "condor@pool");
  write_counted_bytes(claim.string(line.substr(0, line.rfind('.'))), std::string(256, 1));
  REQUIRE(must(must(talk.say(claim)).integer()) == 0);

  MessageWriter proof = talk.client_end.writer().integer(0);
  write_counted_string(proof, "condor@pool");
  write_counted_bytes(proof, std::string(256, 2));
  write_counted_bytes(proof, "");
  must(talk.say(proof));
  CHECK(!talk.server.identity().token);
  CHECK(mentions(error_of(talk.say(talk.client_end.writer().integer(0))), "not signed with our key"));
}

TEST_CASE("no change to a handshake in transit leaves the client with a session") {
  std::mt19937 random(2);
  const std::string token = token_line(kGoodClaims);
  for (int round = 0; round < 200; ++round) {
    Negotiation talk;
    // The preamble is not vouched for.
    std::size_t until_flip = 60 + random() % 2000;
    bool flipped = false;
    talk.in_transit = [&](std::string bytes) {
      if (!flipped && until_flip < bytes.size()) {
        bytes[until_flip] = static_cast<char>(bytes[until_flip] ^ (1 << random() % 8));
        flipped = true;
      }
      until_flip -= std::min(until_flip, bytes.size());
      return bytes;
    };
    CHECK(!talk.run(token));
    CHECK(flipped);
  }
}

TEST_CASE("FS takes the folder of 23.9's clients and the longer one of 24's") {
  Negotiation talk;
  std::string checked;
  talk.offer.fs_folder = "/tmp";
  talk.offer.own_endpoint = {"192.0.2.7", 9618};
  talk.offer.owner_of_folder = [&](const std::string& path) -> Result<uid_t> {
    checked = path;
    return 42U;
  };
  CHECK(must(talk.greet(R"(Authentication = "REQUIRED")")).string("AuthMethodsList") == "FS");
  must(talk.client_end.send(talk.client_end.writer().integer(kFsMethod | 256)));
  must(talk.serve(take_unsent(talk.client_end)));
  const std::string answers = take_unsent(talk.server_end);
  const std::string path = &answers.at(answers.find("/tmp/"));
  CHECK(path.starts_with("/tmp/FS_192.0.2.7_9618_"));
  CHECK(path.ends_with('_'));

  const auto status_after = [&](const MessageWriter& done) { return must(must(talk.say(done)).integer()); };
  MessageWriter done = talk.client_end.writer().integer(0);
  SECTION("no suffix") {
    CHECK(status_after(done) == 0);
    CHECK(checked == path);
    CHECK(talk.server.identity().uid == 42U);
  }
  SECTION("our address") {
    CHECK(status_after(done.string("192.0.2.7:9618")) == 0);
    CHECK(checked == path + "192.0.2.7:9618");
  }
  SECTION("our address and a shared-port name") {
    CHECK(status_after(done.string("192.0.2.7:9618?sock=master")) == 0);
    CHECK(checked == path + "192.0.2.7:9618?sock=master");
  }
  SECTION("another address") {
    CHECK(status_after(done.string(GENERATE("192.0.2.8:9618", "192.0.2.7:96180?sock=master"))) == -1);
    CHECK(checked.empty());
  }
  SECTION("a path") {
    CHECK(status_after(done.string(GENERATE("/../../root", "192.0.2.7:9618?sock=/../../root"))) == -1);
    CHECK(!talk.server.identity().uid);
  }
}

TEST_CASE("a peer may stay anonymous only where we allow it, and never unencrypted") {
  Negotiation talk;
  talk.offer.owner_of_folder = [](const std::string&) -> Result<uid_t> { return 0U; };
  SECTION("AuthenticationNew overrides Authentication") {
    talk.offer.authentication_required = false;
    const auto policy = must(talk.greet(R"([Authentication = "PREFERRED"; AuthenticationNew = "OPTIONAL"])"));
    CHECK(policy.string("Authentication") == "NO");
    CHECK(policy.string("Encryption") == "YES");
  }
  SECTION("we would like to know") {
    talk.offer.authentication_required = false;
    talk.offer.authentication_preferred = true;
    CHECK(must(talk.greet(R"(AuthenticationNew = "OPTIONAL")")).string("Authentication") == "YES");
    CHECK(talk.say(talk.client_end.writer().integer(0)));
    CHECK(!talk.server.identity().uid);
  }
  SECTION("we insist") {
    const auto policy = must(talk.greet(R"(AuthenticationNew = "OPTIONAL")"));
    CHECK(policy.string("Authentication") == "YES");
    CHECK(!policy.contains("AuthRequired"));
    CHECK(!talk.say(talk.client_end.writer().integer(0)));
  }
  SECTION("it will not") {
    CHECK(mentions(error_of(talk.greet(R"(Authentication = "NEVER")")), "no method"));
  }
  SECTION("no AES") { CHECK(mentions(error_of(talk.greet(R"(CryptoMethods = "3DES")")), "AES")); }
  SECTION("no handshake") { CHECK(!talk.say(talk.client_end.writer().integer(454))); }
}

TEST_CASE("our handshake ads suit the newest servers: one packet, few attributes, all literal") {
  std::array clients{ClientHandshake(0, std::make_shared<Keyring>(), 0),
                     ClientHandshake(0, SharedSession{"a", "b"})};
  for (ClientHandshake& client : clients) {
    Framer framer;
    must(client.start(framer));
    CHECK(framer.unsent().front() == 1);
    MessageReader hello(std::string(framer.unsent().substr(kPacketHeaderBytes)), Encoding::clear);
    CHECK(must(hello.integer()) == 60010);
    const classad::Ad ad = must(hello.ad(kMaxHandshakeAttributes));
    CHECK(literals_of(ad) == ad);
    CHECK(version_is_at_least(*ad.string("RemoteVersion"), 25, 0));
    CHECK(!version_is_at_least(*ad.string("RemoteVersion"), 25, 2));
  }
}

}  // namespace
}  // namespace startd::wire
