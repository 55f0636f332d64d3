// Plays the input as a client against our server, or after a first line "server", against our client. After
// "map", "realms" or "scitoken" it is such a file or token.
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
    // As a server's, it lacks a certificate: TLS starts, and never succeeds.
    const wire::TlsContext context = must(wire::make_tls_context({.use_default_cas = false}));
    made->certificates = {
        .client = context, .certified_client = context, .scitoken = "a.b.c", .server = context};
    made->map.read("SSL .* anyone\nSCITOKENS .* anyone", false, {});
    made->kerberos.keytab = "\5\2";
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
          .methods = wire::parse_methods("FS IDTOKENS PASSWORD KERBEROS SSL SCITOKENS"),
          .keyring = pool_keyring(),
          .trust_domain = "pool",
          .now = kNow,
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
    if (step == Step::errand) {
      server.take_errand()();
      step = TRY(server.after_errand(framer));
    }
    if (step != Step::identified) continue;
    require(!server.identity().token, "no token is accepted without its signature");
    require(!server.identity().user, "nor a password, a certificate or a ticket without its proof");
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

void read_identity_map(std::string_view text) {
  const std::string_view name = take_until(text, '\n');
  for (const bool has_plain_keys : {false, true}) {
    wire::IdentityMap map;
    map.read(text, has_plain_keys, [&](const std::string&) { return std::string(text.substr(0, 100)); });
    const std::optional<std::string> user = map.user_for("SSL", name, "here");
    require(!user || user->find('@') != std::string::npos, "a user has a domain");
  }
}

void read_realm_map(std::string_view text) {
  const std::string_view principal = take_until(text, '\n');
  wire::KerberosNames names;
  names.read_realms(text);
  require(!names.user_for(principal) || names.domains->contains(principal.substr(principal.rfind('@') + 1)),
          "only a listed realm gets in");
}

void read_scitoken(std::string_view text) {
  const auto unwrapped = wire::unwrap_bearer_token(text).value_or({});
  require(!unwrapped || text.substr(4).starts_with(*unwrapped), "a token follows its length");
  for (const std::string& token : {std::string(text), "e30." + wire::to_base64_url(text) + ".c2ln"}) {
    const Result<wire::ScitokenClaims> claims = wire::ScitokenClaims::parse(token);
    if (!claims) continue;
    const std::string name = claims->name();
    require(name.substr(0, name.find(',')) == claims->issuer, "a name has only one reading");
    wire::levels_of_foreign_scopes(claims->scopes);
  }
}

}  // namespace

void fuzz_handshake(std::string_view input) {
  const std::string_view role = take_until(input, '\n');
  if (role == "map") return read_identity_map(input);
  if (role == "realms") return read_realm_map(input);
  if (role == "scitoken") return read_scitoken(input);
  if (role != "server") return (void)play_client(input, role != "anonymous");
  (void)play_server(input, {442, {"id", "secret"}});
  require(!play_server(input, {442,
                               pool_keyring(),
                               kNow,
                               {.allowed = wire::parse_methods("IDTOKENS PASSWORD SSL SCITOKENS"),
                                .checks_host = false}})
               .value_or(false),
          "a server has to know the key");
}

}  // namespace startd::fuzz
