// What one source (CPUID registers, /proc/cpuinfo or hwloc's notes) says of a processor, and how that becomes
// its identity. Private to the probes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/machine.h"

namespace startd::probes {

// A processor's place in the table of microarchitectures.
struct ModelKey {
  std::string vendor;
  int family = 0;
  int model = 0;
  int stepping = 0;
};

struct Processor {
  CpuIdentity stated;  // what the source says in so many words
  std::optional<ModelKey> key;
  std::optional<FeatureSet> features;  // absent if the source lists none; may hold more than is published
  FeatureSet unrecorded;               // features that the source has no room for, and so cannot deny
  std::string machine;                 // as `uname -m` would print it; empty if unknown
};

// Adds the published features, the x86-64 level and what the table of microarchitectures says.
CpuIdentity identify(const Processor& processor);

// Vendor and model names come from files: they are trimmed, shortened and made printable. Nothing if blank.
std::optional<std::string> tidy_name(std::string_view text);

// Digits only, with or without "0x".
std::optional<std::uint32_t> parse_hex(std::string_view text);

// One hardware thread, for sources that know no more of the machine's shape.
struct ThreadPlace {
  struct CacheShare {
    int level = 0;
    std::int64_t id = 0;  // the same for all threads of the socket that share the cache
    std::int64_t bytes = 0;
  };

  int cpu = 0;
  std::int64_t socket = 0;
  std::int64_t core = 0;  // within the socket
  int kind = 0;           // lower is faster
  std::vector<CacheShare> caches;
};

// A machine of these threads, with one NUMA node of unknown size.
Topology topology_of_threads(std::vector<ThreadPlace> threads);

}  // namespace startd::probes
