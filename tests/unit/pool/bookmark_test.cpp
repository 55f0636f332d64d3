// A daemon dies at some point of a call to its shadow, and the next one goes on with the connection.
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "agent/pool/links/shadow_link.h"
#include "probes/base/files.h"
#include "tests/unit/pool/pool_rig.h"

namespace startd::pool {
namespace {

std::pair<Fd, Fd> tcp_pair() {
  const Fd listener(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  Fd caller(socket(AF_INET, SOCK_STREAM, 0));
  REQUIRE(bind(listener.get(), generic, size) == 0);
  REQUIRE(listen(listener.get(), 1) == 0);
  REQUIRE(getsockname(listener.get(), generic, &size) == 0);
  REQUIRE(connect(caller.get(), generic, size) == 0);
  return {Fd(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK)), std::move(caller)};
}

// Answers as a shadow does, in packets of 4 KiB. It does not read the calls.
class ScriptedShadow {
 public:
  explicit ScriptedShadow(loop::EventLoop& loop) : loop_(loop) {
    auto [ours, theirs] = tcp_pair();
    socket_ = std::move(theirs);
    auto connection = std::make_unique<Connection>(loop, std::move(ours));
    connection->framer().resume({key_, {std::string(16, 's'), 1}, cipher_.position()});
    link = std::make_unique<ShadowLink>(std::move(connection));
    kept_ = must(link->share());
  }

  std::string packets_of(const MessageWriter& answer) {
    std::string bytes;
    for (std::string_view left = answer.data(); !left.empty();) {
      const std::string_view body = left.substr(0, 4096);
      left.remove_prefix(body.size());
      const std::size_t length = body.size() + wire::PacketCipher::kTagBytes;
      const std::string header{static_cast<char>(left.empty()), 0, 0, static_cast<char>(length >> 8),
                               static_cast<char>(length)};
      bytes += header;
      must(cipher_.seal(header, body, bytes));
    }
    return bytes;
  }

  // Also gives the daemon a moment with them. How far it gets is up to the machine's load.
  void deliver(std::string_view bytes) {
    must(write_all(socket_.get(), bytes));
    delivered_ += std::ssize(bytes);
    loop_.run_until([] { return false; }, std::chrono::milliseconds(20));
  }

  // Asked in this order, a byte that is on its way counts as unread at least once.
  bool daemon_has_begun_to_read() const {
    int unacknowledged = 0;
    int waiting = 0;
    REQUIRE(ioctl(socket_.get(), TIOCOUTQ, &unacknowledged) == 0);
    REQUIRE(ioctl(kept_[0].get(), FIONREAD, &waiting) == 0);
    return unacknowledged + waiting < delivered_;
  }

  Result<> replace_daemon() {
    link.reset();
    std::vector<Fd> copies;
    copies.reserve(kept_.size());
    for (const Fd& fd : kept_) copies.push_back(Fd::copy_of(fd.get()));
    link = TRY(ShadowLink::resume(loop_, std::move(copies)));
    return {};
  }

  std::unique_ptr<ShadowLink> link;

 private:
  loop::EventLoop& loop_;
  std::string key_ = std::string(32, 'k');
  wire::PacketCipher cipher_{key_, std::string(16, 'r'), 1};
  Fd socket_;
  std::vector<Fd> kept_;
  std::int64_t delivered_ = 0;
};

MessageWriter job_answer(std::size_t bytes) {
  classad::Ad job;
  job.set("Environment", std::string(bytes, 'x'));
  return MessageWriter().integer(0).ad(job);
}

}  // namespace

TEST_CASE("a link is resumed wherever in a job's ad its daemon died") {
  const std::size_t arrived = GENERATE(0, 3, 100, 4117, 4200, 8234, 99999);
  const int deaths = GENERATE(1, 2);
  loop::EventLoop loop;
  ScriptedShadow shadow(loop);
  shadow.link->get_job_info({});
  const std::string answer = shadow.packets_of(job_answer(10000));
  shadow.deliver(answer.substr(0, arrived));
  for (int death = 0; death < deaths; ++death) {
    must(shadow.replace_daemon());
    shadow.deliver("");
  }

  std::optional<Result<classad::Ad>> next;
  shadow.link->get_job_info([&](Result<classad::Ad> job) { next = std::move(job); });
  shadow.deliver(answer.substr(std::min(arrived, answer.size())));
  shadow.deliver(shadow.packets_of(job_answer(7)));
  await(loop, [&] { return next.has_value(); });
  CHECK(must(next.value_or(fail("no answer"))).string("Environment") == "xxxxxxx");
}

TEST_CASE("a link that was left inside a very large ad is not resumed") {
  loop::EventLoop loop;
  ScriptedShadow shadow(loop);
  bool answered = false;
  shadow.link->get_job_info([&](const Result<classad::Ad>& job) { answered = static_cast<bool>(job); });
  const std::string answer = shadow.packets_of(job_answer(100000));
  shadow.deliver(answer.substr(0, 40000));
  shadow.deliver(answer.substr(40000, 40000));
  await(loop, [&] { return shadow.daemon_has_begun_to_read(); });
  SECTION("in the middle") { CHECK(mentions(error_of(shadow.replace_daemon()), "middle of a long answer")); }
  SECTION("after its end") {
    shadow.deliver(answer.substr(80000));
    await(loop, [&] { return answered; });
    CHECK(shadow.replace_daemon());
  }
}

}  // namespace startd::pool
