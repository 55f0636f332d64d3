#include "agent/daemon/claims/job_credentials.h"

#include <ctime>

#include "agent/node/credential_settings.h"
#include "probes/base/log.h"

namespace startd::daemon {
namespace {

constexpr std::string_view kProxyExpiry = "x509UserProxyExpiration";
constexpr std::chrono::seconds kWritePatience{60};
constexpr std::chrono::seconds kRenewalRetry{30};
// A helper cannot start if the sandbox could not be made, which the supervisor is about to tell.
constexpr std::chrono::seconds kWriteFailureWait{2};

}  // namespace

JobCredentials::JobCredentials(Job job, job::CredentialNames names)
    : job_(std::move(job)), names_(std::move(names)) {
  if (!names_.ticket_user.empty()) job_.services.ticket_users.add(names_.ticket_user);
}

void JobCredentials::release() { job_.services.ticket_users.remove(job_.services, names_.ticket_user); }

void JobCredentials::fetch(pool::ShadowLink& shadow, Done done) {
  shadow_ = &shadow;
  begin_round();
  round_->is_first = true;
  round_->done = std::move(done);
}

void JobCredentials::set_shadow(pool::ShadowLink* shadow) {
  if (std::exchange(shadow_, shadow) == shadow) return;
  round_.reset();
  next_round_ = {};
  may_have_missed_proxy_ = !names_.proxy.empty();
  if (shadow_ != nullptr) begin_round();
}

void JobCredentials::when_fresh(std::function<void()> then) {
  if (!round_) return then();
  round_->done = [next = std::move(then)](const auto& /*failure*/) { next(); };
}

void JobCredentials::begin_round() {
  if (round_ || shadow_ == nullptr) return;
  round_ = std::make_unique<Round>();
  round_->timer = loop::Timer(job_.services.loop, {}, [this] { get_tokens(); });
}

void JobCredentials::get_tokens() {
  if (!names_.has_tokens) return get_tickets();
  shadow_->get_tokens([this, round = round_->lifetime.watch()](Result<pool::RemoteAnswer> answer) {
    if (!round) return;
    Result<std::vector<job::CredentialFile>> tokens =
        answer ? job::read_tokens(answer->result, answer->rest) : fail("the access point has none");
    if (!tokens) note_failure(job::Party::job, "tokens", tokens.error());
    round_->files = std::move(tokens).value_or({});
    get_tickets();
  });
}

void JobCredentials::get_tickets() {
  if (names_.ticket_user.empty()) return check_proxy();
  round_->tickets = std::make_unique<TicketCall>(
      job_.services,
      TicketCall::Request{names_.ticket_user, job_.ad.string("ShadowIpAddr").value_or(""), job_.claim,
                          round_->is_first},
      [this](Result<std::string> tickets) {
        if (!tickets) {
          const int code = tickets.error().code;
          note_failure(code == ENOKEY  ? job::Party::job
                       : code == ECOMM ? job::Party::circumstance
                                       : job::Party::node,
                       "Kerberos tickets", tickets.error());
        } else if (const std::size_t hash = std::hash<std::string>()(*tickets);
                   std::exchange(tickets_hash_, hash) != hash) {
          // Only then, since the job adds tickets of its own to the file.
          round_->files.push_back({names_.ticket_file(), *std::move(tickets)});
        }
        check_proxy();
      });
}

// A shadow offers each new proxy once, whether or not anybody listens. One that is asked for a proxy that it
// cannot read hangs up, which costs the job its output. So we ask only for one that it is known to have seen.
void JobCredentials::check_proxy() {
  if (round_->is_first && !names_.proxy.empty() && !job_.site.transfers_files) return get_proxy();
  if (!may_have_missed_proxy_) return install();
  shadow_->get_job_info([this, round = round_->lifetime.watch()](const Result<classad::Ad>& ad) {
    if (!round) return;
    const std::int64_t expiry = ad ? ad->integer(kProxyExpiry).value_or(0) : 0;
    if (expiry <= std::time(nullptr) || expiry == job_.ad.integer(kProxyExpiry)) return install();
    round_->proxy_expiry = expiry;
    get_proxy();
  });
}

void JobCredentials::get_proxy() {
  const auto on_key = [this](const Result<wire::Delegation>& made) {
    if (!made) {
      note_failure(job::Party::node, "proxy", made.error());
      return install();
    }
    shadow_->get_delegated_proxy(
        made->request(), [this, round = round_->lifetime.watch(), made](Result<pool::RemoteAnswer> answer) {
          if (!round) return;
          Result<std::string> proxy = answer ? made->finish(answer->result, answer->rest) : answer.error();
          if (proxy) round_->files.push_back({names_.proxy, *proxy});
          if (!proxy) note_failure(job::Party::job, "proxy", proxy.error());
          install();
        });
  };
  round_->key = loop::in_background(job_.services.loop, wire::Delegation::begin, on_key);
}

void JobCredentials::install() {
  if (round_->files.empty()) return end_round();
  round_->errand = write(std::exchange(round_->files, {}), [this](const Result<Fields>& written) {
    if (written) return end_round();
    note_failure(job::Party::node, "credentials", written.error());
    tickets_hash_ = 0;
    round_->timer =
        loop::Timer(job_.services.loop, job_.supervision.caught_up() ? loop::Duration() : kWriteFailureWait,
                    [this] { end_round(); });
  });
}

void JobCredentials::end_round() {
  const Done done = std::move(round_->done);
  const std::optional<job::Verdict> failure = std::move(round_->failure);
  if (failure && !round_->is_first) log::warning("{}: {}", job_.label, failure->hold.reason);
  if (!failure) note_proxy_expiry(round_->proxy_expiry);
  may_have_missed_proxy_ = may_have_missed_proxy_ && failure;
  round_.reset();

  const std::chrono::seconds interval(
      job_.services.node.settings.added.get<node::CredentialSettings>().refresh_seconds);
  const bool repeats = interval.count() > 0 && (names_.has_tokens || !names_.ticket_user.empty());
  if (failure || repeats)
    renew_in(!repeats ? kRenewalRetry : failure ? std::min(interval, kRenewalRetry) : interval);
  if (done) done(failure);
}

void JobCredentials::note_failure(job::Party party, std::string_view what, const Error& why) {
  if (round_->failure) return;
  round_->failure = {
      party,
      {job::hold_code::kCorruptedCredential, 0,
       fmt::format("cannot {} the job's {}: {}", round_->is_first ? "get" : "renew", what, why.message)}};
}

void JobCredentials::renew_in(std::chrono::seconds delay) {
  next_round_ = loop::Timer(job_.services.loop, delay, [this] { begin_round(); });
}

void JobCredentials::renew_proxy(const pool::ProxyOffer& offer, pool::ProxyReply reply) {
  // A shadow brings one at a time, and a replayed request is not to cost a key.
  if (names_.proxy.empty() || (renewal_ && renewal_->is_under_way())) return;
  std::unique_ptr<pool::Connection> shadow = reply.accept();
  if (!shadow) return;
  proxy_errand_.reset();
  renewal_ = std::make_unique<ProxyRenewal>(
      job_.services.loop, offer, std::move(shadow), [this](const Result<std::string>& proxy) {
        if (!proxy) return on_proxy_installed(proxy.error());
        proxy_errand_ = write({{names_.proxy, *proxy}}, [this](const Result<Fields>& written) {
          on_proxy_installed(written ? Result<>() : written.error());
        });
      });
}

void JobCredentials::on_proxy_installed(const Result<>& outcome) {
  renewal_->answer(static_cast<bool>(outcome));
  if (!outcome) {
    log::warning("{}: cannot renew the job's proxy: {}", job_.label, outcome.error().message);
    may_have_missed_proxy_ = true;
    return renew_in(kRenewalRetry);
  }
  log::info("{}: its proxy is renewed", job_.label);
  if (shadow_ == nullptr) return;
  shadow_->get_job_info([this, alive = lifetime_.watch()](const Result<classad::Ad>& ad) {
    if (alive && ad) note_proxy_expiry(ad->integer(kProxyExpiry));
  });
}

void JobCredentials::note_proxy_expiry(std::optional<std::int64_t> expiry) {
  if (!expiry) return;
  job_.ad.set(kProxyExpiry, *expiry);
  (void)job_.save();
}

std::unique_ptr<ErrandCall> JobCredentials::write(const std::vector<job::CredentialFile>& files,
                                                  ErrandCall::Done done) {
  return std::make_unique<ErrandCall>(job_.services.loop, job_.supervision,
                                      job::credentials_errand(job_.site.sandbox, files),
                                      ErrandCall::Terms{kWritePatience}, std::move(done));
}

}  // namespace startd::daemon
