#include "agent/cli/command.h"
#include "agent/daemon/daemon.h"
#include "agent/job/transfer/worker.h"
#include "agent/pool/wire/blocking_stream.h"
#include "agent/root/keeper/keeper.h"

namespace startd::cli {

Command serve_command() {
  return {.name = "serve",
          .summary = "Run the daemon in the foreground; it joins the pool if CONDOR_HOST is set",
          .examples =
              "  agent serve -D CONDOR_HOST=cm.example.org\n"
              "  agent serve --config /etc/condor/condor_config\n"
              "\n"
              "SIGHUP reads the configuration again. SIGTERM leaves the jobs running for the next start,\n"
              "or evicts them where they would end with the agent: in a container or a batch job.\n"
              "Ctrl-C and SIGQUIT end them, as 'agent stop --fast' does.\n",
          .run = [](const node::NodeSource& source) {
            return root::serve(source, {daemon::run_daemon, job::run_worker, wire::warm_up});
          }};
}

}  // namespace startd::cli
