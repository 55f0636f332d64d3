#include "agent/guard/systemd_scope.h"

#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>

#include "agent/guard/process.h"
#include "probes/base/shared_library.h"
#include "probes/base/text.h"

namespace startd::guard {
namespace {

constexpr const char* kSystemd = "org.freedesktop.systemd1";
constexpr const char* kManagerPath = "/org/freedesktop/systemd1";
constexpr const char* kManager = "org.freedesktop.systemd1.Manager";
constexpr const char* kProperties = "org.freedesktop.DBus.Properties";
constexpr std::string_view kScopePrefix = "startd-agent-jobs-";
constexpr std::uint64_t kScopeTimeoutMicroseconds = 25'000'000;

// As D-Bus names them. Each systemd has some of these. What allows comes before what denies.
constexpr std::string_view kResourceControl =
    "CPUWeight StartupCPUWeight CPUShares StartupCPUShares CPUQuotaPeriodUSec CPUQuotaPerSecUSec "
    "AllowedCPUs StartupAllowedCPUs AllowedMemoryNodes StartupAllowedMemoryNodes "
    "MemoryMin MemoryLow MemoryHigh MemoryMax MemorySwapMax MemoryZSwapMax MemoryZSwapWriteback MemoryLimit "
    "StartupMemoryLow StartupMemoryHigh StartupMemoryMax StartupMemorySwapMax StartupMemoryZSwapMax TasksMax "
    "IOAccounting IOWeight StartupIOWeight IODeviceWeight IODeviceLatencyTargetUSec "
    "IOReadBandwidthMax IOWriteBandwidthMax IOReadIOPSMax IOWriteIOPSMax "
    "BlockIOWeight StartupBlockIOWeight BlockIODeviceWeight BlockIOReadBandwidth BlockIOWriteBandwidth "
    "IPAccounting IPAddressAllow IPAddressDeny IPIngressFilterPath IPEgressFilterPath BPFProgram NFTSet "
    "SocketBindAllow SocketBindDeny RestrictNetworkInterfaces DeviceAllow DevicePolicy "
    "ManagedOOMSwap ManagedOOMMemoryPressure ManagedOOMMemoryPressureLimit ManagedOOMPreference";

struct Libsystemd : SharedLibrary {
  Libsystemd() : SharedLibrary("libsystemd.so.0") {}
  LIBRARY_FUNCTION(sd_bus_call);
  LIBRARY_FUNCTION(sd_bus_call_method);
  LIBRARY_FUNCTION(sd_bus_close_unref);
  LIBRARY_FUNCTION(sd_bus_match_signal);
  LIBRARY_FUNCTION(sd_bus_message_append);
  LIBRARY_FUNCTION(sd_bus_message_close_container);
  LIBRARY_FUNCTION(sd_bus_message_copy);
  LIBRARY_FUNCTION(sd_bus_message_enter_container);
  LIBRARY_FUNCTION(sd_bus_message_exit_container);
  LIBRARY_FUNCTION(sd_bus_message_new_method_call);
  LIBRARY_FUNCTION(sd_bus_message_open_container);
  LIBRARY_FUNCTION(sd_bus_message_peek_type);
  LIBRARY_FUNCTION(sd_bus_message_read);
  LIBRARY_FUNCTION(sd_bus_message_read_basic);
  LIBRARY_FUNCTION(sd_bus_message_unref);
  LIBRARY_FUNCTION(sd_bus_new);
  LIBRARY_FUNCTION(sd_bus_path_encode);
  LIBRARY_FUNCTION(sd_bus_process);
  LIBRARY_FUNCTION(sd_bus_set_address);
  LIBRARY_FUNCTION(sd_bus_start);
  LIBRARY_FUNCTION(sd_bus_wait);
  LIBRARY_FUNCTION(sd_notify);
};

const Libsystemd& libsystemd() {
  static const Libsystemd library;
  return library;
}

using Bus = std::unique_ptr<sd_bus, decltype(&sd_bus_close_unref)>;
using BusMessage = std::unique_ptr<sd_bus_message, decltype(&sd_bus_message_unref)>;

struct ScopeJob {
  std::string unit;
  std::optional<std::string> result;
};

Result<> checked(int code) {
  if (code < 0) return system_error(-code, "a request to systemd failed");
  return {};
}

// systemd's own socket needs no D-Bus daemon.
Result<Bus> connect_to_systemd() {
  TRY(load_libsystemd());
  sd_bus* raw = nullptr;
  TRY(checked(libsystemd().sd_bus_new(&raw)));
  Bus bus(raw, libsystemd().sd_bus_close_unref);
  TRY(checked(libsystemd().sd_bus_set_address(raw, "unix:path=/run/systemd/private")));
  TRY(checked(libsystemd().sd_bus_start(raw)));
  return bus;
}

int on_job_removed(sd_bus_message* message, void* data, sd_bus_error* /*error*/) {
  auto& job = *static_cast<ScopeJob*>(data);
  const char* unit = nullptr;
  const char* result = nullptr;
  if (libsystemd().sd_bus_message_read(message, "uoss", nullptr, nullptr, &unit, &result) >= 0 &&
      job.unit == unit) {
    job.result = result;
  }
  return 0;
}

Result<> request_scope(sd_bus* bus, const std::string& unit, pid_t pid, const std::string& slice,
                       const std::string& own_unit) {
  sd_bus_message* call = nullptr;
  TRY(checked(libsystemd().sd_bus_message_new_method_call(bus, &call, kSystemd, kManagerPath, kManager,
                                                          "StartTransientUnit")));
  const BusMessage owner(call, libsystemd().sd_bus_message_unref);
  const auto property = [call](const char* name, const char* type, auto... values) {
    return checked(libsystemd().sd_bus_message_append(call, "(sv)", name, type, values...));
  };
  TRY(checked(libsystemd().sd_bus_message_append(call, "ss", unit.c_str(), "fail")));
  TRY(checked(libsystemd().sd_bus_message_open_container(call, 'a', "(sv)")));
  TRY(property("Description", "s", "Jobs of startd-agent"));
  TRY(property("PIDs", "au", 1, static_cast<std::uint32_t>(pid)));
  TRY(property("Slice", "s", slice.empty() ? "-.slice" : slice.c_str()));
  TRY(property("Delegate", "b", 1));
  TRY(property("TasksMax", "t", UINT64_MAX));
  TRY(property("CollectMode", "s", "inactive-or-failed"));
  if (!own_unit.empty()) TRY(property("Before", "as", 1, own_unit.c_str()));
  // This would pass on a restart too, but no scope can be restarted.
  if (own_unit.ends_with(".service")) TRY(property("PartOf", "as", 1, own_unit.c_str()));
  TRY(checked(libsystemd().sd_bus_message_close_container(call)));
  TRY(checked(libsystemd().sd_bus_message_append(call, "a(sa(sv))", 0)));
  return checked(libsystemd().sd_bus_call(bus, call, kScopeTimeoutMicroseconds, nullptr, nullptr));
}

// The rest of the container that is being read. Equal settings give equal texts.
Result<std::vector<std::string>> read_as_texts(sd_bus_message* message) {
  std::vector<std::string> texts;
  char type = 0;
  const char* contents = nullptr;
  while (libsystemd().sd_bus_message_peek_type(message, &type, &contents) > 0) {
    if (contents != nullptr) {
      const bool is_unordered = type == SD_BUS_TYPE_ARRAY && contents[0] != SD_BUS_TYPE_BYTE;
      TRY(checked(libsystemd().sd_bus_message_enter_container(message, type, contents)));
      std::vector<std::string> inner = TRY(read_as_texts(message));
      TRY(checked(libsystemd().sd_bus_message_exit_container(message)));
      if (is_unordered) std::ranges::sort(inner);
      texts.push_back(join(inner, " "));
    } else if (type == SD_BUS_TYPE_STRING) {
      const char* text = nullptr;
      TRY(checked(libsystemd().sd_bus_message_read_basic(message, type, static_cast<void*>(&text))));
      texts.emplace_back(text);
    } else {
      std::uint64_t number = 0;
      TRY(checked(libsystemd().sd_bus_message_read_basic(message, type, &number)));
      texts.push_back(std::to_string(number));
    }
  }
  return texts;
}

// For one property of an interface, or for all of the unit's.
Result<BusMessage> ask_unit(sd_bus* bus, const std::string& unit, const char* interface = "",
                            const char* name = nullptr) {
  char* path = nullptr;
  TRY(checked(libsystemd().sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit.c_str(), &path)));
  const std::unique_ptr<char, decltype(&std::free)> owner(path, std::free);
  sd_bus_message* reply = nullptr;
  TRY(checked(libsystemd().sd_bus_call_method(bus, kSystemd, path, kProperties,
                                              name != nullptr ? "Get" : "GetAll", nullptr, &reply,
                                              name != nullptr ? "ss" : "s", interface, name)));
  return BusMessage(reply, libsystemd().sd_bus_message_unref);
}

Result<std::string> property_of(sd_bus* bus, const std::string& unit, const char* name) {
  const BusMessage reply = TRY(ask_unit(bus, unit, "org.freedesktop.systemd1.Unit", name));
  return join(TRY(read_as_texts(reply.get())), " ");
}

Result<std::map<std::string, std::string>> properties_of(sd_bus* bus, const std::string& unit) {
  const BusMessage reply = TRY(ask_unit(bus, unit));
  TRY(checked(libsystemd().sd_bus_message_enter_container(reply.get(), SD_BUS_TYPE_ARRAY, "{sv}")));
  const std::vector<std::string> entries = TRY(read_as_texts(reply.get()));
  std::map<std::string, std::string> properties;
  for (const std::string& entry : entries) properties[entry.substr(0, entry.find(' '))] = entry;
  return properties;
}

Result<> copy_property(sd_bus* bus, const std::string& from, const std::string& to, const char* name) {
  const char* interface =
      from.ends_with(".scope") ? "org.freedesktop.systemd1.Scope" : "org.freedesktop.systemd1.Service";
  const BusMessage value = TRY(ask_unit(bus, from, interface, name));
  const char* type = nullptr;
  TRY(checked(libsystemd().sd_bus_message_peek_type(value.get(), nullptr, &type)));
  sd_bus_message* call = nullptr;
  TRY(checked(libsystemd().sd_bus_message_new_method_call(bus, &call, kSystemd, kManagerPath, kManager,
                                                          "SetUnitProperties")));
  const BusMessage owner(call, libsystemd().sd_bus_message_unref);
  TRY(checked(libsystemd().sd_bus_message_append(call, "sb", to.c_str(), 1)));
  TRY(checked(libsystemd().sd_bus_message_open_container(call, SD_BUS_TYPE_ARRAY, "(sv)")));
  // A list adds to the one that is there, unless an empty one comes first.
  if (std::string_view(type).size() > 1)
    TRY(checked(libsystemd().sd_bus_message_append(call, "(sv)", name, type, 0, 0)));
  TRY(checked(libsystemd().sd_bus_message_open_container(call, SD_BUS_TYPE_STRUCT, "sv")));
  TRY(checked(libsystemd().sd_bus_message_append(call, "s", name)));
  TRY(checked(libsystemd().sd_bus_message_copy(call, value.get(), 0)));
  TRY(checked(libsystemd().sd_bus_message_close_container(call)));
  TRY(checked(libsystemd().sd_bus_message_close_container(call)));
  return checked(libsystemd().sd_bus_call(bus, call, kScopeTimeoutMicroseconds, nullptr, nullptr));
}

}  // namespace

Result<> load_libsystemd() { return libsystemd().loaded(); }

void notify_systemd(const char* state) {
  if (std::getenv("NOTIFY_SOCKET") != nullptr && libsystemd().loaded()) libsystemd().sd_notify(0, state);
}

Result<std::string> start_scope(pid_t pid, const std::string& slice, const std::string& own_unit) {
  // The time tells it from a scope whose jobs have outlived an earlier process with this id.
  ScopeJob job{fmt::format("{}{}-{:.0f}.scope", kScopePrefix, pid, monotonic_seconds())};
  const Bus bus = TRY(connect_to_systemd());
  TRY(checked(libsystemd().sd_bus_match_signal(bus.get(), nullptr, nullptr, kManagerPath, kManager,
                                               "JobRemoved", on_job_removed, &job)));
  TRY(request_scope(bus.get(), job.unit, pid, slice, own_unit));
  while (!job.result) {
    const int handled = libsystemd().sd_bus_process(bus.get(), nullptr);
    TRY(checked(handled));
    if (handled == 0 && libsystemd().sd_bus_wait(bus.get(), kScopeTimeoutMicroseconds) == 0)
      TRY(checked(-ETIMEDOUT));
  }
  if (*job.result != "done") return fail("systemd could not start {}: {}", job.unit, *job.result);
  return job.unit;
}

Result<std::vector<std::string>> scopes_of(const std::string& own_unit) {
  if (own_unit.empty()) return std::vector<std::string>();
  const Bus bus = TRY(connect_to_systemd());
  std::vector<std::string> units = split(TRY(property_of(bus.get(), own_unit, "After")));
  std::erase_if(units, [&](const std::string& unit) {
    return !unit.starts_with(kScopePrefix) ||
           property_of(bus.get(), unit, "ActiveState").value_or("") != "active";
  });
  return units;
}

Result<std::vector<std::string>> copy_resource_control(const std::string& own_unit,
                                                       const std::string& scope) {
  std::vector<std::string> refused;
  if (own_unit.empty()) return refused;
  const Bus bus = TRY(connect_to_systemd());
  std::map<std::string, std::string> wanted = TRY(properties_of(bus.get(), own_unit));
  std::map<std::string, std::string> present = TRY(properties_of(bus.get(), scope));
  for (const std::string& name : split(kResourceControl)) {
    if (wanted[name] != present[name] && !copy_property(bus.get(), own_unit, scope, name.c_str()))
      refused.push_back(name);
  }
  return refused;
}

std::string describe_refusal(const std::string& own_unit, const std::vector<std::string>& settings) {
  return fmt::format("systemd refuses to apply {} of {} to the jobs", join(settings, ", "), own_unit);
}

}  // namespace startd::guard
