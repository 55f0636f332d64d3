// A real worker in a child process, with the test as both its daemon and its shadow.
#pragma once

#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <optional>

#include "agent/job/transfer/worker.h"
#include "agent/job/transfer/worker_task.h"
#include "agent/pool/wire/blocking_stream.h"
#include "probes/base/channel.h"
#include "tests/unit/job/helpers.h"

namespace startd::job {

class FakeShadow {
 public:
  FakeShadow() {
    top.write("box/.keep", "");
    unlink((site.sandbox + "/.keep").c_str());
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    const timeval patience{.tv_sec = 60};
    setsockopt(listener_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    REQUIRE(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
    listen(listener_.get(), 1);
    getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size);
    peer = {fmt::format("<127.0.0.1:{}>", ntohs(address.sin_port)), "the key", {"the session", "the secret"}};
  }
  ~FakeShadow() {
    if (pid_ > 0) kill(pid_, SIGKILL);
    if (pid_ > 0) wait_status();
  }

  void start(
      const WorkerTask& task, const std::function<void()>& in_child = [] {}) {
    auto [ours, theirs] = must(make_socket_pair());
    channel.emplace(std::move(ours));
    pid_ = fork();
    if (pid_ == 0) {
      channel.reset();
      listener_.reset();
      in_child();
      _exit(chdir(site.sandbox.c_str()) == 0 ? run_worker(std::move(theirs)) : 99);
    }
    theirs.reset();
    must(channel->send_blocking(task.to_fields()));
  }

  void signal_worker(int signal) const { REQUIRE(kill(pid_, signal) == 0); }

  void accept_transfer(int command) {
    stream = must(wire::BlockingStream::accept(Fd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)),
                                               peer.session));
    CHECK(stream->command() == command);
    CHECK(text() == peer.key);
  }

  // Hangs up, and waits for the worker's last word and its end.
  WorkerReport report() {
    stream.reset();
    for (;;) {
      const WorkerMessage message =
          must(parse_worker_message(must(channel->receive_blocking(60'000)).fields));
      if (const auto* final = std::get_if<WorkerReport>(&message)) {
        CHECK(wait_status() == 0);
        return *final;
      }
      progress.push_back(std::get<WorkerProgress>(message));
    }
  }

  int wait_status() {
    int status = 0;
    wait4(std::exchange(pid_, 0), &status, 0, &usage);
    return status;
  }

  void send(std::int64_t value) { must(stream->send(wire::MessageWriter().integer(value))); }
  void send(const std::string& value) { must(stream->send(wire::MessageWriter().string(value))); }
  void send_ad(const std::string& attributes) {
    must(stream->send(wire::MessageWriter().ad(ad_of(attributes))));
  }
  std::int64_t integer() { return must(must(stream->receive()).integer()); }
  std::string text() { return must(must(stream->receive()).string()); }
  classad::Ad ad() { return must(must(stream->receive()).ad()); }

  TempDir top;  // holds the sandbox, "box"
  JobSite site{top.path() + "/box"};
  TransferPeer peer;
  std::optional<Channel> channel;
  std::optional<wire::BlockingStream> stream;
  std::vector<WorkerProgress> progress;
  rusage usage{};

 private:
  Fd listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  pid_t pid_ = 0;
};

}  // namespace startd::job
