#include "agent/cli/command.h"

namespace startd::cli {

Command dump_ad_command() {
  return {.name = "dump_ad",
          .run = [](const node::NodeSource&) -> Result<int> { return fail("not built yet"); }};
}

}  // namespace startd::cli
