// The server's part in SSL, SCITOKENS and KERBEROS.
#include "agent/pool/auth/server_handshake.h"
#include "probes/base/text.h"

namespace startd::wire {

Result<ServerHandshake::Step> ServerHandshake::on_tls(Framer& framer, TlsExchange::Step step) {
  switch (step) {
    case TlsExchange::Step::unfinished: return Step::unfinished;
    case TlsExchange::Step::proved: return end_round(framer, {});
    case TlsExchange::Step::failed:
      return end_round(framer, fail("{}: {}", name_of_method(method_), tls_->failure()));
    case TlsExchange::Step::presented: break;
  }
  const Result<> verdict = method_ == kSslMethod ? name_certified_peer() : prepare_scitoken_check();
  if (!errand_) return on_tls(framer, TRY(tls_->judge(framer, verdict)));
  awaiting_ = Awaiting::owner;
  return Step::errand;
}

Result<> ServerHandshake::name_certified_peer() {
  const std::string subject = tls_->peer_subject();
  claimed_.user = offer_.keyring->map.user_for("SSL", subject, offer_.uid_domain);
  if (claimed_.user) return {};
  return fail("CERTIFICATE_MAPFILE has no line for {}", printable(subject.substr(0, kMaxProvedNameBytes)));
}

// The map comes first, so that a stranger cannot have us call an address of his choice.
Result<> ServerHandshake::prepare_scitoken_check() {
  ScitokenClaims claims = TRY(in_context("the token", ScitokenClaims::parse(tls_->bearer_token())));
  claimed_user_ = claims.name();
  claimed_.user = offer_.keyring->map.user_for("SCITOKENS", claimed_user_, offer_.uid_domain);
  claimed_.expires = claims.expires;
  if (!claimed_.user) return fail("CERTIFICATE_MAPFILE has no line for {}", claimed_user_);
  if (!claims.expires) return fail("the token of {} never expires", claimed_user_);
  if (*claims.expires <= offer_.now) return fail("the token of {} has expired", claimed_user_);
  scitoken_levels_ = std::make_shared<Result<std::vector<std::string>>>(Error{});
  errand_ = [levels = scitoken_levels_, token = tls_->bearer_token(), said = std::move(claims),
             keyring = offer_.keyring] {
    *levels = verify_scitoken(token, said, keyring->certificates.scitoken_policy);
  };
  return {};
}

Result<ServerHandshake::Step> ServerHandshake::after_errand(Framer& framer) {
  if (method_ == kKerberosMethod) return answer_ticket(framer);
  const Result<std::vector<std::string>>& levels = *scitoken_levels_;
  claimed_.scopes = levels.value_or({});
  awaiting_ = Awaiting::tls;
  const Result<> verdict =
      levels ? Result<>() : fail("the token of {} {}", claimed_user_, levels.error().message);
  return on_tls(framer, TRY(tls_->judge(framer, verdict)));
}

Result<ServerHandshake::Step> ServerHandshake::on_kerberos(Framer& framer, MessageReader& message) {
  const std::int64_t status = TRY(message.integer());
  if (awaiting_ == Awaiting::kerberos_start) {
    if (status != kKerberosProceed) return end_round(framer, fail("KERBEROS: the peer has no ticket for us"));
    awaiting_ = Awaiting::kerberos_request;
    return Step::unfinished;
  }
  if (awaiting_ == Awaiting::kerberos_request) {
    if (status != kKerberosProceed) return fail("KERBEROS: the peer cannot use its ticket");
    std::string bytes = TRY(read_counted_bytes(message));
    kerberos_caller_ = std::make_shared<Result<KerberosCaller>>(Error{});
    errand_ = [caller = kerberos_caller_, keyring = offer_.keyring, request = std::move(bytes)] {
      *caller = accept_kerberos_request(keyring->kerberos, request);
    };
    awaiting_ = Awaiting::owner;
    return Step::errand;
  }
  if (status != kKerberosGrant) return fail("KERBEROS: the peer does not accept our proof");
  const KerberosCaller& caller = **kerberos_caller_;
  const Result<std::string> user = offer_.keyring->user_of_principal(caller.principal, offer_.uid_domain);
  TRY(framer.send(framer.writer().integer(user ? kKerberosGrant : kKerberosDeny)));
  if (!user) return end_round(framer, fail("KERBEROS: {}", user.error().message));
  claimed_.user = *user;
  claimed_.expires = caller.expires;
  return end_round(framer, {});
}

Result<ServerHandshake::Step> ServerHandshake::answer_ticket(Framer& framer) {
  const Result<KerberosCaller>& caller = *kerberos_caller_;
  TRY(framer.send(framer.writer().integer(caller ? kKerberosMutual : kKerberosDeny)));
  if (!caller) return end_round(framer, fail("KERBEROS: {}", caller.error().message));
  MessageWriter reply = framer.writer().integer(kKerberosProceed);
  write_counted_bytes(reply, caller->reply);
  TRY(framer.send(reply));
  awaiting_ = Awaiting::kerberos_assent;
  return Step::unfinished;
}

}  // namespace startd::wire
