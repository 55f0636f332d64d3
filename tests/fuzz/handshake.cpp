// Plays the input as a client against our server, or after a first line "server", against our client.
//
// The input knows no key, so it must never be taken for the holder of one.
#include "agent/pool/auth/client_handshake.h"
#include "agent/pool/auth/server_handshake.h"
#include "tests/fuzz/script.h"

namespace startd::fuzz {
namespace {

using Step = wire::ServerHandshake::Step;

constexpr std::int64_t kNow = 1000;

std::shared_ptr<const wire::Keyring> pool_keyring() {
  static const auto keyring = [] {
    auto made = std::make_shared<wire::Keyring>();
    must(made->add_signing_key("POOL", "a key"));
    must(made->set_password("a password"));
    made->certificates().client = must(wire::make_tls_context({.use_default_cas = false}));
    made->certificates().client_has_own = true;
    return made;
  }();
  return keyring;
}

wire::MessageReader next_message(std::string_view& script, const wire::Framer& framer) {
  return wire::MessageReader(take_message(script, framer.encoding()).data(), framer.encoding());
}

wire::Offer make_offer(bool authentication_required) {
  const auto owner_of_folder = [](const std::string& path) -> Result<uid_t> {
    require(path.starts_with("/fs/FS_") && path.rfind('/') == 3, "FS looks only in its own folder");
    if (path.ends_with('_')) return fail("there is no such folder");
    return 1000;
  };
  return {.authentication_required = authentication_required,
          .keyring = pool_keyring(),
          .trust_domain = "pool",
          .now = kNow,
          .password = pool_keyring()->password(),
          .owner_of_folder = owner_of_folder,
          .fs_folder = "/fs",
          .own_endpoint = {"127.0.0.1", 9618}};
}

Result<> play_client(std::string_view script, bool authentication_required) {
  wire::Framer framer;
  wire::ServerHandshake server;
  while (!script.empty()) {
    Step step = TRY(server.receive(framer, next_message(script, framer)));
    if (step == Step::greeted && server.hello().session_id)
      return server.resume(framer, std::string(32, 'k'));
    if (step == Step::greeted) step = TRY(server.negotiate(framer, make_offer(authentication_required)));
    if (step != Step::identified) continue;
    require(!server.identity().token, "no token is accepted without its signature");
    require(!server.identity().user, "nor a password without its proof");
    require(!authentication_required || server.identity().uid, "nobody stays anonymous where that is barred");
    TRY(server.conclude(framer, {}));
    require(framer.encoding() == wire::Encoding::encrypted, "every session is encrypted");
  }
  return {};
}

// Whether the client got to the end.
Result<bool> play_server(std::string_view script, wire::ClientHandshake client) {
  wire::Framer framer;
  TRY(client.start(framer));
  while (!script.empty()) {
    if (TRY(client.receive(framer, next_message(script, framer)))) return true;
  }
  return false;
}

}  // namespace

void fuzz_handshake(std::string_view input) {
  const std::string_view role = take_until(input, '\n');
  if (role != "server") return (void)play_client(input, role != "anonymous");
  (void)play_server(input, {442, {"id", "secret"}});
  require(!play_server(input, {442, pool_keyring(), kNow, {.password = true, .checks_host = false}})
               .value_or(false),
          "a server has to know the key");
}

}  // namespace startd::fuzz
