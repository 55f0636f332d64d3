#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/pool/auth/handshake_ad.h"
#include "tests/unit/pool/pool_rig.h"

namespace startd::pool {
namespace {

const std::string& admin_token() {
  static const std::string token = token_for("condor@pool");
  return token;
}

MessageReader answer_to(Rig& rig, int command, const MessageWriter& request) {
  const auto line = must(rig.call_with_token(command, admin_token()));
  line->send(request);
  return line->receive();
}

wire::ClaimId capability_in(const classad::Ad& ad) {
  return must(wire::ClaimId::parse(ad.string("_condor_PrivRemoteAdminCapability").value_or("")));
}

TEST_CASE("every form of off, on, restart and vacate is told apart") {
  struct Case {
    int command;
    const char* payload;
    const char* event;
  };
  Rig rig;
  rig.start();
  for (const auto& [command, payload, event] :
       std::vector<Case>{{454, nullptr, "off graceful"},
                         {461, nullptr, "off fast"},
                         {484, nullptr, "off peaceful"},
                         {467, "startd", "off graceful"},
                         {468, "STARTD", "off fast"},
                         {483, "startd", "off peaceful"},
                         {455, nullptr, "on graceful"},
                         {469, "startd", "on graceful"},
                         {453, nullptr, "restart graceful"},
                         {485, nullptr, "restart peaceful"},
                         {60005, nullptr, "exit graceful"},
                         {60006, nullptr, "exit fast"},
                         {60015, nullptr, "exit peaceful"},
                         {447, nullptr, "vacate ''"},
                         {474, nullptr, "vacate '' fast"},
                         {465, "slot1", "vacate 'slot1'"},
                         {475, "slot1", "vacate 'slot1' fast"},
                         {60012, nullptr, "reconfigure condor@pool at 127.0.0.1"}}) {
    const auto line = must(rig.call_with_token(command, admin_token(), rig.node->master_address()));
    if (payload) line->send(MessageWriter().string(payload));
    CHECK(rig.next_event() == event);
  }
  must(rig.call_with_token(60005, admin_token()));
  CHECK(rig.next_event() == "restart graceful");

  const auto line = must(rig.call_with_token(467, admin_token()));
  line->send(MessageWriter().string("schedd"));
  CHECK(line->closes());
  CHECK(rig.events.empty());
}

TEST_CASE("drains are decoded and answered") {
  Rig rig;
  rig.start();
  const auto drain = [&](int command, std::string_view ad) {
    return must(answer_to(rig, command, MessageWriter().ad(ad_of(ad))).ad());
  };
  CHECK(drain(512, "[HowFast = 10; ResumeOnCompletion = 1; StartExpr = IsSmall]").string("RequestID") == "7");
  CHECK(rig.next_event() == "drain quick resume IsSmall");
  CHECK(drain(452, "[Command = 454; HowFast = 20; WantReply = true]").boolean("Result") == true);
  CHECK(rig.next_event() == "drain fast startd_off -");
  CHECK(drain(512, "ResumeOnCompletion = -1").boolean("Result") == false);
  CHECK(drain(513, R"(RequestID = "8")").string("ErrorString") == "no drain 8");
}

TEST_CASE("a query honours its constraint and projection, and cannot see secrets") {
  Rig rig;
  rig.slots["slot2"] = {ad_of(R"([Cpus = 1; Twice = 2 * Cpus; ClaimId = "hush"])"), rig.start().new_claim()};
  const auto query = [&](std::string_view text) {
    MessageReader answer = answer_to(rig, 5, MessageWriter().ad(ad_of(text)));
    std::vector<classad::Ad> ads;
    while (must(answer.integer()) == 1) ads.push_back(must(answer.ad()));
    return ads;
  };
  REQUIRE(query("").size() == 2);
  CHECK(!query("")[1].contains("ClaimId"));
  CHECK(!query("")[1].contains("_condor_PrivRemoteAdminCapability"));
  CHECK(query(R"(Requirements = ClaimId == "hush")").empty());
  CHECK(query("LimitResults = 1").size() == 1);
  CHECK(query(R"(TargetType = "StartD")").at(0).string("Name") == "node");
  CHECK(query(R"([Requirements = Cpus == 1; Projection = "Twice Absent"])") ==
        std::vector{ad_of("[Cpus = 1; Twice = 2 * Cpus]")});
}

TEST_CASE("knobs are told in both of condor_config_val's dialects") {
  Rig rig;
  rig.start();
  const auto ask = [&](int command, std::string_view name) {
    MessageReader answer = answer_to(rig, command, MessageWriter().string(name));
    Lines strings;
    while (!answer.at_end()) strings.push_back(must(answer.string()));
    return strings;
  };
  CHECK(ask(457, "START") == Lines{"true"});
  CHECK(ask(457, "OTHER") == Lines{"Not defined"});
  CHECK(ask(60007, "START") == Lines{"true", "START = $(X)", "file, line 1", "", "0"});
  CHECK(ask(60007, "OTHER") == Lines{""});
  CHECK(ask(60007, "?names:^num") == Lines{"NUM_CPUS"});

  const auto line = must(rig.call_with_token(60007, admin_token()));
  line->send(MessageWriter().string("NUM_SECRET"));
  CHECK(line->closes());
  CHECK(mentions(rig.log_lines.back(), "NUM_SECRET is withheld"));
}

TEST_CASE("an administrative command needs an identity, a token and a host that allow it") {
  Rig rig;
  rig.options.security.revocation = must(classad::parse_expr(R"(jti =?= "lost")"));
  rig.start();
  const auto refusal = [&](const std::string& token) { return rig.call_with_token(454, token).error().code; };
  CHECK(refusal(token_for("user@pool")) == EACCES);
  CHECK(refusal(token_for("condor@pool@users")) == EACCES);
  CHECK(refusal(token_for("condor@pool", R"(,"scope":"condor:/READ")")) == EACCES);
  CHECK(refusal(token_for("condor@pool", R"(,"jti":"lost")")) == EKEYREJECTED);
  CHECK(refusal(token_for("condor@pool", R"(,"exp":1)")) == EKEYREJECTED);
  CHECK(refusal(token_for("condor@pool", "", "other key")) == EKEYREJECTED);

  rig.options.security.access.administrator = {.allow = "*/localhost", .deny = "condor@*/localhost"};
  must(rig.node->reconfigure(rig.options));
  CHECK(refusal(admin_token()) == EACCES);
  CHECK(rig.events.empty());
  must(rig.call_with_token(454, token_for("user@pool")));
  CHECK(rig.next_event() == "off graceful");

  rig.options.security.access.administrator.deny = "10.0.0.0/40";
  CHECK(mentions(error_of(rig.node->reconfigure(rig.options)), "DENY_ADMINISTRATOR"));
  CHECK(refusal(admin_token()) == EACCES);
}

TEST_CASE("FS identifies the owner of a real folder, and of nothing else") {
  Rig rig;
  const test::TempDir folder;
  rig.options.security.fs_folder = folder.path();
  rig.options.security.condor_uid = geteuid();
  rig.options.security.access.administrator.allow = "condor@*";
  rig.start();
  const auto authenticates = [&](const std::function<int(const char*)>& make) {
    const auto line = must(rig.call(std::nullopt));
    const MessageWriter clear(wire::Encoding::clear);
    classad::Ad hello =
        ad_of(R"([Command = 447; CryptoMethods = "AES"; AuthMethods = "FS"; Authentication = "REQUIRED"])");
    hello.set("ECDHPublicKey", wire::KeyExchange().public_key());
    line->send(MessageWriter(clear).integer(60010).ad(hello));
    line->receive();
    line->send(MessageWriter(clear).integer(wire::kFsMethod));
    line->receive();
    REQUIRE(make(must(line->receive().string()).c_str()) == 0);
    line->send(MessageWriter(clear).integer(0));
    return must(line->receive().integer()) == 0 && rig.next_event() == "vacate ''";
  };
  CHECK(!authenticates([](const char*) { return 0; }));
  CHECK(!authenticates([&](const char* path) { return symlink(folder.path().c_str(), path); }));
  CHECK(!authenticates([](const char* path) { return mkdir(path, 0500); }));
  CHECK(authenticates([](const char* path) { return mkdir(path, 0700); }));
}

TEST_CASE("an overheard capability cannot switch the node off") {
  Rig rig;
  FakePeer collector(rig.loop);
  rig.options.collectors = {collector.address()};
  rig.start();
  const auto updates = collector.visit(2);
  const auto next_capability = [&] {
    MessageReader update = updates->receive();
    must(update.integer());
    return capability_in(must(update.ad()));
  };
  const wire::ClaimId first = capability_in(must(updates->receive().ad()));

  SECTION("after a command with a payload") {
    const auto line = must(rig.call(469, first));
    line->send(MessageWriter().string("startd"));
    CHECK(rig.next_event() == "on graceful");
  }
  SECTION("after one without") {
    must(rig.call(455, first));
    CHECK(rig.next_event() == "on graceful");
  }
  SECTION("after a refused one") { CHECK(!rig.call(442, first)); }
  CHECK(!rig.call(wire::ClientHandshake(454, {first.session().id, "unknown"})));
  CHECK(rig.events.empty());

  must(rig.call(60005, next_capability()));
  CHECK(rig.next_event() == "exit graceful");

  const wire::ClaimId last = next_capability();
  rig.options.security.remote_administration = false;
  must(rig.node->reconfigure(rig.options));
  CHECK(!rig.call(454, last));
}

TEST_CASE("a thousand idle connections keep no claim out, and the oldest make room") {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  Rig rig;
  rig.options.limits = {
      .strangers = 100, .request_time = std::chrono::hours(1), .answer_time = std::chrono::hours(1)};
  const wire::ClaimId claim = rig.start().new_claim();
  const auto waiting = must(rig.call(444, claim));
  waiting->send(MessageWriter().string(claim.secret_text()).integer(2).ad({}));
  REQUIRE(rig.next_event() == "activate");

  std::vector<std::unique_ptr<Line>> idle(std::min<rlim_t>(1000, files.rlim_cur / 2));
  for (auto& line : idle) line = must(rig.call(std::nullopt));
  const auto line = must(rig.call(441, claim));
  line->send(MessageWriter().string(claim.secret_text()));
  CHECK(rig.next_event() == "alive");
  CHECK(idle.front()->closes());
  CHECK(!idle.back()->is_closed);
  CHECK(rig.activation_reply->is_awaited());
}

TEST_CASE("a stranger is cut off when it takes too long or sends too much, and fills no log") {
  Rig rig;
  SECTION("time") {
    rig.options.limits.request_time = std::chrono::seconds(1);
    rig.start();
    CHECK(must(rig.call(std::nullopt))->closes());
  }
  SECTION("bytes") {
    rig.start();
    const auto line = must(rig.call_with_token(457, token_for("user@pool")));
    line->send(MessageWriter().string(std::string(200'000, 'x')));
    CHECK(line->closes());
    CHECK(mentions(rig.log_lines.back(), "128 KiB"));
  }
  SECTION("noise") {
    rig.start();
    for (int i = 0; i < 100; ++i) {
      const auto line = must(rig.call(std::nullopt));
      line->send(MessageWriter(wire::Encoding::clear).integer(454));
      CHECK(line->closes());
    }
    CHECK(rig.events.empty());
    CHECK(rig.log_lines.size() < 25);
  }
}

}  // namespace
}  // namespace startd::pool
