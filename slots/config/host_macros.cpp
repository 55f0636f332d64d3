#include "slots/config/host_macros.h"

#include <arpa/inet.h>

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "slots/config/values.h"

namespace startd::config {
namespace {

using Detections = std::initializer_list<std::pair<std::string_view, std::string>>;

Result<> define_detected(Reader& reader, Detections detections) {
  for (const auto& [name, text] : detections) {
    if (!text.empty()) TRY(reader.define(name, text, {Origin::Kind::detected}));
  }
  return {};
}

// For those that a configuration cannot set.
Result<> impose_detected(Reader& reader, Detections detections) {
  for (const auto& [name, text] : detections) {
    const Macro* macro = reader.config().find_defined(name);
    if (!macro || !macro->origin.is_set() || text.empty()) continue;
    reader.warn(macro->origin, fmt::format("{} cannot be set; it stays {}", name, text));
    reader.forget(macro->name);
  }
  return define_detected(reader, detections);
}

std::string unless_zero(std::int64_t number) { return number == 0 ? "" : std::to_string(number); }

bool is_address(int family, const std::string& text) {
  in6_addr parsed{};
  return inet_pton(family, text.c_str(), &parsed) == 1;
}

Result<> define_network_names(Reader& reader, const HostFacts& host) {
  const Config& config = reader.config();
  std::string name = TRY(config.value("NETWORK_HOSTNAME"));
  if (name.empty()) name = host.full_hostname;
  const std::string domain = TRY(config.value("DEFAULT_DOMAIN_NAME"));
  if (!name.empty() && !domain.empty() && name.find('.') == std::string::npos) {
    name += (domain.starts_with('.') ? "" : ".") + domain;
  }

  const std::string interface = TRY(config.value("NETWORK_INTERFACE"));
  const std::string ipv4 = is_address(AF_INET, interface) ? interface : host.ipv4_address;
  const std::string ipv6 = is_address(AF_INET6, interface) ? interface : host.ipv6_address;
  const bool uses_ipv6 = !ipv6.empty() && (ipv4.empty() || ipv6 == interface);
  return impose_detected(reader, {{"FULL_HOSTNAME", name},
                                  {"HOSTNAME", name.substr(0, name.find('.'))},
                                  {"IPV4_ADDRESS", ipv4},
                                  {"IPV6_ADDRESS", ipv6},
                                  {"IP_ADDRESS", uses_ipv6 ? ipv6 : ipv4},
                                  {"IP_ADDRESS_IS_IPV6", uses_ipv6 ? "true" : "false"}});
}

void define_count(Reader& reader, std::string name, const HostFacts& host,
                  std::int64_t HardwareFacts::*count) {
  reader.define_late(
      {std::move(name), [hardware = host.hardware, count] { return std::to_string(hardware().*count); }});
}

// What a batch system that we run inside allows us.
std::int64_t cpus_in_environment(const Environment& environment) {
  std::int64_t limit = INT64_MAX;
  for (const std::string_view variable : {"OMP_THREAD_LIMIT", "SLURM_CPUS_ON_NODE"}) {
    const auto found = environment.find(variable);
    const std::int64_t count = found == environment.end() ? 0 : parse_integer(found->second).value_or(0);
    if (count > 0) limit = std::min(limit, count);
  }
  return limit;
}

Result<> define_cpu_counts(Reader& reader, const HostFacts& host, const Environment& environment) {
  const Config& config = reader.config();
  // A bad value is compile()'s to report.
  const bool threads = to_boolean(config.value("COUNT_HYPERTHREAD_CPUS").value_or("")).value_or(true);
  const auto detected = threads ? &HardwareFacts::threads : &HardwareFacts::cores;
  define_count(reader, "DETECTED_CPUS", host, detected);
  if (config.find_stored("DETECTED_CPUS"))
    TRY(impose_detected(reader, {{"DETECTED_CPUS", std::to_string(host.hardware().*detected)}}));

  // Zero unless fewer are allowed than detected.
  const auto limit = [hardware = host.hardware, detected,
                      given = host.is_described ? INT64_MAX : cpus_in_environment(environment)] {
    const HardwareFacts facts = hardware();
    const std::int64_t allowed = std::min(facts.cpu_limit.value_or(facts.threads), given);
    return allowed < facts.*detected ? allowed : 0;
  };
  if (config.is_set("DETECTED_CPUS_LIMIT")) {
    const std::optional<std::int64_t> wanted = to_integer(config.value("DETECTED_CPUS_LIMIT").value_or(""));
    if (limit() == 0 || wanted <= limit()) return {};
  }
  reader.forget("DETECTED_CPUS_LIMIT");
  reader.define_late({"DETECTED_CPUS_LIMIT", [limit] { return unless_zero(limit()); }});
  return {};
}

}  // namespace

Result<> define_host_macros(Reader& reader, const HostFacts& host, const Environment& environment) {
  define_count(reader, "DETECTED_CORES", host, &HardwareFacts::threads);
  define_count(reader, "DETECTED_PHYSICAL_CPUS", host, &HardwareFacts::cores);
  define_count(reader, "DETECTED_MEMORY", host, &HardwareFacts::memory_mib);
  TRY(define_detected(reader, {{"ARCH", host.arch},
                               {"OPSYS", host.opsys},
                               {"OPSYSLEGACY", host.opsys},
                               {"OPSYSNAME", host.opsys_name},
                               {"OPSYSSHORTNAME", host.opsys_short_name},
                               {"OPSYSLONGNAME", host.opsys_long_name},
                               {"OPSYSANDVER", host.opsys_and_version},
                               {"OPSYS_AND_VER", host.opsys_and_version},
                               {"OPSYSMAJORVER", unless_zero(host.opsys_major_version)},
                               {"OPSYSVER", unless_zero(host.opsys_version)},
                               {"OPSYS_VER", unless_zero(host.opsys_version)},
                               {"UNAME_ARCH", host.uname_arch},
                               {"UNAME_OPSYS", host.opsys},
                               {"UTSNAME_SYSNAME", "Linux"},
                               {"UTSNAME_NODENAME", host.full_hostname},
                               {"UTSNAME_MACHINE", host.uname_arch},
                               {"UTSNAME_RELEASE", host.kernel_release},
                               {"UTSNAME_VERSION", host.kernel_version},
                               {"SUBSYSTEM", "STARTD"},
                               {"LOCALNAME", "STARTD"},
                               {"CondorIsAdmin", host.is_root ? "true" : "false"},
                               {"REAL_UID", std::to_string(host.uid)},
                               {"REAL_GID", std::to_string(host.gid)},
                               {"PID", std::to_string(host.pid)},
                               {"PPID", std::to_string(host.parent_pid)}}));
  reader.define_late({"USERNAME", host.user});
  reader.define_late({"TILDE", host.condor_home});
  return update_host_macros(reader, host, environment);
}

Result<> update_host_macros(Reader& reader, const HostFacts& host, const Environment& environment) {
  TRY(define_network_names(reader, host));
  return define_cpu_counts(reader, host, environment);
}

}  // namespace startd::config
