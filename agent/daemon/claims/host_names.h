// The names of submit hosts, looked up off the loop and remembered for a while.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "agent/loop/background.h"
#include "agent/pool/wire/address.h"

namespace startd::daemon {

class HostNames {
 public:
  // The name is empty if the address has none that leads back to it.
  using Found = std::function<void(const std::string& name)>;

  explicit HostNames(loop::EventLoop& loop) : loop_(loop) {}
  // Calls back, at once if the name is known, unless the caller has gone.
  void find(const wire::Ip& ip, loop::Lifetime::Watch caller, Found found);

 private:
  struct Entry {
    std::string name;
    loop::Clock::time_point valid_until;
    loop::Background lookup;
    std::vector<std::pair<loop::Lifetime::Watch, Found>> waiting;
  };

  loop::EventLoop& loop_;
  std::map<wire::Ip, Entry> entries_;
};

}  // namespace startd::daemon
