#include "agent/cli/command.h"

namespace startd::cli {

Command match_command() {
  return {.name = "match",
          .run = [](const node::NodeSource&) -> Result<int> { return fail("not built yet"); }};
}

}  // namespace startd::cli
