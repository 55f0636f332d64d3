#include "agent/pool/wire/blocking_stream.h"

#include <future>

#include "agent/pool/wire/socket.h"
#include "tests/unit/wire/wire_support.h"

namespace startd::wire {
namespace {

// Echoes raw messages until the peer has gone, and gives the command.
Result<int> echo_on(int listener, const SharedSession& session) {
  BlockingStream stream = TRY(BlockingStream::accept(Fd(accept(listener, nullptr, nullptr)), session));
  while (const auto bytes = stream.receive_bytes()) TRY(stream.send_bytes(*bytes));
  return stream.command();
}

TEST_CASE("a blocking stream passes a dead address, resumes its session, and carries large chunks") {
  warm_up();
  const LoopbackPort dead;
  const LoopbackPort port;
  REQUIRE(listen(port.fd.get(), 1) == 0);
  const SharedSession session{"id", "secret"};
  auto server = std::async(std::launch::async, echo_on, port.fd.get(), session);

  Address address = dead.address();
  address.alternatives = {port.address().primary};
  SECTION("with the right session") {
    {
      BlockingStream stream = must(BlockingStream::connect(address, 61000, session));
      must(stream.queue(MessageWriter().string("key")));
      CHECK(must(must(stream.receive()).string()) == "key");
      for (const std::size_t size : {262144, 1, 3'000'000}) {
        const std::string chunk = random_bytes(size);
        must(stream.send_bytes(chunk));
        CHECK((must(stream.receive_bytes()) == chunk));
      }
    }
    CHECK(must(server.get()) == 61000);
  }
  SECTION("with an unknown one") {
    CHECK(mentions(error_of(BlockingStream::connect(address, 61000, {"other", "secret"})), "does not know"));
  }
}

TEST_CASE("a blocking stream reports a silent, closed or absent peer") {
  auto ends = must(BlockingStream::make_pair({.timeout = std::chrono::milliseconds(10)}));
  CHECK(ends.first.receive().error().code == ETIMEDOUT);
  CHECK(ends.first.send_bytes(std::string(8'000'000, 'x')).error().code == ETIMEDOUT);
  { const BlockingStream closed = std::move(ends.second); }
  CHECK(ends.first.flush().error().code != ETIMEDOUT);

  const LoopbackPort dead;
  CHECK(BlockingStream::connect(dead.address(), 0, {"id", "secret"}).error().code == ECONNREFUSED);
}

}  // namespace
}  // namespace startd::wire
