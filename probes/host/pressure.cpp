#include "probes/host/pressure.h"

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::probes {

std::vector<Pressure> read_pressure() {
  std::vector<Pressure> found;
  for (const auto& [file, resource] :
       {std::pair("cpu", "CPU"), std::pair("memory", "memory"), std::pair("io", "I/O")}) {
    // "some avg10=1.25 avg60=..."
    const std::vector<std::string> words =
        split(read_file(fmt::format("/proc/pressure/{}", file)).value_or(""), " =");
    if (const auto percent = words.size() > 2 ? parse_real(words[2]) : std::nullopt)
      found.push_back({resource, *percent});
  }
  return found;
}

}  // namespace startd::probes
