#include "agent/cli/command.h"

namespace startd::cli {

Command topology_command() {
  return {.name = "topology",
          .run = [](const node::NodeSource&) -> Result<int> { return fail("not built yet"); }};
}

}  // namespace startd::cli
