#include "probes/cpu/hotplug.h"

#include <linux/netlink.h>
#include <sys/socket.h>

#include <array>
#include <string_view>

namespace startd::probes {

Result<HotplugWatch> HotplugWatch::open() {
  constexpr unsigned kKernelEvents = 1;
  Fd socket(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT));
  const sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = kKernelEvents};
  if (!socket || bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return fail_errno("cannot listen for CPU hotplug");
  }
  return HotplugWatch(std::move(socket));
}

bool HotplugWatch::take_events() {
  bool changed = false;
  // An event starts like "offline@/devices/system/cpu/cpu3"; the rest is not needed.
  std::array<char, 128> start{};
  while (true) {
    const ssize_t count = recv(socket_.get(), start.data(), start.size(), 0);
    if (count < 0 && errno != ENOBUFS) return changed;
    const std::string_view event(start.data(), count < 0 ? 0 : count);
    const bool events_were_lost = count < 0;
    changed = changed || events_were_lost || event.find("@/devices/system/cpu/") != std::string_view::npos ||
              event.find("@/devices/system/memory/") != std::string_view::npos;
  }
}

}  // namespace startd::probes
