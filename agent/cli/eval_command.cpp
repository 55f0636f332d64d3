#include "agent/cli/command.h"

namespace startd::cli {

Command eval_command() {
  return {.name = "eval",
          .run = [](const node::NodeSource&) -> Result<int> { return fail("not built yet"); }};
}

}  // namespace startd::cli
