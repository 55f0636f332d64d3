// A DaemonCore on loopback with a recording daemon behind it, and peers that talk to it.
#pragma once

#include <deque>
#include <list>
#include <map>

#include "agent/pool/auth/server_handshake.h"
#include "agent/pool/daemon_core.h"
#include "agent/pool/links/dial.h"
#include "agent/pool/server/listener.h"
#include "tests/unit/wire/wire_support.h"

namespace startd::pool {

using test::error_of;
using test::must;
using wire::ad_of;
using wire::mentions;
using wire::MessageReader;
using wire::MessageWriter;
using Lines = std::vector<std::string>;

// Ends the test case if the condition does not come about.
void await(loop::EventLoop& loop, const std::function<bool()>& condition);
// A token file's line, for the trust domain "pool".
std::string token_for(std::string_view subject, std::string_view more_claims = "",
                      std::string_view key = "key");

// One end of a connection, as a test holds it.
struct Line {
  Line(loop::EventLoop& on, std::unique_ptr<Connection> opened);
  void send(const MessageWriter& message) const { connection->send(message); }
  MessageReader receive();
  // True if it closed without another message.
  bool closes();

  loop::EventLoop& loop;
  std::unique_ptr<Connection> connection;
  std::deque<MessageReader> inbox;
  bool is_closed = false;
};

// Plays a collector, a broker or a schedd: shakes hands, and leaves the rest to the test.
class FakePeer {
 public:
  struct Visit {
    wire::ServerHandshake handshake;
    std::unique_ptr<Connection> greeting;
    std::unique_ptr<Line> line;
  };

  explicit FakePeer(loop::EventLoop& loop, const std::string& interface = "127.0.0.1");

  std::uint16_t port() const { return listener_->port(); }
  std::string address() const { return fmt::format("<127.0.0.1:{}>", port()); }
  // Waits for the next connection that was opened for this command.
  std::unique_ptr<Line> visit(std::int64_t command);

  std::string session_secret;
  std::vector<std::int64_t> denied_commands;

 private:
  Result<> greet(Visit& visit, MessageReader message);

  loop::EventLoop& loop_;
  std::unique_ptr<Listener> listener_;
  std::list<Visit> visits_;
};

class Rig : public CommandHandler, public AdSource {
 public:
  Rig();
  ~Rig() override;

  DaemonCore& start(const std::string& broker_state = "");
  Result<std::unique_ptr<Line>> call(std::optional<wire::ClientHandshake> handshake,
                                     const std::string& address = "");
  Result<std::unique_ptr<Line>> call(int command, const wire::ClaimId& session);
  Result<std::unique_ptr<Line>> call_with_token(int command, const std::string& token,
                                                const std::string& address = "");
  void await(const std::function<bool()>& condition) { pool::await(loop, condition); }
  // Waits for the handler to be called, and tells how.
  std::string next_event();

  loop::EventLoop loop;
  PoolOptions options;
  Credentials credentials;
  std::unique_ptr<DaemonCore> node;
  std::map<std::string, SlotAdvert> slots;
  int adverts_fetched = 0;
  int credentials_wanted = 0;
  std::string stored_broker_state;
  Lines log_lines;
  std::deque<std::string> events;
  std::optional<ClaimRequest> claim_request;
  std::optional<ClaimReply> claim_reply;
  std::optional<ActivationReply> activation_reply;
  std::optional<ReconnectReply> reconnect_reply;

 private:
  void request_claim(ClaimRequest request, ClaimReply reply) override;
  void activate_claim(ActivationRequest request, ActivationReply reply) override;
  void deactivate_claim(const wire::ClaimId& claim, Deactivation how, DeactivationReply reply) override;
  void release_claim(const wire::ClaimId&) override { events.emplace_back("release"); }
  void keep_claim_alive(const wire::ClaimId&) override { events.emplace_back("alive"); }
  void claim_matched(const wire::ClaimId&) override { events.emplace_back("matched"); }
  void suspend_claim(const wire::ClaimId&) override { events.emplace_back("suspend"); }
  void continue_claim(const wire::ClaimId&) override { events.emplace_back("continue"); }
  Result<> locate_job(const LocateRequest& request) override;
  void reconnect_job(ReconnectRequest request, ReconnectReply reply) override;
  void coalesce(CoalesceRequest, CoalesceReply reply) override { reply.refuse(fail("no slots")); }
  Result<std::string> current_run(const wire::ClaimId&) override { return "run1"; }
  void visit_job(VisitRequest request, VisitReply reply) override {
    reply.refuse(fail("visited {}", request.run));
  }
  Result<std::string> drain(const DrainRequest& request) override;
  Result<> cancel_drain(const std::string& id, const std::string&) override {
    return fail("no drain {}", id);
  }
  void vacate(const VacateRequest& request) override;
  void reconfigure(const std::string& requester) override { events.push_back("reconfigure " + requester); }
  void power(const PowerRequest& request) override;
  Result<> may_tell_knob(const std::string& name, bool is_administrator) override;
  bool set_knob(const KnobChange&) override { return false; }
  void update_machine_ad(const classad::Ad&, const std::string&) override {}
  std::optional<ConfigValue> config_value(const std::string& name) override;
  Lines config_names() override { return {"NUM_CPUS", "NUM_SECRET", "START"}; }
  Result<PastJobs> past_jobs(bool) override { return fail("no history"); }
  Result<std::string> log_named(const std::string&) override { return fail("no log"); }

  Lines slot_names() override;
  std::optional<SlotAdvert> slot_advert(const std::string& name) override;
  classad::Ad master_ad() override { return ad_of(R"(Name = "node")"); }
  std::optional<classad::Ad> startd_ad() override;
};

}  // namespace startd::pool
