#include "probes/host/enclosure.h"

#include <unistd.h>

#include "probes/base/text.h"
#include "probes/host/allowance.h"
#include "probes/probe.h"
#include "tests/unit/support.h"

namespace startd::probes {
namespace {

void enter_pid_namespace(const test::TempDir& root, const char* name) {
  root.write("proc/self/ns/other", "");
  REQUIRE(symlink(name, (root.path() + "/proc/self/ns/pid").c_str()) == 0);
}

struct Ancestor {
  std::string name;
  bool traps_sigterm = false;
  std::string other_children;
};

// The first ancestor is process 1, and each is the parent of the next.
bool ends_below(const std::vector<Ancestor>& ancestors, const char* pid_namespace = "pid:[4026532999]") {
  const test::TempDir root;
  enter_pid_namespace(root, pid_namespace);
  int pid = 1;
  for (const auto& [name, traps_sigterm, other_children] : ancestors) {
    root.write(fmt::format("proc/{}/status", pid),
               fmt::format("Name:\t{}\nPPid:\t{}\nSigCgt:\t000000000001{}002\n", name, pid - 1,
                           traps_sigterm ? 4 : 0));
    root.write(fmt::format("proc/{0}/task/{0}/children", pid), fmt::format("{} {}", pid + 1, other_children));
    ++pid;
  }
  root.write(fmt::format("proc/{}/status", pid), fmt::format("PPid:\t{}\n", pid - 1));
  return container_ends_with(pid, root.path());
}

}  // namespace

TEST_CASE("a container ends with its first process, and with the one that it waits for") {
  CHECK(ends_below({}));
  CHECK(ends_below({{"tini", false, "40 41"}}));
  CHECK(ends_below({{"entrypoint.sh", true}}));
  CHECK(ends_below({{"docker-init"}, {"sh"}}));
}

TEST_CASE("jobs outlive an agent whose parents go on") {
  CHECK_FALSE(ends_below({{"systemd", true}}));
  CHECK_FALSE(ends_below({{"bash"}}));
  CHECK_FALSE(ends_below({{"bash", true, "40"}}));
  CHECK_FALSE(ends_below({{"tini"}, {"sshd", true, "40"}, {"bash"}}));
  CHECK_FALSE(ends_below({{"tini"}}, "pid:[4026531836]"));
}

TEST_CASE("a batch job is known by its variables or its cgroup") {
  CHECK(batch_system_of({"HOME=/", "_CONDOR_JOB_AD=/x/.job.ad"}, "0::/\n") == "HTCondor");
  CHECK(batch_system_of({"PBS_JOBID=7.head"}, "") == "PBS");
  CHECK(batch_system_of({}, "0::/system.slice/slurmstepd.scope/job_7/step_batch\n") == "Slurm");
  CHECK(batch_system_of({"SLURM_JOB_ID=", "SLURM_CONF=/etc/slurm.conf", "_CONDOR_RUN=/run"},
                        "0::/system.slice/startd-agent.service\n")
            .empty());
}

TEST_CASE("only in a container with a limit is memory kept back for the agent") {
  const auto offered = [](const char* pid_namespace, const char* limit) {
    const test::TempDir root;
    enter_pid_namespace(root, pid_namespace);
    root.write("proc/self/mountinfo", "30 23 0:26 / /cg rw - cgroup2 cgroup2 rw\n");
    root.write("proc/self/cgroup", "0::/\n");
    root.write("cg/memory.max", limit);
    Machine machine = {.topology = test::must(load_topology("[numa(memory=8GiB)] core:2 pu:2")),
                       .memory_bytes = 8 * kGiB};
    apply_allowance(read_allowance(root.path()), machine);
    return machine.memory_bytes / kMiB;
  };
  CHECK(offered("pid:[4026532999]", "1073741824") == 1024 - 48);
  CHECK(offered("pid:[4026532999]", "max") == 8192);
  CHECK(offered("pid:[4026531836]", "1073741824") == 1024);
}

}  // namespace startd::probes
