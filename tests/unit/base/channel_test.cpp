#include "probes/base/channel.h"

#include <unistd.h>

#include "probes/base/files.h"
#include "tests/unit/support.h"

namespace startd {

TEST_CASE("fields carry any bytes, and repeat to form lists") {
  const std::string odd("a\n\0 b", 5);
  Fields fields;
  fields.add("odd", odd)
      .add_integer("n", -3)
      .add_real("r", 0.1)
      .add_flag("on", true)
      .add_list("l", {"x", ""});
  const Fields read = test::must(Fields::decode(fields.encode()));
  CHECK(read.text("odd") == odd);
  CHECK(read.integer("n") == -3);
  CHECK(read.real("r") == 0.1);
  CHECK(read.flag("on"));
  CHECK_FALSE(read.flag("off"));
  CHECK(read.list("l") == std::vector<std::string>{"x", ""});
}

TEST_CASE("a field that is cut short is refused") {
  const std::string whole = Fields().add("name", "value").encode();
  for (std::size_t size = 1; size < whole.size(); ++size) CHECK_FALSE(Fields::decode(whole.substr(0, size)));
  CHECK_FALSE(Fields::decode("name -1\n\n"));
}

TEST_CASE("a channel delivers large messages and their descriptors in order, without blocking") {
  auto ends = test::must(make_socket_pair());
  Channel sender(std::move(ends.first));
  Channel receiver(std::move(ends.second));
  const test::TempDir folder;
  std::vector<Fd> attached;
  attached.push_back(test::must(open_at(AT_FDCWD, folder.write("file", "attached"), O_RDONLY)));

  const std::string large(3 << 20, 'x');
  test::must(sender.send(Fields().add("large", large)));
  test::must(sender.send(Fields().add("small", "1"), std::move(attached)));
  CHECK(sender.has_unsent());
  std::vector<ChannelMessage> received;
  while (received.size() < 2) {
    if (auto message = test::must(receiver.receive())) received.push_back(*std::move(message));
    test::must(sender.flush());
  }
  CHECK((received[0].fields.text("large") == large));
  CHECK(received[0].fds.empty());
  REQUIRE(received[1].fds.size() == 1);
  CHECK(test::must(read_all(received[1].fds[0].get())) == "attached");
}

TEST_CASE("a channel names its peer, refuses a message over its limit, and reports a closed end") {
  const test::TempDir folder;
  const Fd dir = test::must(open_at(AT_FDCWD, folder.path(), O_PATH));
  const Fd listener = test::must(listen_unix(dir.get(), "socket", 0600));
  std::optional<Channel> client(test::must(connect_unix(dir.get(), "socket")));
  Channel server(accept_unix(listener.get()));
  CHECK(test::must(server.peer()).pid == getpid());

  SECTION("too large") {
    server.limit_incoming(16);
    test::must(client->send(Fields().add("text", std::string(100, 'x'))));
    CHECK(test::error_of(server.receive()).find("over the limit") != std::string::npos);
  }
  SECTION("unwanted descriptors") {
    server.refuse_descriptors();
    std::vector<Fd> fds;
    fds.push_back(test::must(make_socket_pair()).first);
    test::must(client->send(Fields(), std::move(fds)));
    CHECK(test::error_of(server.receive()).find("descriptors") != std::string::npos);
  }
  SECTION("closed") {
    client.reset();
    CHECK(server.receive().error().code == EPIPE);
  }
}

}  // namespace startd
