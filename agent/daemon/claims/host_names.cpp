#include "agent/daemon/claims/host_names.h"

#include "agent/pool/host_name.h"

namespace startd::daemon {
namespace {

// A missing name may be a passing failure of the resolver, and decides which account a job gets.
constexpr std::chrono::seconds kNameLifetime{300};
constexpr std::chrono::seconds kMissingNameLifetime{2};

}  // namespace

void HostNames::find(const wire::Ip& ip, loop::Lifetime::Watch caller, Found found) {
  Entry& entry = entries_[ip];
  if (loop::Clock::now() < entry.valid_until) return found(entry.name);
  entry.waiting.emplace_back(std::move(caller), std::move(found));
  if (entry.waiting.size() > 1) return;
  entry.lookup = loop::in_background(
      loop_, [ip] { return pool::host_name_of(ip); },
      [&entry](std::string name) {
        entry.valid_until = loop::Clock::now() + (name.empty() ? kMissingNameLifetime : kNameLifetime);
        entry.name = std::move(name);
        for (const auto& [waiter, tell] : std::exchange(entry.waiting, {})) {
          if (waiter) tell(entry.name);
        }
      });
}

}  // namespace startd::daemon
