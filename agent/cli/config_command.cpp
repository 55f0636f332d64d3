#include "agent/cli/command.h"

namespace startd::cli {

Command config_command() {
  return {.name = "config",
          .run = [](const node::NodeSource&) -> Result<int> { return fail("not built yet"); }};
}

}  // namespace startd::cli
