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
  ad.set("AuthMethods", list_of_methods(own_methods()));
  for (const char* feature : {"Authentication", "Encryption", "Integrity", "OutgoingNegotiation"}) {
    ad.set(feature, "REQUIRED");
  }
  for (const char* feature : {"Authentication", "Encryption", "Integrity"}) {
    if (methods_.only_asks) ad.set(feature, "NEVER");
  }
  ad.set("SessionDuration", "86400");
  ad.set("SessionLease", 3600);
  ad.set("Subsystem", "STARTD");
  ad.set("ECDHPublicKey", exchange_.emplace().public_key());
  return ad;
}

Result<> ClientHandshake::start(Framer& framer) {
  if (methods_.only_ssl && !keyring_->certificates.client) return fail("TLS is not set up");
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
    case Awaiting::claim_taken:
      if (TRY(message.integer()) == 0)
        TRY(give_up_attempt(framer, "CLAIMTOBE: it rejects the name"));
      else
        awaiting_ = Awaiting::key_notice;
      break;
    case Awaiting::challenge: TRY(on_challenge(framer, message)); break;
    case Awaiting::tls: TRY(on_tls(framer, message)); break;
    case Awaiting::errand: return fail("the peer spoke out of turn");
    case Awaiting::kerberos_answer:
    case Awaiting::kerberos_proof:
    case Awaiting::kerberos_verdict: TRY(on_kerberos(framer, message)); break;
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
  if (methods_.only_asks) {
    awaiting_ = Awaiting::verdict;
    return {};
  }
  TRY(plan_attempts(policy));
  if (policy.string("Encryption") != "YES" || !list_has(policy, "CryptoMethods", "AES")) {
    return Error{"it does not offer AES, the one cipher that we have", EPROTONOSUPPORT};
  }
  key_ = TRY(exchange_->finish(policy.string("ECDHPublicKey").value_or("")));
  return offer_next(framer);
}

// IDTOKENS is always among them where it is allowed, since only the server's policy tells which token fits.
std::vector<std::int64_t> ClientHandshake::own_methods() const {
  if (methods_.only_ssl) return {kSslMethod};
  const Certificates& certificates = keyring_->certificates;
  std::vector<std::int64_t> methods = methods_.allowed;
  std::erase_if(methods, [&](std::int64_t method) {
    switch (method) {
      case kTokenMethod:
      case kPasswordMethod: return false;
      case kClaimMethod: return methods_.claimed_name.empty();
      case kKerberosMethod: return keyring_->kerberos.keytab.empty();
      case kScitokensMethod:
        return !certificates.client || certificates.scitoken.empty();
        // A collector takes only one ad on a connection that proves no one.
      case kSslMethod: return !certificates.certified_client;
      default: return true;
    }
  });
  return methods;
}

// In the server's order, as in HTCondor. A stale token may lie beside a good one, so each gets its turn.
Result<> ClientHandshake::plan_attempts(const classad::Ad& policy) {
  const std::vector<std::int64_t> own = own_methods();
  std::vector<std::int64_t> shared = parse_methods(policy.string("AuthMethodsList").value_or("") + "," +
                                                   policy.string("AuthMethods").value_or(""));
  std::erase_if(shared, [&](std::int64_t method) { return std::ranges::count(own, method) == 0; });
  if (shared.empty() || policy.string("Authentication") != "YES") {
    return Error{own == std::vector{kTokenMethod}
                     ? "it does not offer IDTOKENS, the one method that we may use"
                     : "it offers none of the methods in SEC_CLIENT_AUTHENTICATION_METHODS that we have a "
                       "credential for",
                 EPROTONOSUPPORT};
  }
  for (const std::int64_t method : shared) {
    if (method == kPasswordMethod && keyring_->password().empty()) {
      if (std::ranges::count(shared, kTokenMethod) == 0)
        what_we_lack_ = "this node has no password in SEC_PASSWORD_FILE";
    } else if (method != kTokenMethod) {
      attempts_.push_back({method});
    } else if (auto tokens = keyring_->tokens_for(policy.string("TrustDomain").value_or(""),
                                                  split(policy.string("IssuerKeys").value_or("")), now_)) {
      tokens->resize(std::min(tokens->size(), kMaxAuthenticationRounds + 1 - shared.size()));
      for (Token& token : *tokens) attempts_.push_back({method, std::move(token)});
    } else {
      what_we_lack_ = tokens.error().message;
    }
  }
  return {};
}

const Token* ClientHandshake::token_in_turn() const {
  const std::optional<Token>& token = attempts_[turn_].token;
  return token ? &*token : nullptr;
}

Result<> ClientHandshake::offer_next(Framer& framer) {
  if (turn_ == attempts_.size()) return failure_of_attempts();
  awaiting_ = Awaiting::method;
  return framer.send(framer.writer().integer(attempts_[turn_].method));
}

Result<> ClientHandshake::give_up_attempt(Framer& framer, std::string why) {
  attempts_[turn_++].failure = std::move(why);
  return offer_next(framer);
}

// The credentials that were tried come first, since the advice goes by the start.
Error ClientHandshake::failure_of_attempts() const {
  std::vector<std::string> tokens;
  std::vector<std::string> reasons;
  for (const Attempt& attempt : attempts_) {
    if (!attempt.failure.empty()) (attempt.token ? tokens : reasons).push_back(attempt.failure);
  }
  if (!tokens.empty()) {
    reasons.insert(reasons.begin(),
                   fmt::format("it rejects {}: signed with another key, or revoked", join(tokens, " and ")));
  }
  const int code = reasons.empty() ? ENOKEY : EKEYREJECTED;
  if (!what_we_lack_.empty()) reasons.push_back(what_we_lack_);
  return Error{join(reasons, "; "), code};
}

Result<> ClientHandshake::start_tls(std::int64_t method) {
  if (methods_.checks_host && names_.dialled.empty())
    return fail("its address has no name to check its certificate against");
  const Certificates& certificates = keyring_->certificates;
  const bool shows_own = method == kSslMethod && !methods_.only_ssl;
  tls_.emplace(shows_own ? certificates.certified_client : certificates.client,
               methods_.checks_host ? names_.dialled : std::vector<std::string>(),
               method == kSslMethod ? "" : certificates.scitoken);
  awaiting_ = Awaiting::tls;
  return {};
}

// As in HTCondor, the service is that of the address's own name, which need not be the alias that we dialled.
void ClientHandshake::ask_for_ticket() {
  ticket_ = std::make_shared<Result<KerberosTicket>>(Error{});
  errand_ = [ticket = ticket_, keyring = keyring_, names = names_] {
    std::string host = names.look_up ? names.look_up() : "";
    if (host.empty() && !names.dialled.empty()) host = names.dialled.back();
    *ticket = KerberosTicket::get(keyring->kerberos, host);
  };
  awaiting_ = Awaiting::errand;
}

Result<> ClientHandshake::after_errand(Framer& framer) {
  const Result<KerberosTicket>& ticket = *ticket_;
  const Result<std::string> server =
      ticket ? keyring_->user_of_principal(ticket->server(), methods_.uid_domain) : ticket.error();
  TRY(framer.send(framer.writer().integer(server ? kKerberosProceed : kKerberosAbort)));
  if (!server) return give_up_attempt(framer, "KERBEROS: " + server.error().message);
  server_name_ = *server;
  MessageWriter request = framer.writer().integer(kKerberosProceed);
  write_counted_bytes(request, ticket->request());
  awaiting_ = Awaiting::kerberos_answer;
  return framer.send(request);
}

Result<> ClientHandshake::on_kerberos(Framer& framer, MessageReader& message) {
  const KerberosTicket& ticket = **ticket_;
  const std::int64_t status = TRY(message.integer());
  if (awaiting_ == Awaiting::kerberos_answer) {
    awaiting_ = Awaiting::kerberos_proof;
    if (status == kKerberosMutual) return {};
    return give_up_attempt(framer, fmt::format("KERBEROS: it rejects the ticket for {}: its keytab lacks the "
                                               "present key of that, or the clocks differ",
                                               printable(ticket.server())));
  }
  if (awaiting_ == Awaiting::kerberos_proof) {
    // The protocol has no way to go on to another method from here.
    if (const Result<> proved = ticket.check_reply(TRY(read_counted_bytes(message))); !proved)
      return Error{"KERBEROS: " + proved.error().message, EKEYREJECTED};
    awaiting_ = Awaiting::kerberos_verdict;
    return framer.send(framer.writer().integer(kKerberosGrant));
  }
  awaiting_ = Awaiting::key_notice;
  if (status == kKerberosGrant) return {};
  return give_up_attempt(framer, fmt::format("KERBEROS: its KERBEROS_MAP_FILE lacks the realm of {}",
                                             printable(ticket.client())));
}

Result<> ClientHandshake::on_method(Framer& framer, std::int64_t method) {
  const std::int64_t offered = attempts_[turn_].method;
  if (method != offered && turn_ > 0) return failure_of_attempts();
  if (method != offered) {
    return Error{
        fmt::format("it does not accept {}", offered == kTokenMethod ? "IDTOKENS" : name_of_method(offered)),
        EPROTONOSUPPORT};
  }
  if (method == kSslMethod || method == kScitokensMethod) return start_tls(method);
  if (method == kClaimMethod) {
    server_name_ = "unauthenticated@unmapped";
    awaiting_ = Awaiting::claim_taken;
    return framer.send(framer.writer().integer(1).string(methods_.claimed_name));
  }
  if (method == kKerberosMethod) {
    ask_for_ticket();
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
    std::string why = fmt::format("{}: {}", name_of_method(attempts_[turn_].method), tls_->failure());
    if (tls_->token_was_refused()) why += ": " + explain_refused_scitoken(tls_->bearer_token(), now_);
    return give_up_attempt(framer, std::move(why));
  }
  if (step == TlsExchange::Step::proved) {
    server_name_ =
        keyring_->map.user_for("SSL", tls_->peer_subject(), methods_.uid_domain).value_or("ssl@unmapped");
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
  if (!server_nonce)
    return give_up_attempt(framer, token ? token->origin : "it rejects the password in SEC_PASSWORD_FILE");
  awaiting_ = Awaiting::key_notice;
  return {};
}

Result<> ClientHandshake::on_verdict(const classad::Ad& verdict) {
  user_ = printable(verdict.string("User").value_or(""));
  if (verdict.string("ReturnCode") == "AUTHORIZED") return {};
  const Token* token = methods_.only_asks ? nullptr : token_in_turn();
  const std::string limit = token && token->body.scopes
                                ? ", whose token is limited to " + printable(join(*token->body.scopes, ", "))
                                : "";
  return Error{fmt::format("it denies {}{}", user_, limit), EACCES};
}

}  // namespace startd::wire
