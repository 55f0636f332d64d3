#include <unistd.h>

#include <algorithm>

#include "agent/pool/interfaces.h"
#include "tests/unit/pool/pool_rig.h"
#include "tests/unit/skip.h"

namespace startd::pool {
namespace {

// What a collector gets on the startd's connection.
struct Feed {
  Feed(FakePeer& collector, int opening = 0) : line(collector.visit(opening)), command(opening) {}

  // "+name" for an update, "-name" for a withdrawal, "-" for a sweep.
  std::string next() {
    MessageReader message = line->receive();
    if (std::exchange(has_begun, true)) command = must(message.integer());
    ad = must(message.ad());
    private_ad = message.at_end() ? classad::Ad() : must(message.ad());
    return (command == 0 ? "+" : "-") + ad.string("Name").value_or("");
  }

  Lines next(std::size_t count) {
    Lines lines(count);
    for (std::string& each : lines) each = next();
    return lines;
  }

  std::unique_ptr<Line> line;
  std::int64_t command;
  bool has_begun = false;
  classad::Ad ad;
  classad::Ad private_ad;
};

struct AdvertisingRig : Rig {
  AdvertisingRig() { options.collectors = {fmt::format("localhost:{}?sock=collector", collector.port())}; }

  void await_state(LinkStatus::State state) {
    await([&] { return node->status().at(0).state == state; });
  }

  FakePeer collector{loop};
};

TEST_CASE("ads go out at the start, once for a burst, again after a restart, and are withdrawn") {
  AdvertisingRig rig;
  const wire::ClaimId claim = rig.start().new_claim();
  rig.slots["slot1"].claim = claim;
  Feed feed(rig.collector);
  CHECK(feed.next(2) == Lines{"+node", "+slot1"});
  CHECK(feed.ad.string("MyAddress") == rig.node->address());
  CHECK(!mentions(classad::to_long_form(feed.ad), claim.session().secret));
  CHECK(feed.private_ad.string("ClaimId") == claim.secret_text());
  CHECK(feed.next() == "-");
  CHECK(!feed.ad.contains("MyAddress"));  // it would hide the attribute that the sweep compares

  for (int cpus = 100; cpus >= 0; --cpus) {
    rig.slots["slot1"].ad.set("Cpus", cpus);
    rig.slots["slot1_1"] = {};
    for (const char* name : {"slot1", "slot1_1"}) rig.node->slot_changed(name);
  }
  CHECK(feed.next() == "+slot1");
  CHECK(feed.ad.integer("Cpus") == 0);
  CHECK(feed.ad.integer("UpdateSequenceNumber") == 2);
  CHECK(feed.next() == "+slot1_1");

  feed.line.reset();
  rig.slots.erase("slot1_1");
  Feed again(rig.collector);
  CHECK(again.next(3) == Lines{"+node", "+slot1", "-slot1_1"});

  const auto master = rig.collector.visit(2);
  CHECK(must(master->receive().ad()).string("MyType") == "DaemonMaster");
  bool withdrawn = false;
  rig.node->withdraw(std::chrono::hours(1), [&] { withdrawn = true; });
  CHECK(again.next(2) == Lines{"-node", "-slot1"});
  CHECK(must(master->receive().integer()) == 15);
  rig.await([&] { return withdrawn; });
}

TEST_CASE("a slot's ad tells the collector that the startd sends an ad of its own") {
  AdvertisingRig rig;
  rig.start();
  Feed feed(rig.collector);
  CHECK(feed.next() == "+node");
  CHECK(!feed.ad.contains("HasStartDaemonAd"));
  CHECK(feed.next() == "+slot1");
  CHECK(feed.ad.boolean("HasStartDaemonAd") == true);
}

TEST_CASE("everything is sent again every update interval") {
  AdvertisingRig rig;
  rig.options.update_interval = std::chrono::seconds(1);
  rig.start();
  Feed feed(rig.collector);
  while (feed.next() != "+slot1" || feed.ad.integer("UpdateSequenceNumber") < 2) {
  }
  CHECK(feed.ad.integer("Cpus") == 4);
}

TEST_CASE("a node without slots opens with a withdrawal, and advertises when it has some") {
  AdvertisingRig rig;
  rig.slots.clear();
  rig.start();
  Feed feed(rig.collector, 13);
  CHECK(feed.next() == "-");
  rig.slots["slot1"] = {};
  rig.node->everything_changed();
  CHECK(feed.next(2) == Lines{"+node", "+slot1"});
}

TEST_CASE("a stalled collector is asked nothing more for, and delays neither another nor the exit") {
  AdvertisingRig rig;
  FakePeer stalled(rig.loop);
  rig.options.collectors.push_back(stalled.address());
  rig.start();
  Feed feed(rig.collector);
  Feed unread(stalled);
  feed.next(3);
  unread.next(3);
  const Fd held(dup(unread.line->connection->fd()));
  unread.line.reset();

  constexpr int kSlots = 100;
  rig.adverts_fetched = 0;
  for (int i = 0; i < kSlots; ++i) {
    const std::string name = fmt::format("big{}", i);
    rig.slots[name].ad.set("Filler", std::string(200'000, 'x'));
    rig.node->slot_changed(name);
  }
  feed.next(kSlots);
  CHECK(rig.adverts_fetched < 2 * kSlots);

  bool withdrawn = false;
  rig.node->withdraw(std::chrono::milliseconds(50), [&] { withdrawn = true; });
  rig.await([&] { return withdrawn; });
}

TEST_CASE("a wrong token is reported once, with advice, and a new one is taken at run time") {
  AdvertisingRig rig;
  const Credentials good = rig.credentials;
  rig.credentials.token_files = {{"old", token_for("condor@pool", "", "other key")}};
  rig.options.token_folder = "/tokens";
  rig.start();
  rig.await([&] { return rig.credentials_wanted >= 4; });
  rig.await_state(LinkStatus::State::unauthenticated);
  const auto advises = [](const std::string& line) {
    return mentions(line, "'old'") && mentions(line, "/tokens");
  };
  CHECK(std::count_if(rig.log_lines.begin(), rig.log_lines.end(), advises) == 1);

  rig.node->set_credentials(good);
  CHECK(Feed(rig.collector).next() == "+node");
}

TEST_CASE("slots are advertised although the master ad is denied") {
  AdvertisingRig rig;
  rig.collector.denied_commands = {2};
  rig.start();
  Feed feed(rig.collector);
  CHECK(feed.next(2) == Lines{"+node", "+slot1"});
  rig.await([&] { return mentions(rig.node->status().at(0).message, "ADVERTISE_MASTER"); });
  CHECK(rig.node->status().at(0).state == LinkStatus::State::connected);
}

TEST_CASE("a denial, an absent collector and a port in use each say what to do") {
  AdvertisingRig rig;
  rig.collector.denied_commands = {0};
  rig.start();
  rig.await_state(LinkStatus::State::denied);
  CHECK(mentions(rig.node->status().at(0).message, "ALLOW_ADVERTISE_STARTD"));

  const wire::LoopbackPort closed;
  rig.options.collectors = {closed.address().primary.text()};
  must(rig.node->reconfigure(rig.options));
  rig.await_state(LinkStatus::State::unreachable);
  CHECK(mentions(rig.node->status().at(0).message, "COLLECTOR_HOST"));

  rig.options.network.port = rig.node->port();
  CHECK(mentions(error_of(DaemonCore::start(rig.loop, rig.options, {}, rig, rig, {})), "SHARED_PORT_PORT"));
}

TEST_CASE("a collector that leaves the configuration is told, and a new one gets everything") {
  AdvertisingRig rig;
  rig.start();
  Feed feed(rig.collector);
  feed.next(3);
  FakePeer other(rig.loop);
  rig.options.collectors = {other.address()};
  must(rig.node->reconfigure(rig.options));
  CHECK(feed.next(2) == Lines{"-node", "-slot1"});
  CHECK(Feed(other).next(2) == Lines{"+node", "+slot1"});
}

TEST_CASE("a node works on IPv6 alone") {
  const auto host = host_addresses();
  const auto is_loopback = [](const auto& each) { return each.ip.text() == "::1"; };
  if (!test::runs_if(std::any_of(host.begin(), host.end(), is_loopback), "an IPv6 loopback address")) return;
  Rig rig;
  FakePeer collector(rig.loop, "::1");
  rig.options.network.interfaces = "::1";
  rig.options.collectors = {fmt::format("[::1]:{}", collector.port())};
  const wire::ClaimId claim = rig.start().new_claim();
  Feed feed(collector);
  feed.next();
  CHECK(feed.ad.string("MyAddress")->starts_with("<[::1]:"));
  CHECK(rig.call(441, claim));
}

TEST_CASE("behind a broker we connect back, keep the line alive, and keep our id across a restart") {
  AdvertisingRig rig;
  FakePeer broker(rig.loop);
  rig.options.brokers = {broker.address()};
  rig.options.broker_heartbeat = std::chrono::seconds(1);
  rig.start();
  const auto line = broker.visit(67);
  CHECK(!must(line->receive().ad()).contains("CCBID"));
  line->send(MessageWriter().ad(ad_of(R"([Command = 67; CCBID = "192.0.2.1:9618#5"; ClaimId = "cookie"])")));
  Feed feed(rig.collector);
  feed.next();
  CHECK(mentions(*feed.ad.string("MyAddress"), "CCBID=192.0.2.1:9618#5"));
  CHECK(must(line->receive().ad()).integer("Command") == 441);

  std::unique_ptr<Line> reversed;
  const auto accepted = [&](Fd socket) {
    reversed = std::make_unique<Line>(rig.loop, std::make_unique<Connection>(rig.loop, std::move(socket)));
  };
  const auto schedd = must(Listener::open(rig.loop, rig.options.network, {accepted, {}}));
  classad::Ad request = ad_of(R"([Command = 68; ClaimId = "ticket"; RequestID = "1"])");
  request.set("MyAddress", fmt::format("<127.0.0.1:{}>", schedd->port()));
  line->send(MessageWriter().ad(request));
  classad::Ad report = must(line->receive().ad());
  if (report.integer("Command") == 441) report = must(line->receive().ad());  // another second has passed
  CHECK(report.boolean("Result") == true);
  rig.await([&] { return reversed != nullptr; });
  CHECK(must(reversed->receive().integer()) == 69);

  const wire::ClaimId claim = rig.node->new_claim();
  wire::Framer& framer = reversed->connection->framer();
  framer.restart_hashes();
  wire::ClientHandshake handshake(441, claim.session());
  must(handshake.start(framer));
  reversed->connection->flush();
  REQUIRE(must(handshake.receive(framer, reversed->receive())));
  reversed->send(MessageWriter().string(claim.secret_text()));
  CHECK(rig.next_event() == "alive");

  CHECK(mentions(rig.start(rig.stored_broker_state).address(), "#5"));
  CHECK(must(broker.visit(67)->receive().ad()).string("ClaimId") == "cookie");
}

}  // namespace
}  // namespace startd::pool
