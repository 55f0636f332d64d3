#include "agent/pool/auth/client_handshake.h"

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

ClientHandshake::ClientHandshake(int command, std::shared_ptr<const Keyring> keyring, std::int64_t now)
    : command_(command), awaiting_(Awaiting::policy), keyring_(std::move(keyring)), now_(now) {}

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
  ad.set("AuthMethods", "TOKEN");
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
    case Awaiting::key_notice:
      if (TRY(message.integer()) != 0) return fail("the peer does not accept our proof of the token");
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
  if (policy.string("Authentication") != "YES" ||
      !(list_has(policy, "AuthMethodsList", "TOKEN") || list_has(policy, "AuthMethods", "TOKEN"))) {
    return Error{"it does not offer IDTOKENS, the one method that we have", EPROTONOSUPPORT};
  }
  if (policy.string("Encryption") != "YES" || !list_has(policy, "CryptoMethods", "AES")) {
    return Error{"it does not offer AES, the one cipher that we have", EPROTONOSUPPORT};
  }
  key_ = TRY(exchange_->finish(policy.string("ECDHPublicKey").value_or("")));
  tokens_ = TRY(keyring_->tokens_for(policy.string("TrustDomain").value_or(""),
                                     split(policy.string("IssuerKeys").value_or("")), now_));
  return offer_token(framer);
}

// A stale token may lie beside a good one, so each gets its turn.
Result<> ClientHandshake::offer_token(Framer& framer) {
  if (rejected_.size() == tokens_.size() || rejected_.size() == kMaxAuthenticationRounds) {
    return Error{fmt::format("it rejects {}: signed with another key, or revoked", join(rejected_, " and ")),
                 EKEYREJECTED};
  }
  awaiting_ = Awaiting::method;
  return framer.send(framer.writer().integer(kTokenMethod));
}

Result<> ClientHandshake::on_method(Framer& framer, std::int64_t method) {
  if (method != kTokenMethod) return Error{"it does not accept IDTOKENS", EPROTONOSUPPORT};
  const TokenBody& token = tokens_[rejected_.size()].body;
  nonce_ = random_bytes(TokenProof::kNonceBytes);
  MessageWriter message = framer.writer().integer(kStepSucceeded);
  write_counted_string(message, token.subject);
  message.string(token.text);
  write_counted_bytes(message, nonce_);
  awaiting_ = Awaiting::challenge;
  return framer.send(message);
}

// Gives the server's nonce if the server has shown that it knows the token's signature.
Result<std::string> ClientHandshake::check_challenge(MessageReader& message, const TokenProof& proof) const {
  if (TRY(message.integer()) != kStepSucceeded) return fail("refused");
  TRY(read_counted_string(message));  // our name and our nonce are echoed; the proof covers both
  const std::string server_name = TRY(read_counted_string(message));
  TRY(read_counted_bytes(message));
  std::string server_nonce = TRY(read_counted_bytes(message));
  const std::string mac = TRY(read_counted_bytes(message));
  if (server_nonce.size() != TokenProof::kNonceBytes ||
      !same_secret(mac, proof.of_server(server_name, nonce_, server_nonce))) {
    return fail("wrong proof");
  }
  return server_nonce;
}

Result<> ClientHandshake::on_challenge(Framer& framer, MessageReader& message) {
  const Token& token = tokens_[rejected_.size()];
  const TokenProof proof(token.body, token.signature);
  const auto server_nonce = check_challenge(message, proof);

  MessageWriter answer = framer.writer().integer(server_nonce ? kStepSucceeded : kStepFailed);
  write_counted_string(answer, server_nonce ? token.body.subject : "");
  write_counted_bytes(answer, server_nonce.value_or(""));
  write_counted_bytes(answer, server_nonce ? proof.of_client(*server_nonce) : "");
  TRY(framer.send(answer));
  if (!server_nonce) {
    rejected_.push_back(token.origin);
    return offer_token(framer);
  }
  awaiting_ = Awaiting::key_notice;
  return {};
}

Result<> ClientHandshake::on_verdict(const classad::Ad& verdict) {
  user_ = printable(verdict.string("User").value_or(""));
  if (verdict.string("ReturnCode") == "AUTHORIZED") return {};
  const auto& scopes = tokens_[rejected_.size()].body.scopes;
  const std::string limit = scopes ? ", whose token is limited to " + printable(join(*scopes, ", ")) : "";
  return Error{fmt::format("it denies {}{}", user_, limit), EACCES};
}

}  // namespace startd::wire
