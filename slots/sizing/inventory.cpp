#include "slots/sizing/inventory.h"

#include <algorithm>

namespace startd::slots {
namespace {

// The value of a knob or an attribute that gives either a count or names.
struct Stock {
  double count = 0;
  std::vector<std::string> ids;
};

Stock parse_stock(std::string_view text) {
  if (const Result<classad::Expr> expr = classad::parse_expr(text)) {
    if (const classad::Value value = classad::evaluate(*expr); value.is_number())
      return {.count = *value.real()};
  }
  Stock stock{.ids = split(text)};
  stock.count = static_cast<double>(stock.ids.size());
  return stock;
}

Stock stock_in(const classad::Value& value) {
  if (const std::string* text = value.text()) return parse_stock(*text);
  Stock stock{.count = value.real().value_or(0)};
  if (const std::vector<classad::Expr>* list = value.list()) {
    for (const classad::Expr& item : *list) {
      if (std::optional<std::string> id = classad::evaluate(item).string())
        stock.ids.push_back(*std::move(id));
    }
    stock.count = static_cast<double>(stock.ids.size());
  }
  return stock;
}

std::vector<Device> devices_named(const std::vector<std::string>& ids) {
  std::vector<Device> devices;
  devices.reserve(ids.size());
  for (const std::string& id : ids) devices.push_back({.id = id});
  return devices;
}

// An administrator may write a GPU's whole UUID where its id has only the start.
bool is_listed(const Device& device, const std::vector<std::string>& ids) {
  const std::optional<std::string> uuid = device.properties.string("DeviceUuid");
  return std::ranges::any_of(
      ids, [&](const std::string& id) { return id == device.id || (uuid && id == "GPU-" + *uuid); });
}

Result<> add_resource(Inventory& inventory, const config::MachineResource& knobs, double count,
                      std::vector<Device> devices, const Stock& offline) {
  if (!(count <= static_cast<double>(kMaxAmount))) return fail("{} is too many of {}", count, knobs.name);
  if (devices.size() > kMaxDevices) {
    return fail("{} has {} devices, and the limit is {}", knobs.name, devices.size(), kMaxDevices);
  }
  CustomResource resource{
      .name = knobs.name, .environment = knobs.environment, .unassigned_value = knobs.unassigned_value};
  for (Device& device : devices) {
    device.properties.set("Id", device.id);
    (is_listed(device, offline.ids) ? resource.offline : resource.devices).push_back(std::move(device));
  }
  resource.quantity = resource.is_named() ? static_cast<double>(resource.devices.size())
                                          : std::max(0.0, count - std::max(0.0, offline.count));
  const auto place =
      std::ranges::upper_bound(inventory.resources, resource.name, LessNocase(), &CustomResource::name);
  inventory.resources.insert(place, std::move(resource));
  return {};
}

// Moves the nested ads that describe devices out of `output`.
void take_properties(classad::Ad& output, std::vector<Device>& devices) {
  std::vector<std::string> taken;
  if (const classad::Expr* common = output.find("Common"); common != nullptr && common->ad() != nullptr) {
    for (Device& device : devices) device.properties.update(*common->ad());
    taken.emplace_back("Common");
  }
  for (const auto& [name, expr] : output) {
    if (expr.ad() == nullptr) continue;
    const std::optional<std::string> id = expr.ad()->string("id");
    for (Device& device : devices) {
      if (id ? *id != device.id : !equals_nocase(name, as_attribute_name(device.id))) continue;
      device.properties.update(*expr.ad());
      device.properties.erase("id");
      taken.push_back(name);
    }
  }
  for (const std::string& name : taken) output.erase(name);
}

}  // namespace

Result<> add_listed_resource(Inventory& inventory, const config::MachineResource& knobs) {
  const Stock stock = parse_stock(knobs.quantity);
  return add_resource(inventory, knobs, stock.count, devices_named(stock.ids), parse_stock(knobs.offline));
}

Result<> add_scripted_resource(Inventory& inventory, const config::MachineResource& knobs,
                               classad::Ad output) {
  const Stock stock = stock_in(output.evaluate("Detected" + knobs.name));
  Stock offline = parse_stock(knobs.offline);
  const Stock reported = stock_in(output.evaluate("Offline" + knobs.name));
  offline.count = std::max(offline.count, reported.count);
  offline.ids.insert(offline.ids.end(), reported.ids.begin(), reported.ids.end());

  std::vector<Device> devices = devices_named(stock.ids);
  if (devices.size() <= kMaxDevices) take_properties(output, devices);
  TRY(add_resource(inventory, knobs, stock.count, std::move(devices), offline));
  output.erase(knobs.name);
  inventory.attributes.update(output);
  return {};
}

Result<> add_named_resource(Inventory& inventory, const config::MachineResource& knobs,
                            std::vector<Device> devices) {
  return add_resource(inventory, knobs, 0, std::move(devices), parse_stock(knobs.offline));
}

std::string as_attribute_name(std::string_view id) {
  std::string name(id);
  std::ranges::replace_if(
      name, [](char c) { return !is_letter(c) && !is_digit(c); }, '_');
  return name;
}

}  // namespace startd::slots
