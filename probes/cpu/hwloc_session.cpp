#include "probes/cpu/hwloc_session.h"

#include <unistd.h>

#include <array>
#include <functional>

namespace startd::probes {
namespace {

// Shows hwloc an environment of our own while it lives. hwloc has no other switch for its plugins, which take
// longer to load than the whole probe, and a caller's HWLOC_XMLFILE would swap the machine. Unlike setenv(),
// this frees nothing that another thread may be reading.
class HwlocEnvironment {
 public:
  HwlocEnvironment() : saved_(environ) {
    static constexpr std::array<const char*, 3> kVariables = {"HWLOC_PLUGINS_PATH=", "HWLOC_HIDE_ERRORS=2"};
    environ = const_cast<char**>(kVariables.data());
  }
  ~HwlocEnvironment() { environ = saved_; }
  HwlocEnvironment(const HwlocEnvironment&) = delete;
  HwlocEnvironment& operator=(const HwlocEnvironment&) = delete;

 private:
  char** saved_;
};

Result<HwlocTopology> load_hwloc(const std::function<int(hwloc_topology_t)>& choose_source,
                                 std::string_view failure) {
  const HwlocEnvironment environment;
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) return fail_errno("cannot start hwloc");
  HwlocTopology hwloc(raw, hwloc_topology_destroy);
  if (choose_source(raw) != 0 || hwloc_topology_load(raw) != 0) return fail("{}", failure);
  return hwloc;
}

}  // namespace

Result<HwlocTopology> hwloc_from_host() {
  return load_hwloc(
      [](hwloc_topology_t hwloc) {
        // The x86 back end visits every CPU in turn, and so waits behind whatever runs there. It does not
        // exist on other processors, so a failure here is none.
        hwloc_topology_set_components(hwloc, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#if HWLOC_API_VERSION >= 0x00020800
        hwloc_topology_set_flags(hwloc, HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS);
#endif
        return 0;
      },
      "hwloc cannot read this machine's processors from /sys");
}

Result<HwlocTopology> hwloc_from_xml(const std::string& xml) {
  const bool is_version_3 = xml.find("<topology version=\"3") != std::string::npos;
  return load_hwloc(
      [&](hwloc_topology_t hwloc) {
        hwloc_topology_set_io_types_filter(hwloc, HWLOC_TYPE_FILTER_KEEP_ALL);
        return hwloc_topology_set_xmlbuffer(hwloc, xml.c_str(), static_cast<int>(xml.size()) + 1);
      },
      is_version_3 ? "this hwloc cannot read XML of version 3; write it with lstopo --export-xml-flags v2"
                   : "not a complete hwloc XML file; write one with lstopo --of xml");
}

Result<HwlocTopology> hwloc_from_synthetic(const std::string& description) {
  return load_hwloc(
      [&](hwloc_topology_t hwloc) { return hwloc_topology_set_synthetic(hwloc, description.c_str()); },
      "neither an hwloc XML file nor a synthetic description such as \"pack:2 core:8 pu:2\"");
}

CpuSet to_cpu_set(hwloc_const_bitmap_t bitmap) {
  CpuSet cpus;
  for (int cpu = hwloc_bitmap_first(bitmap); cpu >= 0 && cpu < CpuSet::kMaxCpus;
       cpu = hwloc_bitmap_next(bitmap, cpu)) {
    cpus.insert(cpu);
  }
  return cpus;
}

std::optional<std::string> info_of(hwloc_obj_t object, const char* name) {
  const char* value = hwloc_obj_get_info_by_name(object, name);
  if (value == nullptr) return std::nullopt;
  return value;
}

}  // namespace startd::probes
