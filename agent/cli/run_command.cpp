#include "agent/cli/command.h"

namespace startd::cli {

Command run_command() {
  return {.name = "run", .run = [](const node::NodeSource&) -> Result<int> { return fail("not built yet"); }};
}

}  // namespace startd::cli
