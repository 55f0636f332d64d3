// Everything the probes know about one machine, as a plain value. What is unknown is absent, never guessed.
//
// The comments name the HTCondor attribute that a field becomes.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "probes/cpu/cpu_set.h"
#include "probes/cpu/topology.h"

namespace startd::probes {

// Instruction sets, spelt as in /proc/cpuinfo.
using FeatureSet = std::set<std::string, std::less<>>;

struct CpuIdentity {
  std::optional<std::string> vendor;      // CpuVendor: "AuthenticAMD", "ARM", "IBM"
  std::optional<std::string> model_name;  // CpuModelName
  std::optional<int> family;              // CpuFamily
  std::optional<int> model;               // CpuModelNumber
  std::optional<int> stepping;            // CpuStepping
  std::optional<int> cache_kib;           // CpuCacheSize: the "cache size" of /proc/cpuinfo

  FeatureSet features;              // has_<feature> = true for each; only what a job can execute
  std::optional<int> x86_64_level;  // Microarch = "x86_64-v<level>"

  std::optional<std::string> microarchitecture;  // CpuMicroarchitecture: "zen3"
  std::optional<std::string> compiler_target;    // CpuCompilerTarget: "znver3"
  std::optional<int> generation_year;            // CpuGenerationYear
};

// OpSys and OpSysLegacy are always "LINUX".
struct OperatingSystem {
  std::string name;         // OpSysName: "Debian"
  std::string short_name;   // OpSysShortName
  std::string long_name;    // OpSysLongName: "Debian GNU/Linux 13"
  std::string and_version;  // OpSysAndVer: "Debian13"
  int major_version = 0;    // OpSysMajorVer: 13
  int version = 0;          // OpSysVer: 1300
};

struct Utsname {
  std::string sysname;   // UtsnameSysname
  std::string nodename;  // UtsnameNodename
  std::string release;   // UtsnameRelease
  std::string version;   // UtsnameVersion
  std::string machine;   // UtsnameMachine
};

struct HostNames {
  std::string short_name;    // HOSTNAME
  std::string full_name;     // FULL_HOSTNAME, from the kernel and /etc/hosts; DNS is not asked
  std::string ip_address;    // IP_ADDRESS: the best of the two below, else "127.0.0.1"
  std::string ipv4_address;  // public before private before loopback; empty if there is none
  std::string ipv6_address;
};

struct DeviceNode {
  std::uint64_t number = 0;  // a dev_t, of a character device
  std::string path;
};

// A whole GPU, or a MIG instance.
struct Gpu {
  bool is_instance() const { return uuid && uuid->starts_with("MIG-"); }

  // Its name in AssignedGPUs: "GPU-6a96bd13", or "CUDA0" if the UUID is unknown; "GPU0" for one of AMD's.
  std::string id;
  CpuSet near_cpus;  // within Topology::cpus; empty if unknown

  std::optional<std::string> uuid;           // DeviceUuid, without the "GPU-"
  std::optional<std::string> name;           // DeviceName
  std::optional<std::string> pci_bus_id;     // DevicePciBusId: "0000:3B:00.0"
  std::optional<double> capability;          // Capability: 8.6
  std::optional<std::int64_t> memory_mib;    // GlobalMemoryMb
  std::optional<bool> ecc_enabled;           // ECCEnabled
  std::optional<double> driver_version;      // DriverVersion: 12.4, the newest CUDA that the driver runs
  std::optional<int> max_supported_version;  // MaxSupportedVersion: 12040
  std::optional<std::string> nvidia_driver;  // NvidiaDriver: "550.54.15"
  std::optional<double> clock_mhz;           // ClockMhz
  std::optional<int> compute_units;          // ComputeUnits
  std::optional<int> warp_size;              // WarpSize
  std::optional<int> rocm;                   // Rocm: its major version
  std::optional<std::string> amd_driver;     // AmdDriverVersion: "6.3.42131"
  // DieTempC and the like, when it was found.
  std::vector<std::pair<std::string, std::int64_t>> readings;

  bool is_amd = false;
  int ordinal = 0;        // its number to CUDA or ROCm, while none is hidden; an instance has its GPU's
  std::string rocm_uuid;  // for ROCR_VISIBLE_DEVICES; empty if it has none of its own
  std::string handle;     // for meter_request(); empty if it cannot be measured
  // What only its users need to open. The instances of one GPU share that GPU's.
  std::vector<DeviceNode> nodes;
  bool is_ours = true;  // false: the agent was not given it, or the host has no library for it
  std::string fault;    // why it cannot work; empty if it can
};

struct Machine {
  // True if the CPUs come from a description. The system, the names and the swap space are still this host's.
  bool described = false;

  Topology topology;
  // The CPUs' worth of time that the agent's cgroup may use, if limited. Offer no more CPUs than this.
  std::optional<double> cpu_quota;
  CpuIdentity cpu;
  // Arch: "X86_64", "aarch64", "ppc64le". This host's, like the system, if a description does not tell.
  std::string arch;

  // DetectedMemory: RAM within the agent's limits. This host's if a description names none.
  std::int64_t memory_bytes = 0;
  std::int64_t swap_bytes = 0;  // TotalVirtualMemory is memory and swap together

  // Those of a described machine. This host's are added by whoever wants them: see gpu/survey.h.
  std::vector<Gpu> gpus;

  OperatingSystem os;
  Utsname utsname;
  HostNames host;
};

}  // namespace startd::probes
