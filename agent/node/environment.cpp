#include "agent/node/environment.h"

#include "probes/base/arguments.h"
#include "probes/base/text.h"
#include "slots/config/load.h"

namespace startd::node {

void add_assignments(Environment& environment, const std::vector<std::string>& assignments) {
  for (const std::string& assignment : assignments) {
    const std::size_t equals = assignment.find('=');
    if (equals != std::string::npos)
      environment[assignment.substr(0, equals)] = assignment.substr(equals + 1);
  }
}

Environment inheritable_environment() {
  Environment environment = current_environment();
  std::erase_if(environment, [](const auto& variable) {
    const std::string& name = variable.first;
    return starts_with_nocase(name, "_CONDOR_") || name == "NOTIFY_SOCKET" || name.starts_with("WATCHDOG_");
  });
  return environment;
}

}  // namespace startd::node
