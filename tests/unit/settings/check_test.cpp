#include "slots/settings/check.h"

#include "probes/base/files.h"
#include "slots/settings/reference.h"
#include "tests/unit/settings/fixture.h"

namespace startd::config {
namespace {

struct CheckedSite : Site {
  std::string shown(const std::vector<Finding>& findings) const {
    StringList lines;
    for (const Finding& finding : findings) lines.push_back(relative(finding.describe()));
    return join(lines, "\n");
  }
  std::string report(std::string_view text) { return shown(check(config(text))); }
};

}  // namespace

TEST_CASE_METHOD(CheckedSite, "likely typos get a suggestion") {
  const std::string site =
      "\nSTARTD_ATTRS = HasCvmfs\nHasCvmfs = true\nMACHINE_RESOURCE_Matlab = 1\n"
      "use FEATURE : StartdCronOneShot(probe, /bin/x)";
  const std::pair<std::string_view, std::string_view> typos[] = {
      {"NUM_CPU", "NUM_CPUS"},
      {"NUMCPUS", "NUM_CPUS"},
      {"STRAT", "START"},
      {"COUNT_HYPERTHREADED_CPUS", "COUNT_HYPERTHREAD_CPUS"},
      {"MAX_JOB_RETIREMENT_TIME", "MAXJOBRETIREMENTTIME"},
      {"SLOT_TYPE_3_PARTIONABLE", "SLOT_TYPE_3_PARTITIONABLE"},
      {"NUM_SLOT_TYPE_12", "NUM_SLOTS_TYPE_12"},
      {"SLOT_2_USER", "SLOT2_USER"},
      {"SLOT2_HasCvmsf", "SLOT2_HasCvmfs"},
      {"STARTD.MEMROY", "STARTD.MEMORY"},
      {"STARD.MEMORY", "STARTD.MEMORY"},
      {"COLLECTOR_HOTS", "COLLECTOR_HOST"},
      {"DENY_WRTIE", "DENY_WRITE"},
      {"CONSUMPTION_POLCY", "CONSUMPTION_POLICY"},
      {"CONSUMPTION_Matlba", "CONSUMPTION_Matlab"},
      {"MACHINE_RESOURCES_Fpga", "MACHINE_RESOURCE_Fpga"},
      {"STARTD_CRON_probe_PERIODE", "STARTD_CRON_probe_PERIOD"},
      {"SEC_DEFAULT_ENCRYPTON", "SEC_DEFAULT_ENCRYPTION"},
      {"ENCRYPT_EXECUTE_DIRECTRY", "ENCRYPT_EXECUTE_DIRECTORY"},
  };
  for (const auto& [written, meant] : typos) {
    CHECK(report(fmt::format("{} = 1{}", written, site)) ==
          fmt::format("main.conf:1: warning: {} has no effect; did you mean {}?", written, meant));
  }
  CHECK(mentions(report("STARTD_ATTR = $(STARTD_ATTR) A"), "did you mean STARTD_ATTRS?"));
  CHECK(mentions(report("NUM_CPUS = 1$(DETECTED_CPU)"),
                 "$(DETECTED_CPU) is not defined; did you mean $(DETECTED_CPUS)?"));
}

TEST_CASE_METHOD(CheckedSite, "other daemons' knobs and the site's own macros raise nothing") {
  CHECK(
      report("SCHEDD_INTERVAL = 5\nNEGOTIATOR.NUM_CPU = x\nMAX_JOBS_RUNNING = 9\nALLOW_WRITE_COLLECTOR = *\n"
             "SCHEDD_ATTRS = A\nSCHEDD_CRON_JOBLIST = a\nMAX_STARTER_LOG = 1\nSHADOW_RENICE_INCREMENT = 1\n"
             ""
             "use ROLE : Submit, CentralManager\nuse FEATURE : AssignAccountingGroup(map)\n"
             "DAEMON_LIST = MASTER STARTD\nENABLE_BACKFILL = false\nBACKFILL_SYSTEM = "
             "BOINC\nLVM_BACKING_FILE = /a\n"
             "UPDATE_COLLECTOR_WITH_TCP = True\nMASTER_ATTRS = Pilot\nPilot = 1\nPROCD_DEBUG = 1\n"
             "NUM_GPUS = 2\nJAVA_MEM = 9\nMEMORY = $(NUM_GPUS) * $INT(JAVA_MEM)\n"
             "KIND = big\nSIZE_big = 3\nNUM_CPUS = $(SIZE_$(KIND))$(EXTRA)\n"
             "FLAG = 1\nELSEWHERE = 1\nif ! defined FLAG\nSTART = $(ELSEWHERE)\nendif\n"
             "SLOT2_STARTD_ATTRS = Rack\nSLOT2_Rack = 1\nENCRYPT_EXECUTE_DIRECTORY = false\nSINGULARITY_JOB "
             "= false")
          .empty());
}

TEST_CASE_METHOD(CheckedSite, "every bad value is reported once, in the order of the file") {
  CHECK(report("UPDATE_INTERVAL = 0\nNUM_CPUS = few\nSLOT_TYPE_1_RANK = 1\nSTARTD_ATTRS = Site\nSite = a b")
            .starts_with("main.conf:1: error: UPDATE_INTERVAL is '0', but it must be at least 1\n"
                         "main.conf:2: error: NUM_CPUS is 'few', which is not an integer\n"
                         "main.conf:5: error: Site is 'a b', which is not an expression"));
  CHECK(check(config("SLOT_TYPE_1_RANK = 1\nSLOT_TYPE_2_RANK = 1\nSTARTD_ATTRS = Site\nSite = a b")).size() ==
        1);
}

TEST_CASE_METHOD(CheckedSite, "what has no effect is explained") {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"DAEMON_LIST = MASTER STARTD MINE\nMINE = /bin/mine", "names MINE, which the agent does not start"},
      {"BACKFILL_SYSTEM = BOINC\nENABLE_BACKFILL = true", "BACKFILL_SYSTEM is not honoured"},
      {"HIBERNATE = isUndefined(State) ? false : 3", "HIBERNATE is not honoured"},
      {"CLAIM_PARTITIONABLE_LEFTOVERS = false", "CLAIM_PARTITIONABLE_LEFTOVERS is not honoured"},
      {"SLOT_TYPE_1.JOB_RENICE_INCREMNT = 1", "did you mean SLOT_TYPE_1.JOB_RENICE_INCREMENT?"},
      {"START = yes", "START uses yes, which is read as an attribute"},
      {"START = RecentJobStarts < 9", "RecentJobStarts, which the agent does not publish"},
      {"STARTD.DAEMON_SHUTDOWN = slot1_State == \"Owner\"", "STARTD_SLOT_ATTRS does not list it"},
      {"HIBERNATE = 3", "warning: HIBERNATE is not honoured"},
      {"SLOT2_CPU_AFFINITY = 1,2", "warning: SLOT2_CPU_AFFINITY is not honoured"},
      {"use FEATURE : GPUs(-divide 0)", "has no option '-divide 0'"},
      {"NUM_VIRTUAL_MACHINES = 2", "note: NUM_VIRTUAL_MACHINES is the old name of NUM_SLOTS"},
      {"STARTD_EXPRS = START", "note: STARTD_EXPRS is the old name of STARTD_ATTRS"},
      {"START = VirtualMachineID == 1", "write SlotID"},
      {"SLOT_TYPE_2 = 50%", "makes no slots without NUM_SLOTS_TYPE_2"},
      {"HasLustre = true", "STARTD_ATTRS does not list it"},
      {"STARTD_ATTRS = HasLustre", "'HasLustre' is listed for publishing, but not defined"},
      {"STARTD_CRON_a_EXECUTABLE = /bin/a", "a job that STARTD_CRON_JOBLIST lacks"},
      {"STARTD_CRON_JOBLIST = a", "STARTD_CRON_a_EXECUTABLE is not set; this cron job will not run"},
      {"CONDOR_HOST = cm # ours", "the text after # is part of CONDOR_HOST"},
      {"CONDOR_HOST = \"cm\"", "the quotes are part of CONDOR_HOST"},
      {"SLOT1_START = false", "set SLOT_TYPE_<N>_START, or test SlotID in START"},
      {"START += && A", "this line sets START and ignores '+'"},
      {"A = $(B)\nB = $(A)", "error: A: macros refer to each other in a circle"},
      {"SEC_DEFAULT_ENCRYPTION = NEVER", "always authenticates and encrypts"},
  };
  for (const auto& [text, message] : cases) {
    const std::string found = report(text);
    INFO(found);
    CHECK(found.starts_with("main.conf:1"));
    CHECK(mentions(found, message));
  }
}

TEST_CASE_METHOD(CheckedSite, "a security setting that we lack stops the daemon") {
  for (const std::string_view line : {
           "SEC_DEFAULT_AUTHENTICATION_METHODS = MUNGE, GSI",
           "SEC_CLIENT_AUTHENTICATION_METHODS = FS",
           "SEC_CLIENT_AUTHENTICATION_METHODS = FS, SSL",
           "SEC_DAEMON_AUTHENTICATION_METHODS_STARTD = FS_REMOTE",
           "SEC_DEFAULT_CRYPTO_METHODS = BLOWFISH",
           "SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION = false",
       }) {
    INFO(line);
    CHECK(mentions(relative(test::error_of(require_safe_to_serve(config(line)))), "main.conf:1: "));
  }
  CHECK(require_safe_to_serve(config("use SECURITY : get_htcondor_idtokens FIPS\nHIBERNATE = 3")));
  CHECK(require_safe_to_serve(config("SEC_DEFAULT_AUTHENTICATION_METHODS = SSL, idtokens")));
  CHECK(require_safe_to_serve(config("SEC_DEFAULT_AUTHENTICATION_METHODS = KERBEROS")));
}

TEST_CASE_METHOD(CheckedSite, "start-up mentions typos, old names and what was left out, and nothing else") {
  CHECK(shown(startup_warnings(
            config("NUM_CPU = 1\nVM1_USER = a\nHIBERNATE = 3\nUnused = 1\nSTARTD_CRON_JOBLIST = a"))) ==
        "main.conf:1: warning: NUM_CPU has no effect; did you mean NUM_CPUS?\n"
        "main.conf:2: note: VM1_USER is the old name of SLOT1_USER\n"
        "main.conf:5: warning: STARTD_CRON_a_EXECUTABLE is not set; this cron job will not run");
}

TEST_CASE("docs/admin/knobs.md is current") {
  INFO("run: build/bin/agent config --reference > docs/admin/knobs.md");
  CHECK((test::must(read_file(test::source_path("docs/admin/knobs.md"))) == knob_reference()));
}

}  // namespace startd::config
