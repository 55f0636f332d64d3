#include "agent/job/job_command.h"

#include "tests/unit/job/helpers.h"

namespace startd::job {
namespace {

const JobSite kTransferred{"/box", true};
const JobSite kInPlace{"/box", false};

std::variant<JobCommand, Hold> try_command(const std::string& job, const JobSite& site = kTransferred,
                                           const CommandOptions& options = {}) {
  const classad::Ad slot =
      ad_of(R"(Name = "slot1_2@node"; MachineResources = "Cpus Fpga"; AssignedFpga = "f0")");
  return make_job_command(ad_of(R"(Cmd = "/home/bin/run"; Iwd = "/home/work"; )" + job), slot, site, options);
}

JobCommand command_of(const std::string& job, const JobSite& site = kTransferred,
                      const CommandOptions& options = {}) {
  return std::get<JobCommand>(try_command(job, site, options));
}

}  // namespace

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
  const JobCommand wrapped =
      command_of(R"(Args = "old"; Arguments = "'a b'")", kTransferred, {.wrapper = "/wrap"});
  CHECK(wrapped.executable == "/wrap");
  CHECK(wrapped.arguments == Names{"/wrap", "/box/run", "a b"});
  CHECK(wrapped.environment.at("_CONDOR_WRAPPER_ERROR_FILE") == "/box/.job_wrapper_failure");
}

TEST_CASE("the order of precedence in the environment") {
  const CommandOptions options{.site_environment = {{"A", "site"}, {"B", "site"}, {"T1", "site"}},
                               .default_environment = {{"T1", "4"}, {"T2", "4"}, {"T3", "4"}, {"T4", "4"}},
                               .forced_environment = {{"GPU", "0"}, {"TMP", "/tmp"}}};
  const Environment environment =
      command_of(R"(Environment = "B=job T2=job T3= GPU=job TMPDIR=job P=#CoNdOrScRaTcHdIr#/x")", kInPlace,
                 options)
          .environment;
  const Environment expected = {{"A", "site"},
                                {"B", "job"},
                                {"T1", "site"},
                                {"T2", "job"},
                                {"T3", "4"},
                                {"T4", "4"},
                                {"GPU", "0"},
                                {"TMP", "/tmp"},
                                {"TMPDIR", "/box"},
                                {"P", "/box/x"},
                                {"_CONDOR_SLOT", "slot1_2"},
                                {"_CONDOR_AssignedFpga", "f0"},
                                {"_CONDOR_JOB_IWD", "/home/work"},
                                {"_CONDOR_JOB_AD", "/box/.job.ad"}};
  for (const auto& [name, value] : expected) CHECK(environment.at(name) == value);
  CHECK(command_of(R"(Env = "A=1;2|B=3"; EnvDelim = "|")").environment.at("A") == "1;2");
}

TEST_CASE("the files of the standard streams") {
  const auto streams = [](const std::string& job, const JobSite& site) {
    const JobCommand command = command_of("StreamOut = false; StreamErr = false; " + job, site);
    return Names{command.input, command.output, command.error};
  };
  const std::string three = R"(In = "d/in"; Out = "d/out"; Err = "/logs/err")";
  CHECK(streams(three, kTransferred) == Names{"/box/in", "/box/_condor_stdout", "/box/_condor_stderr"});
  CHECK(streams(three, kInPlace) == Names{"/home/work/d/in", "/home/work/d/out", "/logs/err"});
  CHECK(streams(R"(Out = "x"; Err = "x")", kTransferred) ==
        Names{"/dev/null", "/box/_condor_stdout", "/box/_condor_stdout"});
  CHECK(streams(R"(In = "/dev/null"; Out = "/dev/null")", kTransferred) == Names(3, "/dev/null"));
  CHECK(command_of(R"(Out = "d/kept")").output == "/box/kept");
  CHECK(!command_of("").append_output);
  CHECK(command_of("EraseOutputAndErrorOnRestart = false").append_output);
}

TEST_CASE("signals come as names or numbers") {
  const KillSignals signals =
      kill_signals(ad_of(R"(KillSig = "SIGUSR1"; RemoveKillSig = 2; HoldKillSig = "quit")"));
  CHECK(signals.vacate == SIGUSR1);
  CHECK(signals.remove == SIGINT);
  CHECK(signals.hold == SIGQUIT);
  for (const char* bad : {"KillSig = 0", "KillSig = -9", "KillSig = 4294967305", "KillSig = \"SIG\"", ""}) {
    CHECK(kill_signals(ad_of(bad)).vacate == SIGTERM);
  }
  CHECK(command_of("CoreSize = -1").core_size == -1);
}

TEST_CASE("a job that cannot be started is held with a reason") {
  CHECK(std::get<Hold>(try_command(R"(Arguments = "'a")")) ==
        Hold{6, EINVAL, "Cannot start the job: bad arguments: the quote at character 1 is never closed"});
  CHECK(std::get<Hold>(try_command(R"(Environment = "A")")).reason.ends_with("'A' lacks '=' and a value"));
  CHECK(std::get<Hold>(try_command("Cmd = undefined")).code == 6);
  CHECK(std::get<Hold>(try_command(R"(Iwd = "work")", kInPlace)).code == 6);

  const JobCommand command = command_of(R"(Args = "a\nb"; In = "in")");
  CHECK(start_failure(command, StartStep::input, ENOENT) ==
        Hold{8, ENOENT, "Failed to open '/box/in' as standard input: No such file or directory (errno 2)"});
  CHECK(start_failure(command, StartStep::output, EACCES).code == 7);
  CHECK(start_failure(command, StartStep::error, EACCES).code == 7);
  CHECK(start_failure(command, StartStep::working_folder, ENOENT).code == 6);
  CHECK(start_failure(command, StartStep::exec, EACCES) ==
        Hold{6, EACCES, "Failed to execute '/box/run' with arguments a b: Permission denied (errno 13)"});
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
