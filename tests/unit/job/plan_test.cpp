#include "agent/job/plan.h"

#include "tests/unit/job/planner.h"

namespace startd::job {

TEST_CASE("whether files are transferred") {
  const auto transfers = [](const std::string& job) { return transfers_files(ad_of(job), "nfs.example"); };
  CHECK(transfers(R"(ShouldTransferFiles = "YES"; FileSystemDomain = "nfs.example")"));
  CHECK(!transfers(R"(ShouldTransferFiles = "NO"; FileSystemDomain = "other")"));
  CHECK(!transfers(R"(ShouldTransferFiles = "IF_NEEDED"; FileSystemDomain = "NFS.example")"));
  CHECK(transfers(R"(ShouldTransferFiles = "IF_NEEDED"; FileSystemDomain = "other")"));
  CHECK(transfers(R"(ShouldTransferFiles = "IF_NEEDED")"));
}

TEST_CASE("where the executable is") {
  CHECK(command_of("").executable == "/box/run");
  CHECK(command_of("", kInPlace).executable == "/home/bin/run");
  CHECK(command_of("TransferExecutable = false").executable == "/home/bin/run");
  CHECK(command_of(R"(Cmd = "bin/x"; TransferExecutable = false)").executable == "/box/bin/x");
  CHECK(command_of(R"(Cmd = "bin/x")", kInPlace).executable == "/home/work/bin/x");
  CHECK(
      command_of(R"(Cmd = "x"; TransferExecutable = false; PreserveRelativeExecutable = true)").executable ==
      "x");
  CHECK(command_of("", kInPlace).working_folder == "/home/work");
  CHECK(command_of(R"(RemoteIwd = "/data")").working_folder == "/data");
}

TEST_CASE("new arguments win over old ones, and a wrapper comes first") {
  CHECK(command_of(R"(Args = "a 'b")").arguments == Names{"/box/run", "a", "'b"});
  const JobPlan wrapped = Planner({"USER_JOB_WRAPPER=/wrap"}).plan(R"(Args = "old"; Arguments = "'a b'")");
  CHECK(wrapped.spec.executable == "/wrap");
  CHECK(wrapped.spec.arguments == Names{"/wrap", "/box/run", "a b"});
  CHECK(wrapped.environment.at("_CONDOR_WRAPPER_ERROR_FILE") == "/box/.job_wrapper_failure");
}

TEST_CASE("the order of precedence in the environment") {
  const Planner planner(
      {R"(STARTER_JOB_ENVIRONMENT="A=site B=site T1=site")", "STARTER_NUM_THREADS_ENV_VARS=T1 T2 T3 T4"});
  const JobPlan plan = planner.plan(
      R"(Environment = "B=job T2=job T3= AGENT_CPUS=job TMP=job APPTAINER_CACHEDIR=job P=#CoNdOrScRaTcHdIr#/x")",
      kInPlace);
  const Names variables = plan.final_spec(kInPlace).environment;
  for (const char* expected :
       {"A=site", "B=job", "T1=site", "T2=job", "T3=4", "T4=4", "AGENT_CPUS=4", "AGENT_CPU_LIST=4-7",
        "TMP=/tmp", "APPTAINER_CACHEDIR=/box", "P=/box/x", "HOME=/home/ann", "_CONDOR_SLOT=slot1_2",
        "_CONDOR_AssignedFpga=f0", "_CONDOR_JOB_IWD=/home/work", "_CONDOR_JOB_AD=/box/.job.ad"}) {
    INFO(expected);
    CHECK(std::ranges::count(variables, expected) == 1);
  }
  CHECK(planner.plan(R"(Env = "A=1;2|B=3"; EnvDelim = "|")").environment.at("A") == "1;2");
}

TEST_CASE("the files of the standard streams") {
  const auto streams = [](const std::string& job, const JobSite& site) {
    const guard::JobSpec command = command_of("StreamOut = false; StreamErr = false; " + job, site);
    return Names{command.input, command.output, command.error};
  };
  const std::string three = R"(In = "d/in"; Out = "d/out"; Err = "/logs/err")";
  CHECK(streams(three, kTransferred) == Names{"/box/in", "/box/_condor_stdout", "/box/_condor_stderr"});
  CHECK(streams(three, kInPlace) == Names{"/home/work/d/in", "/home/work/d/out", "/logs/err"});
  CHECK(streams(R"(Out = "x"; Err = "x")", kTransferred) ==
        Names{"/dev/null", "/box/_condor_stdout", "/box/_condor_stdout"});
  CHECK(streams(R"(In = "/dev/null"; Out = "/dev/null")", kTransferred) == Names(3, "/dev/null"));
  CHECK(command_of(R"(Out = "d/kept")").output == "/box/kept");
  CHECK(!command_of("").append);
  CHECK(command_of("EraseOutputAndErrorOnRestart = false").append);
}

TEST_CASE("signals come as names or numbers") {
  const KillSignals signals =
      kill_signals(ad_of(R"(KillSig = "SIGUSR1"; RemoveKillSig = 2; HoldKillSig = "quit")"));
  CHECK(signals.vacate == SIGUSR1);
  CHECK(signals.remove == SIGINT);
  CHECK(signals.hold == SIGQUIT);
  CHECK(kill_signals(ad_of("KillSig = 10")).remove == 10);
  for (const char* bad : {"KillSig = 0", "KillSig = -9", "KillSig = 4294967305", "KillSig = \"SIG\"", ""}) {
    CHECK(kill_signals(ad_of(bad)).vacate == SIGTERM);
  }
  CHECK(command_of("CoreSize = -1").core_limit_bytes == guard::kNoLimit);
}

TEST_CASE("the ad that a job sees") {
  const classad::Ad job = ad_of(R"(Cmd = "/c"; Iwd = "/i"; Out = "o"; StreamOut = false; Err = "/dev/null";
      claimid = "s"; TransferKey = "s"; _condor_PrivX = "s"; Capability = "s"; SpooledOutputFiles = "f")");
  CHECK(visible_job_ad(job, kTransferred) ==
        ad_of(R"(Cmd = "/c"; OrigCmd = "/c"; Iwd = "/box"; OrigIwd = "/i";
      Out = "_condor_stdout"; OriginalOut = "o"; StreamOut = false; Err = "/dev/null")"));
  CHECK(visible_job_ad(job, kInPlace).string("Out") == "o");
  CHECK(!visible_job_ad(job, kInPlace).contains("ClaimId"));
}

}  // namespace startd::job
