#include "slots/carving/request.h"

#include <algorithm>
#include <cmath>

namespace startd::slots {
namespace {

std::optional<Shortage> find_custom_shortage(const Request& request, const std::string& name, double wanted,
                                             const Resources& amounts, const DeviceIds& devices) {
  double present = amounts.amount_of(name);
  const bool is_choosy = request.acceptable.contains(name);
  if (is_choosy) {
    present = static_cast<double>(std::ranges::count_if(
        ids_of(devices, name), [&](const std::string& id) { return request.accepts(name, id); }));
  }
  if (wanted <= present + kAmountTolerance) return std::nullopt;
  const std::string noun = wanted == 1 && equals_nocase(name, kGpus) ? "GPU" : name;
  return Shortage{fmt::format("{:.12g} {}{}", wanted, is_choosy ? "suitable " : "", noun),
                  fmt::format("{:.12g}", present), present == 1};
}

}  // namespace

bool Request::accepts(std::string_view resource, std::string_view device) const {
  const auto found = acceptable.find(resource);
  return found == acceptable.end() || std::ranges::find(found->second, device) != found->second.end();
}

std::optional<Shortage> find_shortage(const Request& request, const Resources& amounts,
                                      const DeviceIds& devices) {
  const Resources& wanted = request.amounts;
  if (wanted.cpus > amounts.cpus) {
    return Shortage{count_of(wanted.cpus, "CPU"), std::to_string(amounts.cpus), amounts.cpus == 1};
  }
  if (wanted.memory_mib > amounts.memory_mib) {
    return Shortage{fmt::format("{} MiB of memory", wanted.memory_mib),
                    fmt::format("{} MiB", amounts.memory_mib)};
  }
  if (wanted.disk_kib > amounts.disk_kib) {
    return Shortage{fmt::format("{} KiB of disk", wanted.disk_kib), fmt::format("{} KiB", amounts.disk_kib)};
  }
  for (const auto& [name, amount] : wanted.custom) {
    if (auto shortage = find_custom_shortage(request, name, amount, amounts, devices)) return shortage;
  }
  return std::nullopt;
}

Result<> check_amounts(const Resources& amounts) {
  if (amounts.cpus < 1) return fail("a slot needs at least 1 CPU, not {}", amounts.cpus);
  const auto check = [](std::string_view name, double amount) -> Result<> {
    if (amount >= 0 && amount <= static_cast<double>(kMaxAmount)) return {};
    return fail("{:.12g} is no valid amount of {}", amount, name);
  };
  TRY(check("CPUs", static_cast<double>(amounts.cpus)));
  TRY(check("memory", static_cast<double>(amounts.memory_mib)));
  TRY(check("disk", static_cast<double>(amounts.disk_kib)));
  TRY(check("swap", static_cast<double>(amounts.swap_kib)));
  for (const auto& [name, amount] : amounts.custom) TRY(check(name, amount));
  return {};
}

}  // namespace startd::slots
