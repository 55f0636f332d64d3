// How our standing connection to a collector or a broker is doing, for people.
#pragma once

#include <string>

namespace startd::pool {

struct LinkStatus {
  enum class Role { collector, broker };
  enum class State { connecting, connected, unreachable, unauthenticated, denied };

  bool operator==(const LinkStatus&) const = default;

  Role role = Role::collector;
  std::string peer;  // as configured
  State state = State::connecting;
  std::string message;  // what is wrong and what to do; when connected, whom the peer takes us for
};

}  // namespace startd::pool
