#include "agent/job/features/wrapper.h"
#include "slots/settings/knob.h"
#include "tests/unit/settings/fixture.h"

namespace startd::config {
namespace {

std::string published(const SlotSettings& slot) {
  StringList lines;
  for (const auto& [name, expr] : slot.attributes) {
    if (name != "COLLECTOR_HOST_STRING") lines.push_back(name + "=" + expr.to_string());
  }
  return join(lines, " ");
}

}  // namespace

TEST_CASE_METHOD(Site, "an empty configuration gives a usable node outside any pool") {
  const Settings all = settings("");
  CHECK(all.hardware.num_cpus == 16);
  CHECK(!all.hardware.num_cpus_is_set);
  CHECK(!all.hardware.memory_mib);
  CHECK(all.hardware.detect_gpus);
  CHECK(all.sizing.types.empty());
  CHECK(all.sizing.untyped.partitionable);
  CHECK(all.sizing.untyped.name_prefix == "slot");
  CHECK(all.pool.collectors.empty());
  CHECK(all.pool.port == 9618);
  CHECK(all.daemon.execute.path == "/var/lib/startd-agent/execute");
  CHECK(!all.daemon.execute.is_set);
  CHECK(all.daemon.max_log_bytes == 10 * kMiB);
  CHECK(all.any_slot.policy.start.to_string() == "true");
  CHECK(all.any_slot.policy.machine_max_vacate_time.to_string() == "10 * 60");
}

TEST_CASE("no knob is in the table twice, and each has its help") {
  NameSet names;
  for (const KnobSection& section : knob_sections()) {
    for (const Knob& knob : section.knobs) {
      INFO(knob.name);
      CHECK(names.emplace(knob.name).second);
      CHECK(knob.help.ends_with('.'));
    }
  }
}

TEST_CASE_METHOD(Site, "numbers are expressions, and sizes may have units") {
  CHECK(settings("NUM_CPUS = $(DETECTED_CPUS) * 1.3").hardware.num_cpus == 20);
  CHECK(settings("NUM_CPUS = 0").hardware.num_cpus == 16);
  CHECK(settings("NUM_CPUS = 32\nMAX_NUM_CPUS = 6").hardware.num_cpus == 6);
  CHECK(settings("MEMORY = 96 * 1024").hardware.memory_mib == 98304);
  CHECK(settings("MEMORY = 1.5 GB").hardware.memory_mib == 1536);
  CHECK(settings("DISK = 2T").hardware.disk_kib == 2 * kGiB);
  CHECK(settings("MAX_STARTD_LOG = 1 day").daemon.max_log_bytes == 10 * kMiB);
  CHECK(settings("ENABLE_IPV6 = No").pool.ipv6 == Switch::off);
  CHECK(settings("SLOT_LAYOUT = NUMA").sizing.slot_layout == SlotDomain::numa);
}

TEST_CASE_METHOD(Site, "a bad value is named with its file and line") {
  CHECK(compile_error("\nNUM_CPUS = 6 # two spare") ==
        "main.conf:2: NUM_CPUS is '6 # two spare', which is not an integer; a comment must have a line of "
        "its own");
  CHECK(compile_error("NUM_CPUS = -1") == "main.conf:1: NUM_CPUS is '-1', but it must be at least 0");
  CHECK(compile_error("SHARED_PORT_PORT = 70000").ends_with("but it must be at most 65535"));
  CHECK(compile_error("LEND_IDLE_CPUS = maybe").ends_with("neither true nor false"));
  CHECK(compile_error("SLOT_LAYOUT = core").ends_with("not one of machine, socket, numa, l3, kind"));
  CHECK(compile_error("START = Owner == \u201Cme\u201D")
            .ends_with("look for a typographic quote, dash or space"));
  CHECK(compile_error("SLOT_TYPE_9_START = (")
            .starts_with("main.conf:1: SLOT_TYPE_9_START is '(', which is not an expression"));
  CHECK(compile_error("MaxVacateTime = (").starts_with("main.conf:1: MachineMaxVacateTime is '('"));
  CHECK(compile_error("CONDOR_IDS = condor").ends_with("which is not uid.gid"));
  CHECK(compile_error("MACHINE_RESOURCE_Memory = 4").ends_with("cannot be the name of a custom resource"));
  CHECK(compile_error("OVERSUBSCRIPTION_FACTOR = 0.5").ends_with("not a number of at least 1"));
  sources.overrides = {"MEMORY=lots"};
  CHECK(compile_error("").starts_with("-D option: MEMORY is 'lots'"));
}

TEST_CASE_METHOD(Site, "an empty value means none where that makes sense, and otherwise the default") {
  const Settings all = settings(
      "CLAIM_WORKLIFE =\nBASE_CGROUP =\nMOUNT_UNDER_SCRATCH =\nSTART =\nUPDATE_INTERVAL =\nUID_DOMAIN =");
  CHECK(!all.any_slot.policy.claim_worklife);
  CHECK(all.jobs.base_cgroup.empty());
  CHECK(!all.jobs.mount_under_scratch);
  CHECK(all.any_slot.policy.start.to_string() == "true");
  CHECK(all.timing.update_interval == 300);
  CHECK(all.jobs.uid_domain == "node7.example.org");
}

TEST_CASE_METHOD(Site, "the slot's override wins over its type's, and that over the plain knob") {
  const Settings all = settings(
      "START = A\nSLOT_TYPE_2_START = B\nSLOT3_START = C\nSLOT3_KILL = C\nSLOT3_EXECUTE = /fast\n"
      "PREEMPT = P\nPREEMPT_VANILLA = V\nSLOT_TYPE_2_CONSUMPTION_CPUS = 2\n"
      "STARTD_ATTRS = Rack Tier\nRack = 1\nTier = 1\nSLOT_TYPE_2_Tier =\nSLOT3_Rack = 3\n"
      "SLOT_TYPE_2_STARTD_ATTRS = Big\nBig = true\nSLOT4_Tier = 4");
  CHECK(all.for_slot(1, 1).policy.start.to_string() == "A");
  CHECK(all.for_slot(2, 2).policy.start.to_string() == "B");
  CHECK(all.for_slot(3, 2).policy.start.to_string() == "B");
  CHECK(all.for_slot(3, 2).policy.kill.to_string() == "false");
  CHECK(all.for_slot(30, 20).policy.start.to_string() == "A");
  CHECK(all.for_slot(3, 2).policy.preempt.to_string() == "V");
  CHECK(all.for_slot(3, 2).execute == "/fast");
  CHECK(all.for_slot(2, 2).consumption.at("cpus").to_string() == "2");
  CHECK(published(all.for_slot(1, 1)) == "Rack=1 Tier=1");
  CHECK(published(all.for_slot(3, 2)) == "Rack=3 Big=true");
  CHECK(published(all.for_slot(4, 2)) == "Rack=1 Tier=4 Big=true");
}

TEST_CASE_METHOD(Site,
                 "as in HTCondor, one slot has its own policy only where it is published, and never START") {
  const SlotSettings slot =
      settings("STARTD_ATTRS = START RANK\nSLOT1_START = false\nSLOT1_RANK = 7").for_slot(1, 0);
  CHECK(slot.policy.rank.to_string() == "7");
  CHECK(slot.policy.start.to_string() == "true");
  CHECK(published(slot) == "START=true RANK=7");
}

TEST_CASE_METHOD(Site, "an attribute that does not parse is left out, as in HTCondor") {
  CHECK(published(settings("STARTD_ATTRS = A B\nA = two words\nB = 1").any_slot) == "B=1");
}

TEST_CASE_METHOD(Site, "slot users") {
  const Settings named = settings("SLOT1_USER = one\nSLOT1_2_USER = two");
  CHECK(named.for_slot(1, 0).user == "one");
  CHECK(named.slot_user(1, 2) == "two");
  CHECK(named.slot_user(1, 3) == "one");
  CHECK(named.slot_user(2, 0).empty());
  CHECK(settings("NOBODY_SLOT_USER = u_$(STARTER_SLOT_NAME)").slot_user(1, 7) == "u_slot1_7");
}

TEST_CASE_METHOD(Site, "old names are honoured unless the new one is set") {
  const Settings old = settings("NUM_VIRTUAL_MACHINES = 2\nVM2_USER = vm\nSTARTD_VM_EXPRS = State");
  CHECK(old.sizing.untyped.count == 2);
  CHECK(!old.sizing.untyped.partitionable);
  CHECK(old.slot_user(2, 0) == "vm");
  CHECK(old.sizing.slot_attrs == StringList{"State"});
  const Settings both = settings("NUM_SLOTS = 4\nNUM_VIRTUAL_MACHINES = 2");
  CHECK(both.sizing.untyped.count == 4);
  CHECK(both.sizing.untyped.partitionable);
}

TEST_CASE_METHOD(Site, "GPUs are searched for unless the site says what there is") {
  CHECK(settings("use FEATURE : GPUs(-extra)").hardware.detect_gpus);
  CHECK(settings("use FEATURE : GPUs").sizing.resources.at(0).inventory_command.empty());
  CHECK(settings("use FEATURE : GPUs").cron.jobs.empty());
  CHECK(settings("GPU_MONITOR = /opt/watch\nuse FEATURE : GPUs").cron.jobs.at(0).metrics ==
        StringList{"SUM:GPUs", "PEAK:GPUsMemory"});
  CHECK(settings("").sizing.resources.at(0).discovery_program.empty());
  CHECK(settings("STARTD_DETECT_GPUS = false").sizing.resources.empty());
  CHECK(!settings("MACHINE_RESOURCE_NAMES = Licence").hardware.detect_gpus);
  CHECK(!settings("MACHINE_RESOURCE_INVENTORY_GPUs = /opt/find").hardware.detect_gpus);
  const Settings listed = settings("machine_resource_gpus = A, B\nOFFLINE_MACHINE_RESOURCE_GPUS = B");
  CHECK(!listed.hardware.detect_gpus);
  REQUIRE(listed.sizing.resources.size() == 1);
  CHECK(listed.sizing.resources[0].name == "GPUs");
  CHECK(listed.sizing.resources[0].offline == "B");
  CHECK(listed.sizing.resources[0].unassigned_value == "10000");
}

TEST_CASE_METHOD(Site, "cron jobs are read, and a broken one is left out") {
  const Settings all = settings(
      "use FEATURE : StartdCronPeriodic(health, 5m, /bin/check, \"-v 'a b'\")\n"
      "STARTD_CRON_HEALTH_ENV = A=1;B=2\nSTARTD_CRON_HEALTH_SLOTS = 1, 3\n"
      "STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) noperiod HEALTH\nSTARTD_CRON_noperiod_EXECUTABLE = "
      "/bin/x");
  REQUIRE(all.cron.jobs.size() == 1);
  const CronJob& job = all.cron.jobs[0];
  CHECK(job.period == 300);
  CHECK(job.arguments == StringList{"-v", "a b"});
  CHECK(job.environment == StringList{"A=1", "B=2"});
  CHECK(job.slots == std::vector<int>{1, 3});
}

TEST_CASE_METHOD(Site, "the starter's prefix counts for the knobs of jobs only") {
  const Settings all =
      settings("STARTER.USER_JOB_WRAPPER = /w\nSTARTER.NUM_CPUS = 1\nMOUNT_UNDER_SCRATCH = /tmp,/x");
  CHECK(job::features::has_wrapper(all));
  CHECK(all.hardware.num_cpus == 16);
  CHECK(all.jobs.mount_under_scratch == classad::Expr("/tmp,/x"));
}

TEST_CASE_METHOD(Site, "a site's LOCAL_DIR moves the folders that it does not set") {
  const Settings all = settings("LOCAL_DIR = /site\nLOG = /logs");
  CHECK(all.daemon.execute.path == "/site/execute");
  CHECK(all.daemon.execute.is_set);
  CHECK(all.daemon.log.path == "/logs");
  CHECK(all.security.token_folder == "/site/tokens.d");
}

TEST_CASE_METHOD(Site, "access lists are never wider than the site wrote them") {
  CHECK(settings("").security.write.allow == StringList{"*"});
  CHECK(settings("ALLOW_WRITE = $(ALLOW_WRITE) a").security.write.allow == StringList{"a"});
  CHECK(settings("ALLOW_READ = a").security.write.allow.empty());
  CHECK(settings("ALLOW_WRITE =").security.write.allow.empty());
  CHECK(settings("ALLOW_WRITE = a\nALLOW_WRITE_STARTD = b").security.write.allow == StringList{"b"});
  CHECK(settings("ALLOW_DEFAULT = a").security.administrator.allow == StringList{"a"});
  CHECK(settings("DENY_DEFAULT = a").security.read.deny == StringList{"a"});
  CHECK(settings("DENY_WRITE = a\nLEGACY_ALLOW_SEMANTICS = true").security.daemon.deny == StringList{"a"});
  const Settings local_admin = settings("SEC_ADMINISTRATOR_AUTHENTICATION_METHODS = FS");
  CHECK(local_admin.security.administrator.methods == "FS");
  CHECK(local_admin.security.daemon.methods == "FS,IDTOKENS,KERBEROS,SCITOKENS,SSL");
}

}  // namespace startd::config
