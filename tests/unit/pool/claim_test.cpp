#include "agent/pool/links/schedd_call.h"
#include "tests/unit/pool/pool_rig.h"

namespace startd::pool {
namespace {

struct ClaimRig : Rig {
  std::unique_ptr<Line> ask(int command, std::string_view more = "") {
    auto line = must(call(command, claim));
    line->send(MessageWriter().string(claim.secret_text()).bytes(more));
    return line;
  }

  std::unique_ptr<Line> request(std::string_view job) {
    return ask(442, MessageWriter().ad(ad_of(job)).string("<192.0.2.1:1>").integer(300).data());
  }

  std::unique_ptr<Line> activate(std::string_view job = "") {
    return ask(444, MessageWriter().integer(2).ad(ad_of(job)).data());
  }

  wire::ClaimId claim = start().new_claim();
};

TEST_CASE("a claim is answered later, with the parts that the schedd asked for") {
  ClaimRig rig;
  const wire::ClaimId rest = rig.node->new_claim();
  const auto accept = [&] {
    REQUIRE(rig.next_event() == "claim");
    rig.claim_reply->accept({{rig.claim, ad_of(R"(Name = "slot1_1")")}},
                            ClaimedSlot{rest, ad_of("Cpus = 3")});
  };
  SECTION("both") {
    const auto line = rig.request("[_condor_SEND_CLAIMED_AD = true; _condor_SEND_LEFTOVERS = true]");
    accept();
    CHECK(rig.claim_request->schedd_address == "<192.0.2.1:1>");
    CHECK(rig.claim_request->alive_interval.count() == 300);
    MessageReader answer = line->receive();
    CHECK(must(answer.integer()) == 7);
    CHECK(rig.claim.matches(must(answer.string())));
    CHECK(must(answer.ad()).string("StartdIpAddr") == rig.node->address());
    CHECK(must(answer.integer()) == 5);
    CHECK(rest.matches(must(answer.string())));
    CHECK(must(answer.ad()).string("LastSlotName") == "slot1_1");
    CHECK(answer.at_end());
  }
  SECTION("neither") {
    const auto line = rig.request("");
    accept();
    MessageReader answer = line->receive();
    CHECK(must(answer.integer()) == 1);
    CHECK(answer.at_end());
  }
  SECTION("a dropped reply closes the connection") {
    const auto line = rig.request("");
    rig.next_event();
    rig.claim_reply.reset();
    CHECK(line->closes());
  }
}

TEST_CASE("the owner of a job gets a key that serves only for visits to that run") {
  ClaimRig rig;
  const auto ask_for_key = [&](const std::string& id) {
    classad::Ad request;
    request.set("ClaimId", id);
    const auto line = must(rig.call(1501, rig.claim));
    line->send(MessageWriter().ad(request));
    return must(line->receive().ad()).string("ClaimId");
  };
  CHECK_FALSE(ask_for_key("another"));
  const wire::ClaimId key = must(wire::ClaimId::parse(ask_for_key(rig.claim.secret_text()).value_or("")));
  CHECK(key.session().secret != rig.claim.session().secret);

  const auto visit = must(rig.call(1503, key));
  visit->send(MessageWriter().ad({}));
  CHECK(must(visit->receive().ad()).string("ErrorString") == "visited run1");
  CHECK_FALSE(rig.call(443, key));
  CHECK_FALSE(rig.call(1501, key));
  CHECK_FALSE(rig.call(1502, rig.claim));
  CHECK_FALSE(rig.call(1500, rig.claim));  // which we do not serve

  std::string forged = key.secret_text();
  const auto other_run =
      must(rig.call(1503, must(wire::ClaimId::parse(forged.replace(forged.find("run1"), 4, "run2")))));
  other_run->send(MessageWriter().ad({}));
  CHECK(other_run->closes());
  rig.node->retire_claim(rig.claim);
  CHECK_FALSE(rig.call(1503, key));
}

TEST_CASE("each claim command reaches its handler") {
  ClaimRig rig;
  for (const auto& [command, event] :
       {std::pair(403, "graceful"), {404, "forcible"}, {413, "job_done"}, {561, "final_transfer"}}) {
    CHECK(must(rig.ask(command)->receive().ad()).boolean("Start") == true);
    CHECK(rig.next_event() == event);
  }
  for (const auto& [command, event] :
       {std::pair(443, "release"), {441, "alive"}, {440, "matched"}, {402, "suspend"}, {401, "continue"}}) {
    CHECK(rig.ask(command)->closes());
    CHECK(rig.next_event() == event);
  }
}

TEST_CASE("a retired claim is refused in good form, and a stored one works after a restart") {
  ClaimRig rig;
  rig.node->retire_claim(rig.claim);
  CHECK(must(rig.ask(404)->receive().ad()).boolean("Start") == false);
  CHECK(must(rig.request("")->receive().integer()) == 0);
  CHECK(rig.ask(443)->closes());

  MessageReader plain = rig.activate()->receive();
  CHECK(must(plain.integer()) == 0);
  CHECK(plain.at_end());
  MessageReader explained = rig.activate("_condor_send_activation_failure_ad = true")->receive();
  CHECK(must(explained.integer()) == 0);
  CHECK(must(explained.ad()).string("Analyze") == "the claim has ended");
  CHECK(rig.events.empty());

  rig.start();
  CHECK(rig.call(441, rig.claim).error().code == ENOKEY);
  rig.node->admit_claim(must(wire::ClaimId::parse(rig.claim.secret_text())));
  const auto line = rig.ask(441);
  CHECK(rig.next_event() == "alive");
}

TEST_CASE("a claim's session admits that claim's commands, with its key, and nothing else") {
  ClaimRig rig;
  for (const int command : {454, 447, 512, 60005, 60012, 5, 60007, 60040, 99999})
    CHECK(!rig.call(command, rig.claim));

  const auto other = must(rig.call(443, rig.claim));
  other->send(MessageWriter().string(rig.node->new_claim().secret_text()));
  CHECK(other->closes());

  const auto guess = must(rig.call(wire::ClientHandshake(443, {rig.claim.session().id, "guess"})));
  guess->send(MessageWriter().string(rig.claim.secret_text()));
  CHECK(guess->closes());

  const auto invalidation = must(rig.call_with_token(60014, token_for("anyone@pool")));
  invalidation->send(MessageWriter().string(rig.claim.session_id()));
  CHECK(invalidation->closes());
  CHECK(rig.events.empty());
  CHECK(rig.call(441, rig.claim));

  rig.options.security.access.daemon.deny = "127.0.0.0/8";
  must(rig.node->reconfigure(rig.options));
  CHECK(rig.call(441, rig.claim).error().code == EACCES);
  REQUIRE(!rig.log_lines.empty());
  for (const std::string& line : rig.log_lines) CHECK(!mentions(line, rig.claim.session().secret));
}

TEST_CASE("a recorded conversation has no effect when played again") {
  ClaimRig rig;
  const auto write = [](const Line& line, const std::string& bytes) {
    REQUIRE(send(line.connection->fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0);
  };
  wire::Framer framer;
  wire::ClientHandshake handshake(402, rig.claim.session());
  must(handshake.start(framer));
  const std::string hello = wire::take_unsent(framer);
  const auto first = must(rig.call(std::nullopt));
  write(*first, hello);

  // Framed again, the answer has the bytes that it had on the wire.
  wire::Framer echo;
  must(echo.send(echo.writer().ad(must(first->receive().ad()))));
  std::string_view answer = echo.unsent();
  REQUIRE(must(framer.decode(answer)));
  REQUIRE(must(handshake.receive(framer, framer.take_message())));
  must(framer.send(MessageWriter().string(rig.claim.secret_text())));
  const std::string payload = wire::take_unsent(framer);
  write(*first, payload);
  CHECK(rig.next_event() == "suspend");

  const auto replay = must(rig.call(std::nullopt));
  write(*replay, hello + payload);
  replay->receive();
  CHECK(replay->closes());

  const auto without_nonce = must(rig.call(std::nullopt));
  classad::Ad request = ad_of(R"([Command = 402; UseSession = "YES"; ResumeResponse = false])");
  request.set("Sid", rig.claim.session_id());
  without_nonce->send(MessageWriter(wire::Encoding::clear).integer(60010).ad(request));
  CHECK(without_nonce->closes());
  CHECK(rig.events.empty());
}

TEST_CASE("remote calls go one at a time, and a broken link is reported once") {
  ClaimRig rig;
  auto shadow = rig.activate();
  REQUIRE(rig.next_event() == "activate");
  std::unique_ptr<ShadowLink> link = rig.activation_reply->accept();
  CHECK(must(shadow->receive().integer()) == 1);

  Lines seen;
  const auto note = [&](const Result<>& done) { seen.push_back(done ? "done" : done.error().message); };
  link->on_closed([&](const Error&) {
    seen.emplace_back("closed");
    link.reset();
  });
  link->get_job_info([&](const auto& job) { seen.push_back(*job->string("Cmd")); });
  link->get_transfer_session([&](const auto& session) { seen.push_back(session->id + session->secret); });
  for (const char* update : {"n = 1", "n = 2"}) link->update_job(ad_of(update));
  link->notify({}, note);
  link->begin_execution(note);
  link->report_failure({"why", 34, 102}, note);
  link->job_exit(0, ExitReason::exited, {}, note);

  const auto expect = [&](int number, const MessageWriter& answer) {
    MessageReader call = shadow->receive();
    CHECK(must(call.integer()) == number);
    shadow->send(answer);
    return call;
  };
  expect(-63, MessageWriter().integer(0).ad(ad_of(R"(Cmd = "x")")));
  expect(288,
         MessageWriter().integer(1).string("a").string("b").string("c").string("d").string("e").string("f"));
  CHECK(must(expect(-81, MessageWriter().integer(0)).ad()).integer("n") == 2);
  expect(304, MessageWriter().integer(-3));  // as from 25, without an errno
  expect(-78, MessageWriter().integer(-1).integer(EPERM));
  CHECK(must(expect(284, MessageWriter()).ad()).integer("HoldReasonSubCode") == 102);
  expect(-65, MessageWriter());
  shadow.reset();
  rig.await([&] { return !link; });
  CHECK(seen ==
        Lines{"x", "df", "done", "the shadow refused call -78: Operation not permitted", "done", "closed"});
}

TEST_CASE("the shadow is asked until it has seen the end of its transfer") {
  ClaimRig rig;
  auto shadow = rig.activate();
  rig.next_event();
  const std::unique_ptr<ShadowLink> link = rig.activation_reply->accept();
  shadow->receive();

  const auto ends_after = [&](LastTransfer last, const Lines& answers) {
    bool has_ended = false;
    link->await_transfer_end(last, [&] { has_ended = true; });
    for (const std::string& answer : answers) {
      CHECK(must(shadow->receive().integer()) == -63);
      CHECK(!has_ended);
      shadow->send(MessageWriter().integer(0).ad(ad_of(answer)));
    }
    rig.await([&] { return has_ended; });
  };
  ends_after(LastTransfer::input, {"", "TransferringInput = true", "TransferringInput = false"});
  ends_after(LastTransfer::output, {"TransferringInput = false", "TransferringOutput = false"});
  ends_after(LastTransfer::unknown, {"TransferringOutput = true", ""});
}

TEST_CASE("a reply whose shadow has gone gives no link") {
  ClaimRig rig;
  auto shadow = rig.activate();
  rig.next_event();
  shadow.reset();
  rig.await([&] { return !rig.activation_reply->is_awaited(); });
  CHECK(!rig.activation_reply->accept());
}

TEST_CASE("a new shadow locates its job and reconnects") {
  ClaimRig rig;
  const auto send = [&](std::string_view text) {
    classad::Ad request = ad_of(text);
    request.set("ClaimId", rig.claim.secret_text());
    auto line = must(rig.call(1200, rig.claim));
    line->send(MessageWriter().ad(request));
    return line;
  };
  const auto answer_to = [&](std::string_view text) { return must(send(text)->receive().ad()); };
  CHECK(answer_to(R"([Command = "CA_LOCATE_STARTER"; GlobalJobId = "here"])").string("StarterIpAddr") ==
        rig.node->address());
  CHECK(answer_to(R"([Command = "CA_LOCATE_STARTER"; GlobalJobId = "gone"])").string("Result") == "Failure");
  CHECK(answer_to(R"([Command = "CA_REQUEST_CLAIM"])").string("Result") == "Failure");
  // Any peer with WRITE may ask, so it gets nothing evaluated.
  CHECK(answer_to(R"([Command = strcat("CA_LOCATE_", "STARTER"); GlobalJobId = "here"])").string("Result") ==
        "Failure");

  const auto shadow = send(R"([Command = "CA_RECONNECT_JOB"; TransferKey = "k"])");
  REQUIRE(rig.next_event() == "reconnect k");
  const auto link = rig.reconnect_reply->accept({});
  link->begin_execution();
  CHECK(must(shadow->receive().ad()).string("Result") == "Success");
  CHECK(must(shadow->receive().integer()) == -78);
}

TEST_CASE("keep-alives and releases reach the schedd on the claim's session") {
  ClaimRig rig;
  FakePeer schedd(rig.loop);
  schedd.session_secret = rig.claim.session().secret;
  const auto alive = [&](const std::string& address, std::optional<int> answer) {
    std::optional<Result<AliveAnswer>> result;
    const auto call = ScheddCall::alive(rig.loop, {}, address, rig.claim,
                                        [&](auto got) { result.emplace(std::move(got)); });
    if (answer) {
      const auto line = schedd.visit(441);
      CHECK(rig.claim.matches(must(line->receive().string())));
      line->send(MessageWriter().integer(*answer));
    }
    rig.await([&] { return result.has_value(); });
    return *result;
  };
  CHECK(must(alive(schedd.address(), 300)).interval.count() == 300);
  CHECK(!must(alive(schedd.address(), -1)).claim_is_known);
  CHECK(mentions(error_of(alive("<not an address", {})), "not an address"));

  bool released = false;
  const auto call = ScheddCall::release(rig.loop, {}, schedd.address(), rig.claim,
                                        [&](const Result<>& done) { released = static_cast<bool>(done); });
  CHECK(rig.claim.matches(must(schedd.visit(443)->receive().string())));
  rig.await([&] { return released; });
}

}  // namespace
}  // namespace startd::pool
