#include "agent/pool/server/query_queue.h"

#include "tests/unit/pool/pool_rig.h"

namespace startd::pool {
namespace {

// A node on which a query takes seconds, though each slot takes only a moment.
struct CrowdedRig : Rig {
  static constexpr int kSlots = 5000;

  CrowdedRig() {
    for (int slot = 2; slot <= kSlots; ++slot) slots[fmt::format("slot{}", slot)] = {};
  }

  std::unique_ptr<Line> ask_costly() {
    std::string query = "Requirements = M12 < 0\nM0 = 1\n";
    for (int i = 1; i <= 12; ++i) query += fmt::format("M{0} = M{1} + M{1}\n", i, i - 1);
    return ask(query);
  }

  std::unique_ptr<Line> ask(std::string_view query) {
    auto line = must(call_with_token(5, token_for("user@pool")));
    line->send(MessageWriter().ad(ad_of(query)));
    return line;
  }
};

TEST_CASE("a claim and a cheap query are served in the middle of a costly query") {
  CrowdedRig rig;
  rig.options.limits.query_time = std::chrono::hours(1);
  const wire::ClaimId claim = rig.start().new_claim();
  const auto costly = rig.ask_costly();
  rig.await([&] { return rig.adverts_fetched > 0; });

  const auto schedd = must(rig.call(441, claim));
  schedd->send(MessageWriter().string(claim.secret_text()));
  CHECK(rig.next_event() == "alive");
  CHECK(must(rig.ask("LimitResults = 1")->receive().integer()) == 1);
  CHECK(rig.adverts_fetched < CrowdedRig::kSlots);
  CHECK((costly->inbox.empty() && !costly->is_closed));
}

TEST_CASE("a query past its time is refused") {
  CrowdedRig rig;
  rig.options.limits.query_time = std::chrono::milliseconds(10);
  rig.start();
  CHECK(rig.ask_costly()->closes());
  CHECK(mentions(rig.log_lines.back(), "takes over 10 ms"));
}

TEST_CASE("only a few history queries are answered at once") {
  struct EndlessHistory : Rig {
    Result<PastJobs> past_jobs(bool) override {
      ++opened;
      return PastJobs([]() -> Result<std::optional<classad::Ad>> { return std::optional(classad::Ad()); });
    }
    std::size_t opened = 0;
  } rig;
  rig.options.limits.query_time = std::chrono::hours(1);
  rig.start();
  const auto ask = [&] {
    auto line = must(rig.call_with_token(429, token_for("user@pool")));
    line->send(MessageWriter().ad(ad_of("Requirements = true")));
    return line;
  };
  std::vector<std::unique_ptr<Line>> peers(QueryQueue::kMaxLongAnswers);
  for (auto& peer : peers) peer = ask();
  rig.await([&] { return rig.opened == peers.size(); });
  CHECK(mentions(must(ask()->receive().ad()).string("ErrorString").value_or(""), "try again"));
  peers.front().reset();
  peers.front() = ask();
  rig.await([&] { return rig.opened > peers.size(); });
}

TEST_CASE("only so many queries wait, and one whose peer has gone makes room") {
  loop::EventLoop loop;
  QueryQueue desk(loop, std::chrono::seconds(1));
  // The loop does not run, so the desk only asks whether the exchange still exists.
  auto peer = std::make_shared<char>();
  const std::weak_ptr<Exchange> exchange = std::shared_ptr<Exchange>(peer, nullptr);
  for (std::size_t i = 0; i < QueryQueue::kMaxWaiting; ++i) must(desk.add(exchange, {}));
  CHECK(error_of(desk.add(exchange, {})) == "256 queries are waiting already");
  peer.reset();
  CHECK(desk.add(exchange, {}));
}

}  // namespace
}  // namespace startd::pool
