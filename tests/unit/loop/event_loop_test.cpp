#include "agent/loop/event_loop.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "agent/loop/async_channel.h"
#include "agent/loop/background.h"
#include "tests/unit/support.h"

namespace startd::loop {
namespace {

using std::chrono::milliseconds;
using test::must;

constexpr std::chrono::seconds kPatience{60};

void spin(EventLoop& loop, milliseconds time) {
  loop.run_until([] { return false; }, time);
}

TEST_CASE("timers fire in order, and not once cancelled or dropped") {
  EventLoop loop;
  std::string order;
  const Timer first(loop, milliseconds(1), [&] { order += '1'; });
  Timer cancelled(loop, std::chrono::hours(1), [&] { order += 'c'; });
  Timer dropped(loop, milliseconds(2), [&] { order += 'd'; });
  const Timer last(loop, milliseconds(20), [&] {
    order += '2';
    loop.stop();
  });
  cancelled.cancel();
  dropped = {};
  CHECK(first.pending());
  CHECK(!cancelled.pending());
  must(loop.run());
  CHECK(order == "12");

  cancelled.restart({});
  REQUIRE(loop.run_until([&] { return order == "12c"; }, kPatience));
}

TEST_CASE("a watcher may be destroyed inside its own callback") {
  EventLoop loop;
  const auto [ours, theirs] = must(make_socket_pair());
  std::string seen;
  IoWatch watch;
  watch = IoWatch(loop, ours.get(), {.writable = true}, [&, captured = std::string(100, 'x')](auto) {
    watch = {};
    seen += captured;
  });
  REQUIRE(loop.run_until([&] { return !seen.empty(); }, kPatience));
  spin(loop, milliseconds(5));
  CHECK(seen == std::string(100, 'x'));
}

TEST_CASE("Soon merges requests, and one that reschedules itself starves nobody") {
  EventLoop loop;
  int runs = 0;
  Soon once(loop, [&] { ++runs; });
  Soon restless;
  restless = Soon(loop, [&] { restless.schedule(); });
  restless.schedule();
  once.schedule();
  once.schedule();
  const auto [ours, theirs] = must(make_socket_pair());
  int reports = 0;
  const IoWatch watch(loop, ours.get(), {.writable = true}, [&](auto) { ++reports; });
  REQUIRE(loop.run_until([&] { return reports > 10 && runs > 0; }, kPatience));
  CHECK(runs == 1);
}

TEST_CASE("signals and the ends of children are reported") {
  EventLoop loop;
  bool signalled = false;
  const SignalWatch signal(loop, SIGUSR2, [&] { signalled = true; });
  raise(SIGUSR2);
  const pid_t child = fork();
  if (child == 0) _exit(7);
  std::optional<int> status;
  const ChildWatch watch(loop, child, [&](int wait_status) { status = wait_status; });
  REQUIRE(loop.run_until([&] { return signalled && status; }, kPatience));
  CHECK(WIFEXITED(*status));
  CHECK(WEXITSTATUS(*status) == 7);
  CHECK(waitpid(child, nullptr, WNOHANG) == -1);
}

TEST_CASE("background work leaves the loop running, and a dropped handle is not called back") {
  EventLoop loop;
  std::promise<void> gate;
  const auto wait_for_gate = [opened = gate.get_future().share()] {
    opened.wait();
    return 42;
  };
  std::vector<int> results;
  const Background kept = in_background(loop, wait_for_gate, [&](int value) { results.push_back(value); });
  Background dropped = in_background(loop, wait_for_gate, [&](int) { results.push_back(-1); });
  dropped = {};
  const Timer opener(loop, milliseconds(1), [&] { gate.set_value(); });
  REQUIRE(loop.run_until([&] { return !results.empty(); }, kPatience));
  spin(loop, milliseconds(5));
  CHECK(results == std::vector{42});
}

TEST_CASE("a channel delivers everything, however large, before it reports the close") {
  EventLoop loop;
  auto [left, right] = must(make_socket_pair());
  std::unique_ptr<AsyncChannel> sender;
  sender = std::make_unique<AsyncChannel>(
      loop, Channel(std::move(left)), [](const ChannelMessage&) {}, [&](const Error&) { sender.reset(); });
  std::vector<std::size_t> sizes;
  int close_code = 0;
  const AsyncChannel receiver(
      loop, Channel(std::move(right)),
      [&](const ChannelMessage& message) { sizes.push_back(message.fields.text("data").size()); },
      [&](const Error& why) { close_code = why.code; });
  sender->send(Fields().add("data", std::string(3'000'000, 'x')));
  sender->send(Fields().add("data", "y"));
  CHECK(sender->has_unsent());
  sender->close_when_sent();
  REQUIRE(loop.run_until([&] { return close_code != 0; }, kPatience));
  CHECK(sizes == std::vector<std::size_t>{3'000'000, 1});
  CHECK(close_code == EPIPE);
}

}  // namespace
}  // namespace startd::loop
