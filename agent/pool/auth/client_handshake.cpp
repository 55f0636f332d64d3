#include "agent/pool/auth/client_handshake.h"

#include <algorithm>
#include <utility>

#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/wire/commands.h"
#include "probes/base/text.h"
#include "probes/base/version.h"

namespace startd::wire {

Result<> send_shared_port_preamble(Framer& framer, std::string_view shared_port_id) {
  if (shared_port_id.empty()) return {};
  constexpr int kNoDeadline = -1;
  constexpr int kMoreArguments = 0;
  TRY(framer.send(framer.writer()
                      .integer(command::kSharedPortConnect)
                      .string(shared_port_id)
                      .string("startd-agent")
                      .integer(kNoDeadline)
                      .integer(kMoreArguments)));
  framer.restart_hashes();
  return {};
}

ClientHandshake::ClientHandshake(int command, SharedSession session)
    : command_(command), awaiting_(Awaiting::resumption), session_(std::move(session)) {}

ClientHandshake::ClientHandshake(int command, std::shared_ptr<const Keyring> keyring, std::int64_t now,
                                 ClientMethods methods)
    : command_(command),
      awaiting_(Awaiting::policy),
      keyring_(std::move(keyring)),
      now_(now),
      methods_(std::move(methods)) {}

classad::Ad ClientHandshake::hello() {
  classad::Ad ad;
  ad.set("Command", command_);
  ad.set("CryptoMethods", "AES");
  ad.set("RemoteVersion", condor_version());
  if (awaiting_ == Awaiting::resumption) {
    ad.set("UseSession", "YES");
    ad.set("Sid", session_.id);
    ad.set("ResumeResponse", true);
    ad.set("Nonce", make_nonce());
    return ad;
  }
  ad.set("NewSession", "YES");
  ad.set("Enact", "NO");
  ad.set("NegotiatedSession", true);
  std::vector<std::string> names;
  for (const std::int64_t method : own_methods()) names.emplace_back(name_of_method(method));
  ad.set("AuthMethods", join(names, ","));
  for (const char* feature : {"Authentication", "Encryption", "Integrity", "OutgoingNegotiation"}) {
    ad.set(feature, "REQUIRED");
  }
  ad.set("SessionDuration", "86400");
  ad.set("SessionLease", 3600);
  ad.set("Subsystem", "STARTD");
  ad.set("ECDHPublicKey", exchange_.emplace().public_key());
  return ad;
}

Result<> ClientHandshake::start(Framer& framer) {
  if (methods_.only_ssl && !keyring_->certificates().client) return fail("TLS is not set up");
  if (awaiting_ == Awaiting::resumption && session_.secret.empty()) {
    return fail("the security session has no secret");
  }
  return framer.send(framer.writer().integer(command::kDcAuthenticate).ad(hello()));
}

Result<bool> ClientHandshake::receive(Framer& framer, MessageReader message) {
  switch (awaiting_) {
    case Awaiting::resumption: TRY(on_resumption(framer, TRY(read_handshake_ad(message)))); return true;
    case Awaiting::policy: TRY(on_policy(framer, TRY(read_handshake_ad(message)))); break;
    case Awaiting::method: TRY(on_method(framer, TRY(message.integer()))); break;
    case Awaiting::challenge: TRY(on_challenge(framer, message)); break;
    case Awaiting::tls: TRY(on_tls(framer, message)); break;
    case Awaiting::key_notice:
      if (TRY(message.integer()) != 0) return fail("the peer does not accept our proof of the secret");
      framer.start_encryption(key_);
      awaiting_ = Awaiting::verdict;
      break;
    case Awaiting::verdict: TRY(on_verdict(TRY(read_handshake_ad(message)))); return true;
  }
  return false;
}

Result<> ClientHandshake::on_resumption(Framer& framer, const classad::Ad& answer) {
  const std::string code = answer.string("ReturnCode").value_or("");
  if (code == "SID_NOT_FOUND") return Error{"the peer does not know the security session", ENOKEY};
  if (code != "AUTHORIZED") return Error{"the peer denies the command", EACCES};
  peer_version_ = answer.string("RemoteVersion").value_or("");
  framer.start_encryption(session_key(session_.secret));
  return {};
}

Result<> ClientHandshake::on_policy(Framer& framer, const classad::Ad& policy) {
  peer_version_ = policy.string("RemoteVersion").value_or("");
  std::vector<std::int64_t> shared = own_methods();
  std::erase_if(shared, [&](std::int64_t method) {
    return !list_has(policy, "AuthMethodsList", name_of_method(method)) &&
           !list_has(policy, "AuthMethods", name_of_method(method));
  });
  if (shared.empty() || policy.string("Authentication") != "YES") {
    return Error{own_methods() == std::vector{kTokenMethod}
                     ? "it does not offer IDTOKENS, the one method that we may use"
                     : "it offers none of the methods in SEC_CLIENT_AUTHENTICATION_METHODS that we have a "
                       "credential for",
                 EPROTONOSUPPORT};
  }
  if (policy.string("Encryption") != "YES" || !list_has(policy, "CryptoMethods", "AES")) {
    return Error{"it does not offer AES, the one cipher that we have", EPROTONOSUPPORT};
  }
  key_ = TRY(exchange_->finish(policy.string("ECDHPublicKey").value_or("")));
  Result<std::vector<Token>> tokens = Error{"this node has no password in SEC_PASSWORD_FILE", ENOKEY};
  if (std::erase(shared, kTokenMethod) > 0) {
    tokens = keyring_->tokens_for(policy.string("TrustDomain").value_or(""),
                                  split(policy.string("IssuerKeys").value_or("")), now_);
  }
  if (keyring_->password().empty()) std::erase(shared, kPasswordMethod);
  if (!tokens && shared.empty()) return tokens.error();
  tokens_ = std::move(tokens).value_or({});
  tokens_.resize(std::min(tokens_.size(), kMaxAuthenticationRounds - shared.size()));
  attempts_.assign(tokens_.size(), kTokenMethod);
  attempts_.insert(attempts_.end(), shared.begin(), shared.end());
  return offer_next(framer);
}

std::vector<std::int64_t> ClientHandshake::own_methods() const {
  if (methods_.only_ssl) return {kSslMethod};
  const Certificates& certificates = keyring_->certificates();
  std::vector<std::int64_t> methods;
  if (methods_.tokens) methods.push_back(kTokenMethod);
  if (methods_.password) methods.push_back(kPasswordMethod);
  if (certificates.client && !certificates.scitoken.empty()) methods.push_back(kScitokensMethod);
  if (certificates.client && certificates.client_has_own) methods.push_back(kSslMethod);
  return methods;
}

const Token* ClientHandshake::token_in_turn() const {
  return rejected_.size() < tokens_.size() ? &tokens_[rejected_.size()] : nullptr;
}

// A stale token may lie beside a good one, so each gets its turn.
Result<> ClientHandshake::offer_next(Framer& framer) {
  if (rejected_.size() < attempts_.size()) {
    awaiting_ = Awaiting::method;
    return framer.send(framer.writer().integer(attempts_[rejected_.size()]));
  }
  const auto others = rejected_.begin() + std::ssize(tokens_);
  std::vector<std::string> reasons(others, rejected_.end());
  if (!tokens_.empty()) {
    reasons.insert(reasons.begin(), fmt::format("it rejects {}: signed with another key, or revoked",
                                                join({rejected_.begin(), others}, " and ")));
  }
  return Error{join(reasons, "; "), EKEYREJECTED};
}

Result<> ClientHandshake::on_method(Framer& framer, std::int64_t method) {
  const std::int64_t offered = attempts_[rejected_.size()];
  if (method != offered)
    return Error{
        fmt::format("it does not accept {}", offered == kTokenMethod ? "IDTOKENS" : name_of_method(offered)),
        EPROTONOSUPPORT};
  if (method == kSslMethod || method == kScitokensMethod) {
    if (methods_.checks_host && host_.empty())
      return fail("its address has no name to check its certificate against");
    const Certificates& certificates = keyring_->certificates();
    tls_.emplace(certificates.client, methods_.checks_host ? host_ : "",
                 method == kSslMethod ? "" : certificates.scitoken);
    awaiting_ = Awaiting::tls;
    return {};
  }
  const Token* token = token_in_turn();
  user_ = token ? token->body.subject : password_user(peer_version_, methods_.uid_domain);
  nonce_ = random_bytes(TokenProof::kNonceBytes);
  MessageWriter message = framer.writer().integer(kStepSucceeded);
  write_counted_string(message, user_);
  if (token) message.string(token->body.text);
  write_counted_bytes(message, nonce_);
  awaiting_ = Awaiting::challenge;
  return framer.send(message);
}

Result<> ClientHandshake::on_tls(Framer& framer, MessageReader& message) {
  const TlsExchange::Step step = TRY(tls_->receive(framer, message));
  if (step == TlsExchange::Step::failed) {
    rejected_.push_back(fmt::format("{}: {}", name_of_method(attempts_[rejected_.size()]), tls_->failure()));
    return offer_next(framer);
  }
  if (step == TlsExchange::Step::proved) {
    server_name_ =
        keyring_->certificates().user_for(tls_->peer_subject(), methods_.uid_domain).value_or("ssl@unmapped");
    awaiting_ = Awaiting::key_notice;
  }
  return {};
}

// Gives the server's nonce if the server has shown that it knows the secret.
Result<std::string> ClientHandshake::check_challenge(MessageReader& message, const TokenProof& proof) {
  if (TRY(message.integer()) != kStepSucceeded) return fail("refused");
  TRY(read_counted_string(message));  // our name and our nonce are echoed; the proof covers both
  server_name_ = TRY(read_counted_string(message));
  TRY(read_counted_bytes(message));
  std::string server_nonce = TRY(read_counted_bytes(message));
  const std::string mac = TRY(read_counted_bytes(message));
  if (server_nonce.size() != TokenProof::kNonceBytes ||
      !same_secret(mac, proof.of_server(server_name_, nonce_, server_nonce))) {
    return fail("wrong proof");
  }
  return server_nonce;
}

Result<> ClientHandshake::on_challenge(Framer& framer, MessageReader& message) {
  const Token* token = token_in_turn();
  const TokenProof proof =
      token ? TokenProof(token->body, token->signature) : TokenProof(user_, keyring_->password());
  const auto server_nonce = check_challenge(message, proof);

  MessageWriter answer = framer.writer().integer(server_nonce ? kStepSucceeded : kStepFailed);
  write_counted_string(answer, server_nonce ? user_ : "");
  write_counted_bytes(answer, server_nonce.value_or(""));
  write_counted_bytes(answer, server_nonce ? proof.of_client(*server_nonce) : "");
  TRY(framer.send(answer));
  if (!server_nonce) {
    rejected_.push_back(token ? token->origin : "it rejects the password in SEC_PASSWORD_FILE");
    return offer_next(framer);
  }
  awaiting_ = Awaiting::key_notice;
  return {};
}

Result<> ClientHandshake::on_verdict(const classad::Ad& verdict) {
  user_ = printable(verdict.string("User").value_or(""));
  if (verdict.string("ReturnCode") == "AUTHORIZED") return {};
  const Token* token = token_in_turn();
  const std::string limit = token && token->body.scopes
                                ? ", whose token is limited to " + printable(join(*token->body.scopes, ", "))
                                : "";
  return Error{fmt::format("it denies {}{}", user_, limit), EACCES};
}

}  // namespace startd::wire
