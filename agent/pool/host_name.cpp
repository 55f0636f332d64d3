#include "agent/pool/host_name.h"

#include <netdb.h>

#include <algorithm>

#include "agent/pool/wire/socket.h"

namespace startd::pool {

bool resolves_to(const std::string& name, const wire::Ip& ip) {
  const std::vector<wire::Ip> found = wire::resolve(name).value_or({});
  return std::find(found.begin(), found.end(), ip) != found.end();
}

std::string host_name_of(const wire::Ip& ip) {
  const wire::SocketAddress address({ip});
  std::array<char, NI_MAXHOST> name{};
  const bool named =
      getnameinfo(address.get(), address.size(), name.data(), name.size(), nullptr, 0, NI_NAMEREQD) == 0;
  return named && resolves_to(name.data(), ip) ? name.data() : "";
}

}  // namespace startd::pool
