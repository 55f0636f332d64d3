#include "agent/root/supervisor/job_network.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

#include "probes/base/channel.h"
#include "probes/base/files.h"

namespace startd::root {
namespace {

Result<Fd> present_network() { return open_at(AT_FDCWD, "/proc/self/ns/net", O_RDONLY); }

Result<> and_back(const std::function<Result<>()>& step) {
  const Fd ours = TRY(present_network());
  Result<> done = step();
  if (!enter_network(ours.get())) _exit(EXIT_FAILURE);
  return done;
}

Result<> raise_loopback() {
  const Fd any(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  std::string_view("lo").copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  if (!any || ioctl(any.get(), SIOCSIFFLAGS, &request) != 0)
    return fail_errno("cannot give the job a loopback");
  return {};
}

}  // namespace

Result<Fd> make_job_network() {
  Fd network;
  TRY(and_back([&]() -> Result<> {
    if (unshare(CLONE_NEWNET) != 0) return fail_errno("cannot make a network namespace");
    network = TRY(present_network());
    return raise_loopback();
  }));
  return network;
}

Result<> enter_network(int network) {
  if (network >= 0 && setns(network, CLONE_NEWNET) != 0) return fail_errno("cannot enter the job's network");
  return {};
}

Result<> in_network(int network, const std::function<Result<>()>& step) {
  if (network < 0) return step();
  return and_back([&]() -> Result<> {
    TRY(enter_network(network));
    return step();
  });
}

Result<> lend_socket(int network, Fd to) {
  return in_network(network, [&]() -> Result<> {
    std::vector<Fd> fds;
    if (!fds.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)))
      return fail_errno("cannot make a socket in the job's network");
    return Channel(std::move(to)).send(Fields().add_flag("socket", true), std::move(fds));
  });
}

}  // namespace startd::root
