#include "probes/host/input_devices.h"

#include <algorithm>
#include <vector>

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::probes {
namespace {

std::vector<std::string> names_in(const std::string& folder) { return list_folder(folder).value_or({}); }

std::string attribute_of(const std::string& device, std::string_view name) {
  return std::string(trim(read_file(fmt::format("{}/{}", device, name)).value_or("")));
}

// As the table of interrupts calls those that have a line of their own.
std::vector<std::string> wired_input_names(const std::string& root) {
  std::vector<std::string> names;
  if (!names_in(root + "/sys/bus/serio/devices").empty()) names = {"i8042", "keyboard", "mouse", "Mouse"};
  for (const std::string& name : names_in(root + "/sys/bus/i2c/drivers/i2c_hid_acpi")) {
    if (name.starts_with("i2c-")) names.push_back(name.substr(name.find('-') + 1));
  }
  return names;
}

void count_interrupts(const std::string& root, InputCounts& counts) {
  const std::vector<std::string> names = wired_input_names(root);
  // The table takes milliseconds to write on a large server, which has no such device.
  if (names.empty()) return;
  const std::string table = read_file(root + "/proc/interrupts").value_or("");
  for (const std::string_view line : split_lines(table)) {
    if (std::ranges::none_of(names,
                             [&](const auto& name) { return line.find(name) != std::string_view::npos; }))
      continue;
    for (const std::string& column : split(line.substr(line.find(':') + 1))) {
      if (!parse_integer(column)) break;
      counts["interrupts"] += *parse_integer(column);
    }
  }
}

// The USB devices with an interface that this driver serves. The interface 1-2:1.0 belongs to 1-2.
std::vector<std::string> usb_devices_of(const std::string& root, std::string_view driver) {
  std::vector<std::string> devices;
  for (const std::string& name : names_in(fmt::format("{}/sys/bus/usb/drivers/{}", root, driver))) {
    if (const std::size_t colon = name.find(':'); colon != std::string::npos)
      devices.push_back(fmt::format("{}/sys/bus/usb/devices/{}", root, name.substr(0, colon)));
  }
  return devices;
}

// Not a power supply, a headset or a smart card, which are of that class too but busy all day.
bool is_keyboard_or_mouse(const std::string& device) {
  bool found = false;
  for (const std::string& name : names_in(device)) {
    if (name.find(':') == std::string::npos || !is_digit(name.front())) continue;
    const std::string interface = fmt::format("{}/{}", device, name);
    const std::string kind = attribute_of(interface, "bInterfaceClass");
    if (kind != "03" && kind != "ff" && !kind.empty()) return false;
    const std::string protocol = attribute_of(interface, "bInterfaceProtocol");
    found = found || (kind == "03" && (protocol == "01" || protocol == "02"));
  }
  return found;
}

bool has_bluetooth_input(const std::string& root) {
  return std::ranges::any_of(names_in(root + "/sys/bus/hid/devices"),
                             [](const std::string& name) { return name.starts_with("0005:"); });
}

}  // namespace

InputCounts count_input_events(const std::string& root) {
  InputCounts counts;
  count_interrupts(root, counts);
  std::vector<std::string> devices = usb_devices_of(root, "usbhid");
  std::erase_if(devices, [](const std::string& device) { return !is_keyboard_or_mouse(device); });
  if (has_bluetooth_input(root)) {
    for (std::string& adapter : usb_devices_of(root, "btusb")) devices.push_back(std::move(adapter));
  }
  // After each report the kernel asks the device for the next, and counts these requests.
  for (const std::string& device : devices)
    counts[device] = parse_integer(attribute_of(device, "urbnum")).value_or(0);
  return counts;
}

bool shows_input(const InputCounts& before, const InputCounts& after) {
  return std::ranges::any_of(after, [&](const auto& count) {
    const auto earlier = before.find(count.first);
    return earlier != before.end() && earlier->second != count.second;
  });
}

}  // namespace startd::probes
