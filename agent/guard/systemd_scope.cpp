#include "agent/guard/systemd_scope.h"

#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>

#include "agent/guard/process.h"
#include "probes/base/shared_library.h"

namespace startd::guard {
namespace {

constexpr const char* kSystemd = "org.freedesktop.systemd1";
constexpr const char* kManagerPath = "/org/freedesktop/systemd1";
constexpr const char* kManager = "org.freedesktop.systemd1.Manager";
constexpr std::uint64_t kScopeTimeoutMicroseconds = 25'000'000;

struct Libsystemd : SharedLibrary {
  Libsystemd() : SharedLibrary("libsystemd.so.0") {}
  LIBRARY_FUNCTION(sd_bus_call);
  LIBRARY_FUNCTION(sd_bus_close_unref);
  LIBRARY_FUNCTION(sd_bus_match_signal);
  LIBRARY_FUNCTION(sd_bus_message_append);
  LIBRARY_FUNCTION(sd_bus_message_close_container);
  LIBRARY_FUNCTION(sd_bus_message_new_method_call);
  LIBRARY_FUNCTION(sd_bus_message_open_container);
  LIBRARY_FUNCTION(sd_bus_message_read);
  LIBRARY_FUNCTION(sd_bus_message_unref);
  LIBRARY_FUNCTION(sd_bus_new);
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
  if (code < 0) return system_error(-code, "cannot get a scope from systemd");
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
  if (own_unit.ends_with(".service")) TRY(property("Before", "as", 1, own_unit.c_str()));
  TRY(checked(libsystemd().sd_bus_message_close_container(call)));
  TRY(checked(libsystemd().sd_bus_message_append(call, "a(sa(sv))", 0)));
  return checked(libsystemd().sd_bus_call(bus, call, kScopeTimeoutMicroseconds, nullptr, nullptr));
}

}  // namespace

Result<> load_libsystemd() { return libsystemd().loaded(); }

void notify_systemd(const char* state) {
  if (std::getenv("NOTIFY_SOCKET") != nullptr && libsystemd().loaded()) libsystemd().sd_notify(0, state);
}

Result<std::string> start_scope(pid_t pid, const std::string& slice, const std::string& own_unit) {
  // The time tells it from a scope whose jobs have outlived an earlier process with this id.
  ScopeJob job{fmt::format("startd-agent-jobs-{}-{:.0f}.scope", pid, monotonic_seconds())};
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

}  // namespace startd::guard
