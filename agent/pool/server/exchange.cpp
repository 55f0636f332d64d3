#include "agent/pool/server/exchange.h"

#include <ctime>

#include "agent/pool/server/command_server.h"
#include "agent/pool/wire/commands.h"
#include "probes/base/log.h"
#include "probes/base/text.h"
#include "probes/base/version.h"

namespace startd::pool {
namespace {

// A client's clock for the session starts later than ours.
constexpr std::int64_t kSessionSlackSeconds = 20;

}  // namespace

Exchange::Exchange(CommandServer& server, std::uint64_t id, std::unique_ptr<Connection> connection)
    : server_(server), id_(id), connection_(std::move(connection)) {
  principal_.ip = wire::remote_end(connection_->fd()).value_or(wire::IpPort()).ip;
  connection_->handle([this](wire::MessageReader message) { on_message(std::move(message)); },
                      [this](const Error& why) { on_closed(why); });
  connection_->framer().limit_first_packet(CommandServer::kMaxUnprovedBytes);
  connection_->set_deadline(server_.limits().request_time);
}

const Publisher& Exchange::publisher() const { return server_.services().publisher; }

void Exchange::on_message(wire::MessageReader message) {
  const auto held = shared_from_this();
  switch (stage_) {
    case Stage::handshake: return settle(shake_hands(std::move(message)));
    case Stage::payload: return settle(run(std::move(message)));
    case Stage::answering: return settle(fail("the peer spoke out of turn"));
  }
}

void Exchange::on_closed(const Error& why) {
  const auto held = shared_from_this();
  // Port scans and health checks are no news, and neither is a peer that stopped waiting for its answer.
  const bool went_quiet = why.code == EPIPE || why.code == ECONNRESET || why.code == ETIMEDOUT;
  if (went_quiet && (!command_ || stage_ == Stage::answering)) return end();
  settle(why);
}

Result<> Exchange::shake_hands(wire::MessageReader message) {
  using Step = wire::ServerHandshake::Step;
  Step step = TRY(handshake_.receive(connection_->framer(), std::move(message)));
  if (step == Step::greeted) {
    const wire::Hello& hello = handshake_.hello();
    command_ = find_command(hello.authorized_as);
    if (hello.session_id) return resume(*hello.session_id);
    if (!command_) return fail("command {} is not supported", hello.authorized_as);
    wire::Offer offer = server_.authorizer().offer(command_->level, own_end(), principal_.ip);
    offer.authentication_preferred = (command_->traits & CommandSpec::kAsksWho) != 0;
    step = TRY(handshake_.negotiate(connection_->framer(), std::move(offer)));
  }
  return follow(step);
}

Result<> Exchange::follow(wire::ServerHandshake::Step step) {
  using Step = wire::ServerHandshake::Step;
  if (step == Step::errand)
    return server_.authorizer().run_errand(handshake_.take_errand(), lookup_, [this] { after_errand(); });
  if (step != Step::identified) return {};
  const wire::Identity& identity = handshake_.identity();
  authorize(
      command_->level,
      {.user = identity.token ? identity.token->subject : identity.user.value_or(std::string(kAnonymousUser)),
       .ip = principal_.ip,
       .scopes = identity.scopes,
       .method = identity.method},
      identity.uid);
  return {};
}

void Exchange::after_errand() {
  const auto held = shared_from_this();
  const Result<wire::ServerHandshake::Step> step = handshake_.after_errand(connection_->framer());
  settle(step ? follow(*step) : step.error());
}

bool Exchange::only_asks() const { return handshake_.hello().command != handshake_.hello().authorized_as; }

Result<> Exchange::resume(const std::string& session_id) {
  session_ = server_.services().sessions.resume(session_id);
  if (!session_) return refuse_session(false, {"its security session is unknown or has ended", ESTALE});
  if (!command_) return refuse_session(true, fail("command {} is not supported", handshake_.hello().command));
  if (!command_->is_admitted_by(*session_)) return refuse_session(true, fail("its session is not for that"));
  const bool is_fresh = session_->kind == Session::Kind::capability && !session_->was_seen_before;
  if (!command_->has_payload() && !only_asks() && !is_fresh) {
    return refuse_session(false, fail("its session has been used before, so this could be a replay"));
  }
  Principal principal = session_->principal;
  principal.ip = principal_.ip;
  principal.hosts.reset();
  authorize(session_->kind == Session::Kind::claim ? Level::daemon : command_->level, std::move(principal),
            std::nullopt);
  return {};
}

Result<> Exchange::refuse_session(bool is_known, Error why) {
  TRY(handshake_.refuse_session(connection_->framer(), is_known));
  return why;
}

void Exchange::authorize(Level level, Principal principal, std::optional<uid_t> uid) {
  principal.is_asked_about_all_levels = (command_->traits & CommandSpec::kAsksWho) != 0;
  server_.authorizer().rule(level, std::move(principal), uid, lookup_,
                            [this, level](Authorizer::Ruling ruling) {
                              const auto held = shared_from_this();
                              settle(on_ruling(level, std::move(ruling)));
                            });
}

Result<> Exchange::on_ruling(Level level, Authorizer::Ruling ruling) {
  principal_ = std::move(ruling.principal);
  if (!session_) TRY(conclude_negotiation(ruling.granted));
  if (!ruling.granted) {
    const Error why = fail("it lacks {0} access; see ALLOW_{0} and DENY_{0}{1}", name_of(level),
                           principal_.scopes ? ", and the limits of its token" : "");
    return session_ ? refuse_session(true, why) : why;
  }
  if (session_) TRY(handshake_.resume(connection_->framer(), session_->key));

  if (only_asks()) {
    classad::Ad answer;
    answer.set("AuthorizationSucceeded", true);
    const bool wants_answer = handshake_.hello().command == wire::command::kDcSecQuery;
    finish(wants_answer ? wire::MessageWriter().ad(answer) : wire::MessageWriter());
    return {};
  }
  connection_->flush();
  if (!command_->has_payload()) return run(wire::MessageReader(""));
  if (level <= Level::write) {
    connection_->framer().limit_messages(CommandServer::kMaxUnprovedBytes);
  } else if (principal_.user != kAnonymousUser) {
    connection_->framer().admit_job_ads();
  }
  stage_ = Stage::payload;
  return {};
}

Result<> Exchange::conclude_negotiation(bool granted) {
  // A peer resumes a session only for the commands that we list, and the list must not be empty.
  const bool is_resumable = granted && (command_->has_payload() || only_asks());
  const wire::Verdict verdict{
      .authorized = granted,
      .user = principal_.user,
      .session_id = "startd-agent:" + wire::to_hex(wire::random_bytes(16)),
      .valid_command = is_resumable ? command_->number : wire::command::kDcAuthenticate};
  if (is_resumable) {
    std::int64_t seconds = wire::ServerHandshake::kSessionSeconds + kSessionSlackSeconds;
    if (const auto& expires = handshake_.identity().expires)
      seconds = std::min(seconds, *expires - std::time(nullptr));
    server_.services().sessions.add_negotiated(verdict.session_id,
                                               {.kind = Session::Kind::negotiated,
                                                .key = handshake_.key(),
                                                .principal = principal_,
                                                .command = command_->number},
                                               std::chrono::seconds(seconds));
  }
  return handshake_.conclude(connection_->framer(), verdict);
}

Result<> Exchange::run(wire::MessageReader payload) {
  stage_ = Stage::answering;
  connection_->set_deadline(server_.limits().answer_time);
  if (principal_.is_invited || command_->level > Level::write) server_.trust(id_);

  // Behind a broker there is no shared-port name, but the capability tells as much.
  const bool to_master = handshake_.hello().shared_port_id == kMasterSocketName ||
                         (session_ && session_->daemon == Daemon::master);
  CommandCall call{.command = command_->number,
                   .payload = std::move(payload),
                   .requester = requester(),
                   .peer = principal_.ip,
                   .peer_is_local = is_same_host(own_end().ip, principal_.ip),
                   .levels = server_.authorizer().levels_of(principal_),
                   .session_claim = session_ ? session_->claim : std::nullopt,
                   .session_run = session_ ? session_->run : "",
                   .addressee = to_master ? Daemon::master : Daemon::startd,
                   .services = server_.services(),
                   .queries = server_.queries(),
                   .exchange = weak_from_this()};
  log::debug("{} from {}", command_->name, call.requester);
  TRY(command_->run(call));
  if (!call.exchange.expired()) finish(call.answer);
  return {};
}

wire::IpPort Exchange::own_end() const { return wire::local_end(connection_->fd()).value_or(wire::IpPort()); }

std::string Exchange::requester() const {
  if (principal_.user.empty()) return principal_.ip.text();
  return fmt::format("{} at {}", printable(principal_.user), principal_.ip.text());
}

void Exchange::settle(const Result<>& step) {
  if (!connection_) return;
  connection_->flush();
  if (step) return;
  const std::string line = fmt::format("refused {} from {}: {}", command_ ? command_->name : "a request",
                                       requester(), step.error().message);
  // Schedds often come with a claim that the collector still showed.
  if (step.error().code == ESTALE) {
    log::debug("{}", line);
  } else {
    server_.note_refusal(line);
  }
  end();
}

void Exchange::send(const wire::MessageWriter& part) {
  if (connection_) connection_->send(part);
}

void Exchange::finish(const wire::MessageWriter& answer) {
  if (!connection_) return;
  stage_ = Stage::answering;
  connection_->send(answer);
  if (connection_->unsent_bytes() == 0) return end();
  connection_->when_sent([this] { end(); });
  server_.note_slow_reader(id_);
}

std::unique_ptr<Connection> Exchange::hand_over(const wire::MessageWriter& answer) {
  if (!connection_) return nullptr;
  connection_->send(answer);
  std::unique_ptr<Connection> connection = std::move(connection_);
  end();
  return connection;
}

void Exchange::end() {
  connection_.reset();
  lookup_ = {};
  server_.forget(id_);
}

PendingReply& PendingReply::operator=(PendingReply&& other) noexcept {
  if (this != &other) {
    finish(wire::MessageWriter());
    exchange_ = std::move(other.exchange_);
  }
  return *this;
}

PendingReply::~PendingReply() { finish(wire::MessageWriter()); }

classad::Ad PendingReply::contact_ad() const {
  classad::Ad ad;
  if (const auto exchange = exchange_.lock()) {
    ad.set("MyAddress", exchange->publisher().address(Daemon::startd));
    ad.set("StartdIpAddr", exchange->publisher().address(Daemon::startd));
    ad.set("CondorVersion", condor_version());
  }
  return ad;
}

void PendingReply::finish(const wire::MessageWriter& answer) {
  if (const auto exchange = std::exchange(exchange_, {}).lock()) exchange->finish(answer);
}

std::unique_ptr<ShadowLink> PendingReply::continue_as_link(const wire::MessageWriter& answer) {
  const auto exchange = std::exchange(exchange_, {}).lock();
  std::unique_ptr<Connection> connection = exchange ? exchange->hand_over(answer) : nullptr;
  return connection ? std::make_unique<ShadowLink>(std::move(connection)) : nullptr;
}

}  // namespace startd::pool
