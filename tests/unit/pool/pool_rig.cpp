#include "tests/unit/pool/pool_rig.h"

#include <algorithm>

#include "probes/base/log.h"

namespace startd::pool {
namespace {

std::shared_ptr<wire::Keyring> signing_keyring(std::string_view key) {
  auto keyring = std::make_shared<wire::Keyring>();
  must(keyring->add_signing_key("POOL", key));
  return keyring;
}

}  // namespace

void await(loop::EventLoop& loop, const std::function<bool()>& condition) {
  if (!loop.run_until(condition, std::chrono::seconds(45))) throw std::runtime_error("waited in vain");
}

std::string token_for(std::string_view subject, std::string_view more_claims, std::string_view key) {
  const wire::Token token = must(signing_keyring(key)->issue(
      "POOL", fmt::format(R"({{"iss":"pool","sub":"{}"{}}})", subject, more_claims)));
  return token.body.text + "." + wire::to_base64_url(token.signature);
}

Line::Line(loop::EventLoop& on, std::unique_ptr<Connection> opened)
    : loop(on), connection(std::move(opened)) {
  connection->handle([this](MessageReader message) { inbox.push_back(std::move(message)); },
                     [this](const Error&) { is_closed = true; });
}

bool Line::closes() {
  await(loop, [&] { return is_closed || !inbox.empty(); });
  return inbox.empty();
}

MessageReader Line::receive() {
  if (closes()) throw std::runtime_error("the connection closed");
  MessageReader message = std::move(inbox.front());
  inbox.pop_front();
  return message;
}

FakePeer::FakePeer(loop::EventLoop& loop, const std::string& interface) : loop_(loop) {
  const auto accepted = [this](Fd socket) {
    Visit& visit = visits_.emplace_back();
    visit.greeting = std::make_unique<Connection>(loop_, std::move(socket));
    visit.greeting->handle(
        [this, &visit](MessageReader message) {
          if (!greet(visit, std::move(message))) visit.greeting.reset();
        },
        {});
  };
  listener_ =
      must(Listener::open(loop, {.interfaces = interface, .port = 0}, {accepted, [] { return false; }}));
}

Result<> FakePeer::greet(Visit& visit, MessageReader message) {
  using Step = wire::ServerHandshake::Step;
  wire::Framer& framer = visit.greeting->framer();
  wire::ServerHandshake& handshake = visit.handshake;
  Step step = TRY(handshake.receive(framer, std::move(message)));
  const bool resumes = step == Step::greeted && handshake.hello().session_id;
  const bool allowed =
      std::count(denied_commands.begin(), denied_commands.end(), handshake.hello().command) == 0;
  if (resumes) {
    TRY(handshake.resume(framer, wire::session_key(session_secret)));
  } else if (step == Step::greeted) {
    step = TRY(handshake.negotiate(framer, {.keyring = signing_keyring("key"), .trust_domain = "pool"}));
  }
  if (step == Step::identified)
    TRY(handshake.conclude(framer, {allowed, handshake.identity().token->subject, "id"}));
  visit.greeting->flush();
  if (resumes || (step == Step::identified && allowed)) {
    visit.line = std::make_unique<Line>(loop_, std::move(visit.greeting));
  }
  return {};
}

std::unique_ptr<Line> FakePeer::visit(std::int64_t command) {
  std::unique_ptr<Line> line;
  await(loop_, [&] {
    for (Visit& each : visits_) {
      if (!line && each.handshake.hello().command == command) line = std::move(each.line);
    }
    return line != nullptr;
  });
  return line;
}

Rig::Rig() {
  options.network = {.host_name = "node", .interfaces = "127.0.0.1", .port = 0};
  options.security.trust_domain = "pool";
  credentials = {.token_files = {{"token", token_for("condor@pool")}}, .signing_keys = {{"POOL", "key"}}};
  slots["slot1"].ad = ad_of("Cpus = 4");
  log::set_sink([this](log::Level, std::string_view line) { log_lines.emplace_back(line); });
}

Rig::~Rig() {
  log::set_sink([](log::Level, std::string_view) {});
}

DaemonCore& Rig::start(const std::string& broker_state) {
  node = must(
      DaemonCore::start(loop, options, credentials, *this, *this,
                        {.credentials_wanted = [this] { ++credentials_wanted; },
                         .broker_state_changed = [this](const auto& state) { stored_broker_state = state; }},
                        broker_state));
  return *node;
}

Result<std::unique_ptr<Line>> Rig::call(std::optional<wire::ClientHandshake> handshake,
                                        const std::string& address) {
  std::optional<Result<std::unique_ptr<Line>>> line;
  const Dial dial(loop, {}, must(wire::Address::parse(address.empty() ? node->address() : address)),
                  std::move(handshake), [&](Result<Dialled> dialled) {
                    if (dialled) line.emplace(std::make_unique<Line>(loop, std::move(dialled->connection)));
                    if (!dialled) line.emplace(dialled.error());
                  });
  await([&] { return line.has_value(); });
  return *std::move(line);
}

Result<std::unique_ptr<Line>> Rig::call(int command, const wire::ClaimId& session) {
  return call(wire::ClientHandshake(command, session.session()));
}

Result<std::unique_ptr<Line>> Rig::call_with_token(int command, const std::string& token,
                                                   const std::string& address) {
  auto keyring = std::make_shared<wire::Keyring>();
  keyring->add_tokens("file", token);
  return call(wire::ClientHandshake(command, keyring, 0), address);
}

std::string Rig::next_event() {
  await([&] { return !events.empty(); });
  std::string event = std::move(events.front());
  events.pop_front();
  return event;
}

void Rig::request_claim(ClaimRequest request, ClaimReply reply) {
  events.emplace_back("claim");
  claim_request = std::move(request);
  claim_reply = std::move(reply);
}

void Rig::activate_claim(ActivationRequest request, ActivationReply reply) {
  events.emplace_back(request.peer_is_local ? "activate" : "activate from afar");
  activation_reply = std::move(reply);
}

void Rig::deactivate_claim(const wire::ClaimId&, Deactivation how, DeactivationReply reply) {
  constexpr std::array kNames{"graceful", "forcible", "job_done", "final_transfer"};
  events.emplace_back(kNames.at(static_cast<std::size_t>(how)));
  reply.send(true);
}

Result<> Rig::locate_job(const LocateRequest& request) {
  return request.global_job_id == "here" ? Result<>() : fail("no such job");
}

void Rig::reconnect_job(ReconnectRequest request, ReconnectReply reply) {
  events.push_back("reconnect " + request.shadow.string("TransferKey").value_or(""));
  reconnect_reply = std::move(reply);
}

Result<std::string> Rig::drain(const DrainRequest& request) {
  constexpr std::array kSpeeds{"graceful", "quick", "fast"};
  constexpr std::array kSteps{"stay_drained", "resume", "exit", "restart", "reconfigure", "startd_off"};
  events.push_back(fmt::format("drain {} {} {}", kSpeeds.at(static_cast<std::size_t>(request.speed)),
                               kSteps.at(static_cast<std::size_t>(request.then)),
                               request.start ? request.start->to_string() : "-"));
  return "7";
}

void Rig::vacate(const VacateRequest& request) {
  events.push_back(fmt::format("vacate '{}'{}", request.slot, request.fast ? " fast" : ""));
}

void Rig::power(const PowerRequest& request) {
  constexpr std::array kActions{"off", "on", "restart", "exit"};
  constexpr std::array kSpeeds{"peaceful", "graceful", "fast"};
  events.push_back(fmt::format("{} {}", kActions.at(static_cast<std::size_t>(request.action)),
                               kSpeeds.at(static_cast<std::size_t>(request.speed))));
}

Result<> Rig::may_tell_knob(const std::string& name, bool is_administrator) {
  return !is_administrator || name == "NUM_SECRET" ? fail("{} is withheld", name) : Result<>();
}

std::optional<ConfigValue> Rig::config_value(const std::string& name) {
  if (name != "START") return std::nullopt;
  return ConfigValue{name, "true", "$(X)", "file, line 1"};
}

Lines Rig::slot_names() {
  Lines names;
  for (const auto& [name, slot] : slots) names.push_back(name);
  return names;
}

std::optional<SlotAdvert> Rig::slot_advert(const std::string& name) {
  ++adverts_fetched;
  return slots.contains(name) ? std::optional(slots[name]) : std::nullopt;
}

std::optional<classad::Ad> Rig::startd_ad() {
  return slots.empty() ? std::nullopt : std::optional(master_ad());
}

}  // namespace startd::pool
