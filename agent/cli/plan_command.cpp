#include "agent/cli/command.h"

namespace startd::cli {

Command plan_command() {
  return {.name = "plan",
          .run = [](const node::NodeSource&) -> Result<int> { return fail("not built yet"); }};
}

}  // namespace startd::cli
