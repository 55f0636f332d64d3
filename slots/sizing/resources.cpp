#include "slots/sizing/resources.h"

#include <algorithm>

namespace startd::slots {

double Resources::amount_of(std::string_view custom_resource) const {
  const auto found = custom.find(custom_resource);
  return found == custom.end() ? 0 : found->second;
}

Resources& Resources::operator+=(const Resources& other) {
  cpus += other.cpus;
  memory_mib += other.memory_mib;
  disk_kib += other.disk_kib;
  swap_kib += other.swap_kib;
  for (const auto& [name, amount] : other.custom) custom[name] += amount;
  return *this;
}

Resources& Resources::operator-=(const Resources& other) {
  cpus -= other.cpus;
  memory_mib -= other.memory_mib;
  disk_kib -= other.disk_kib;
  swap_kib -= other.swap_kib;
  for (const auto& [name, amount] : other.custom) custom[name] -= amount;
  return *this;
}

void Resources::clamp_to(const Resources& limit) {
  const auto clamp = [](auto& amount, auto most) {
    amount = std::max<decltype(most)>(0, std::min(amount, most));
  };
  clamp(cpus, limit.cpus);
  clamp(memory_mib, limit.memory_mib);
  clamp(disk_kib, limit.disk_kib);
  clamp(swap_kib, limit.swap_kib);
  for (auto& [name, amount] : custom) clamp(amount, limit.amount_of(name));
}

const Device* CustomResource::find(std::string_view id) const {
  for (const std::vector<Device>* list : {&devices, &offline}) {
    const auto found = std::ranges::find(*list, id, &Device::id);
    if (found != list->end()) return &*found;
  }
  return nullptr;
}

std::vector<std::string> CustomResource::device_ids() const {
  std::vector<std::string> ids;
  ids.reserve(devices.size());
  for (const Device& device : devices) {
    if (device.fault.empty()) ids.push_back(device.id);
  }
  return ids;
}

std::vector<std::string> CustomResource::faults() const {
  std::vector<std::string> faults;
  for (const Device& device : devices) {
    if (device.fault.empty()) continue;
    std::string fault = device.id + ": " + device.fault;
    if (std::ranges::count(faults, fault) == 0) faults.push_back(std::move(fault));
  }
  return faults;
}

const CustomResource* Inventory::find(std::string_view name) const {
  const auto found = std::ranges::find_if(
      resources, [&](const CustomResource& resource) { return equals_nocase(resource.name, name); });
  return found == resources.end() ? nullptr : &*found;
}

const std::vector<std::string>& ids_of(const DeviceIds& devices, std::string_view resource) {
  static const std::vector<std::string> none;
  const auto found = devices.find(resource);
  return found == devices.end() ? none : found->second;
}

bool remove_one(std::vector<std::string>& ids, std::string_view id) {
  const auto found = std::ranges::find(ids, id);
  if (found == ids.end()) return false;
  ids.erase(found);
  return true;
}

bool satisfies(const Device& device, const classad::Expr& constraint, const classad::Ad* job) {
  const classad::Value value = classad::evaluate(constraint, &device.properties, job);
  if (const std::string* id = value.text()) return equals_nocase(*id, device.id);
  return value.is_true();
}

}  // namespace startd::slots
