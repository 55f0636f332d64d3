#include "agent/pool/auth/server_handshake.h"

#include <algorithm>

#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/wire/commands.h"
#include "probes/base/text.h"
#include "probes/base/version.h"

namespace startd::wire {
namespace {

constexpr std::string_view kServerName = "condor@password";
constexpr std::size_t kMaxSharedPortIdBytes = 256;

// NEVER, OPTIONAL, PREFERRED or REQUIRED. From 24.0 on, AuthenticationNew overrides the older name.
std::string wish_to_authenticate(const classad::Ad& request) {
  return to_upper(
      request.string("AuthenticationNew").value_or(request.string("Authentication").value_or("NEVER")));
}

// "host:port", from 25.14 on with the shared-port name. All names on our port are ours, and none is a path.
bool is_own_address(std::string_view text, const Endpoint& own) {
  const std::string_view endpoint = text.substr(0, text.find("?sock="));
  return text.find('/') == std::string_view::npos &&
         (endpoint == own.text() || endpoint == fmt::format("{}:{}", own.host, own.port));
}

}  // namespace

Result<ServerHandshake::Step> ServerHandshake::receive(Framer& framer, MessageReader message) {
  switch (awaiting_) {
    case Awaiting::hello: return on_hello(framer, message);
    case Awaiting::methods: return on_methods(framer, TRY(message.integer()));
    case Awaiting::token: TRY(on_token(framer, message)); return Step::unfinished;
    case Awaiting::token_proof: return end_round(framer, check_token_proof(message));
    case Awaiting::tls: return on_tls(framer, TRY(tls_->receive(framer, message)));
    case Awaiting::kerberos_start:
    case Awaiting::kerberos_request:
    case Awaiting::kerberos_assent: return on_kerberos(framer, message);
    case Awaiting::folder: {
      const Result<> outcome = in_context("FS", check_folder(message));
      TRY(framer.send(framer.writer().integer(outcome ? kStepSucceeded : kStepFailed)));
      return end_round(framer, outcome);
    }
    case Awaiting::owner: break;
  }
  return fail("the peer spoke out of turn");
}

Result<ServerHandshake::Step> ServerHandshake::on_hello(Framer& framer, MessageReader& message) {
  const std::int64_t opening = TRY(message.integer());
  if (opening == command::kSharedPortConnect && hello_.shared_port_id.empty()) {
    hello_.shared_port_id = TRY(message.string());
    if (hello_.shared_port_id.empty() || hello_.shared_port_id.size() > kMaxSharedPortIdBytes) {
      return fail("the shared-port preamble is malformed");
    }
    framer.restart_hashes();
    return Step::unfinished;
  }
  if (opening != command::kDcAuthenticate) {
    return fail("command {} came without a security handshake", opening);
  }

  request_ = TRY(read_handshake_ad(message));
  hello_.command = request_.integer("Command").value_or(-1);
  hello_.version = request_.string("RemoteVersion").value_or("");
  const bool asks = hello_.command == command::kDcSecQuery || hello_.command == command::kDcAuthenticate;
  hello_.authorized_as = asks ? request_.integer("AuthCommand").value_or(-1) : hello_.command;
  if (request_.string("UseSession") == "YES") hello_.session_id = request_.string("Sid").value_or("");
  awaiting_ = Awaiting::owner;
  return Step::greeted;
}

Result<> ServerHandshake::resume(Framer& framer, std::string key) {
  // Our nonce is all that tells this connection from a recording of it.
  if (request_.boolean("ResumeResponse") != true) {
    return fail("the peer resumes a session without a nonce from us, so this could be a replay");
  }
  classad::Ad answer;
  answer.set("ReturnCode", "AUTHORIZED");
  answer.set("RemoteVersion", condor_version());
  answer.set("Nonce", make_nonce());
  TRY(framer.send(framer.writer().ad(answer)));
  framer.start_encryption(std::move(key));
  return {};
}

Result<> ServerHandshake::refuse_session(Framer& framer, bool is_known) {
  classad::Ad answer;
  answer.set("ReturnCode", is_known ? "DENIED" : "SID_NOT_FOUND");
  return framer.send(framer.writer().ad(answer));
}

bool ServerHandshake::can_check(std::int64_t method) const {
  // Any job could claim to be the administrator.
  if (method == kClaimMethod) return false;
  if (method == kFsMethod) return offer_.owner_of_folder != nullptr;
  if (!offer_.keyring) return false;
  const Keyring& keyring = *offer_.keyring;
  switch (method) {
    case kTokenMethod: return !keyring.key_ids().empty();
    case kPasswordMethod: return !keyring.password().empty();
    case kKerberosMethod: return !keyring.kerberos.keytab.empty();
    // Any public authority vouches for some name, and anyone can issue tokens: only the map makes a user.
    default: return keyring.certificates.server && keyring.map.has_lines_for(name_of_method(method));
  }
}

std::vector<std::int64_t> ServerHandshake::common_methods() const {
  const std::vector<std::int64_t> theirs = parse_methods(request_.string("AuthMethods").value_or(""));
  std::vector<std::int64_t> methods = offer_.methods;
  std::erase_if(methods,
                [&](auto method) { return std::ranges::count(theirs, method) == 0 || !can_check(method); });
  return methods;
}

classad::Ad ServerHandshake::policy(bool authenticate) const {
  classad::Ad ad;
  for (const char* feature : {"Enact", "Encryption", "Integrity"}) ad.set(feature, "YES");
  ad.set("Authentication", authenticate ? "YES" : "NO");
  if (may_stay_anonymous_) ad.set("AuthRequired", false);
  ad.set("AuthMethodsList", list_of_methods(methods_));
  ad.set("AuthMethods", std::string(methods_.empty() ? "" : name_of_method(methods_.front())));
  ad.set("CryptoMethods", "AES");
  ad.set("CryptoMethodsList", "AES");
  ad.set("SessionDuration", std::to_string(kSessionSeconds));
  ad.set("SessionLease", kSessionSeconds);
  ad.set("NegotiatedSession", true);
  ad.set("RemoteVersion", condor_version());
  ad.set("TrustDomain", offer_.trust_domain);
  if (offer_.keyring) ad.set("IssuerKeys", join(offer_.keyring->key_ids(), ","));
  return ad;
}

Result<ServerHandshake::Step> ServerHandshake::negotiate(Framer& framer, Offer offer) {
  offer_ = std::move(offer);
  if (!list_has(request_, "CryptoMethods", "AES") || request_.string("Encryption") == "NEVER") {
    return fail("the peer does not offer AES encryption");
  }
  const KeyExchange exchange;
  key_ = TRY(exchange.finish(request_.string("ECDHPublicKey").value_or("")));

  const std::string wish = wish_to_authenticate(request_);
  methods_ = wish == "NEVER" ? std::vector<std::int64_t>() : common_methods();
  // Tools before 24.0 insist on authentication even to read, which a node without a signing key cannot give
  // to a remote one. We still try where we can, and tell the tool that it may go on without.
  may_stay_anonymous_ = !offer_.authentication_required;
  if (methods_.empty() && !may_stay_anonymous_) {
    return fail(
        "no method of authentication in common: the peer has '{}', and this level allows '{}'. FS serves "
        "only on "
        "this host; IDTOKENS needs a signing key here, PASSWORD the password, KERBEROS a keytab, and SSL and "
        "SCITOKENS a server's certificate and lines in CERTIFICATE_MAPFILE",
        printable(request_.string("AuthMethods").value_or("").substr(0, 100)),
        list_of_methods(offer_.methods));
  }
  const bool authenticate =
      !methods_.empty() && (!may_stay_anonymous_ || offer_.authentication_preferred || wish != "OPTIONAL");

  classad::Ad answer = policy(authenticate);
  answer.set("ECDHPublicKey", exchange.public_key());
  TRY(framer.send(framer.writer().ad(answer)));
  if (!authenticate) return Step::identified;
  awaiting_ = Awaiting::methods;
  return Step::unfinished;
}

Result<ServerHandshake::Step> ServerHandshake::on_methods(Framer& framer, std::int64_t mask) {
  const auto found = std::find_if(methods_.begin(), methods_.end(), [&](auto bit) { return mask & bit; });
  const bool go_on = found != methods_.end() && ++rounds_ <= kMaxAuthenticationRounds;
  TRY(framer.send(framer.writer().integer(go_on ? *found : kNoMethod)));
  if (!go_on) {
    awaiting_ = Awaiting::owner;
    if (may_stay_anonymous_) return Step::identified;
    return fail("authentication failed{}{}", failures_.empty() ? "" : ": ", join(failures_, "; "));
  }
  method_ = *found;
  claimed_ = {.method = method_};
  if (method_ == kSslMethod || method_ == kScitokensMethod) {
    TRY(tls_.emplace(offer_.keyring->certificates.server, method_ == kScitokensMethod).greet(framer));
    awaiting_ = Awaiting::tls;
    return Step::unfinished;
  }
  if (method_ != kFsMethod) {
    awaiting_ = method_ == kKerberosMethod ? Awaiting::kerberos_start : Awaiting::token;
    return Step::unfinished;
  }
  // From 24.0.23 on, clients refuse a name of any other form.
  challenge_ = fmt::format("{}/FS_{}_{}_{}_", offer_.fs_folder, offer_.own_endpoint.host,
                           offer_.own_endpoint.port, to_hex(random_bytes(16)));
  TRY(framer.send(framer.writer().string(challenge_)));
  awaiting_ = Awaiting::folder;
  return Step::unfinished;
}

Result<> ServerHandshake::check_token(MessageReader& message, std::string& client_nonce) {
  if (TRY(message.integer()) != kStepSucceeded) {
    return fail("the peer has none for the trust domain '{}'", offer_.trust_domain);
  }
  const std::string name = TRY(read_counted_string(message));
  TokenBody token = TRY(TokenBody::parse(TRY(message.string())));
  client_nonce = TRY(read_counted_bytes(message));
  if (client_nonce.size() != TokenProof::kNonceBytes) return fail("the nonce has the wrong size");
  if (name != token.subject) return fail("it is someone else's");
  if (token.issuer != offer_.trust_domain) return fail("it is not for '{}'", offer_.trust_domain);
  if (token.expires && *token.expires <= offer_.now) return fail("it has expired");
  const std::string signature = TRY(offer_.keyring->signature_of(token));
  if (offer_.is_revoked && offer_.is_revoked(token)) return fail("it is revoked");
  proof_.emplace(token, signature);
  claimed_user_ = name;
  claimed_.scopes = token.scopes;
  claimed_.expires = token.expires;
  claimed_.token = std::move(token);
  return {};
}

Result<> ServerHandshake::check_password_user(MessageReader& message, std::string& client_nonce) {
  if (TRY(message.integer()) != kStepSucceeded) return fail("the peer has none");
  claimed_user_ = TRY(read_counted_string(message));
  client_nonce = TRY(read_counted_bytes(message));
  if (client_nonce.size() != TokenProof::kNonceBytes) return fail("the nonce has the wrong size");
  if (claimed_user_ != kServerName && !claimed_user_.starts_with("condor_pool@"))
    return fail("it proves no user but the pool's");
  proof_.emplace(claimed_user_, offer_.keyring->password());
  return {};
}

// All three messages are exchanged even after a failure, with empty fields.
Result<> ServerHandshake::on_token(Framer& framer, MessageReader& message) {
  proof_.reset();
  std::string client_nonce;
  const Result<> checked = method_ == kTokenMethod
                               ? in_context("token", check_token(message, client_nonce))
                               : in_context("password", check_password_user(message, client_nonce));
  if (!checked) failures_.push_back(checked.error().message);
  challenge_ = random_bytes(TokenProof::kNonceBytes);

  MessageWriter answer = framer.writer().integer(checked ? kStepSucceeded : kStepFailed);
  write_counted_string(answer, checked ? claimed_user_ : "");
  write_counted_string(answer, checked ? kServerName : "");
  write_counted_bytes(answer, checked ? client_nonce : "");
  write_counted_bytes(answer, checked ? challenge_ : "");
  write_counted_bytes(answer, checked ? proof_->of_server(kServerName, client_nonce, challenge_) : "");
  awaiting_ = Awaiting::token_proof;
  return framer.send(answer);
}

Result<> ServerHandshake::check_token_proof(MessageReader& message) {
  if (!proof_) return Error{};  // on_token() has noted why
  const Error forged = {method_ == kTokenMethod ? "token: it is not signed with our key"
                                                : "password: it is not ours"};
  if (TRY(message.integer()) != kStepSucceeded) return forged;
  TRY(read_counted_string(message));  // the name and our nonce are echoed; the proof covers both
  TRY(read_counted_bytes(message));
  if (!same_secret(TRY(read_counted_bytes(message)), proof_->of_client(challenge_))) return forged;
  if (method_ == kPasswordMethod)
    claimed_.user = password_user(request_.string("RemoteVersion").value_or(""), offer_.uid_domain);
  return {};
}

Result<> ServerHandshake::check_folder(MessageReader& message) {
  if (TRY(message.integer()) != kStepSucceeded) return fail("the peer cannot write to {}", offer_.fs_folder);
  // Newer clients add the address that they connected to, so that another server cannot relay the name.
  const std::string suffix = message.at_end() ? "" : TRY(message.string());
  if (!suffix.empty() && !is_own_address(suffix, offer_.own_endpoint)) {
    return fail("the peer meant to reach another address");
  }
  claimed_.uid = TRY(offer_.owner_of_folder(challenge_ + suffix));
  return {};
}

Result<ServerHandshake::Step> ServerHandshake::end_round(Framer& framer, const Result<>& outcome) {
  if (!outcome) {
    if (!outcome.error().message.empty()) failures_.push_back(outcome.error().message);
    awaiting_ = Awaiting::methods;
    return Step::unfinished;
  }
  identity_ = std::move(claimed_);
  constexpr int kNoWrappedKey = 0;
  TRY(framer.send(framer.writer().integer(kNoWrappedKey)));
  awaiting_ = Awaiting::owner;
  return Step::identified;
}

Result<> ServerHandshake::conclude(Framer& framer, const Verdict& verdict) {
  framer.start_encryption(key_);
  classad::Ad ad;
  ad.set("ReturnCode", verdict.authorized ? "AUTHORIZED" : "DENIED");
  ad.set("Sid", verdict.session_id);
  ad.set("User", verdict.user);
  ad.set("ValidCommands", std::to_string(verdict.valid_command));
  if (rounds_ > 0) ad.set("TriedAuthentication", true);
  return framer.send(framer.writer().ad(ad));
}

}  // namespace startd::wire
