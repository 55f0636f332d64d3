// Sites extend these macros and read the resulting ads, so the names and the shape of each expression are
// HTCondor's. Knobs of other daemons are left out. Templates named Agent... are parts that several share.
#include "slots/config/template_table.h"

namespace startd::config {
namespace {

constexpr Template kTemplates[] = {
    {"ROLE:Execute", "DAEMON_LIST = $(DAEMON_LIST) STARTD"},
    {"ROLE:Submit", "DAEMON_LIST = $(DAEMON_LIST) SCHEDD"},
    {"ROLE:CentralManager", "DAEMON_LIST = $(DAEMON_LIST) COLLECTOR NEGOTIATOR"},
    {"ROLE:Personal", R"(
        DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR STARTD SCHEDD
        RUNBENCHMARKS = 0
        CONDOR_HOST = 127.0.0.1
        COLLECTOR_HOST = $(CONDOR_HOST):0)"},
    {"ROLE:get_htcondor_execute", "use SECURITY : get_htcondor_idtokens\n use ROLE : Execute"},
    {"ROLE:get_htcondor_submit", "use SECURITY : get_htcondor_idtokens\n use ROLE : Submit"},
    {"ROLE:get_htcondor_central_manager", "use SECURITY : get_htcondor_idtokens\n use ROLE : CentralManager"},

    {"SECURITY:With_Authentication", R"(
        SEC_DEFAULT_AUTHENTICATION = required
        SEC_DEFAULT_INTEGRITY = required)"},
    {"SECURITY:Strong", "use SECURITY : With_Authentication\n SEC_DEFAULT_ENCRYPTION = required"},
    {"SECURITY:FIPS", "use SECURITY : Strong\n SEC_DEFAULT_CRYPTO_METHODS = AES,3DES\n FIPS = True"},
    {"SECURITY:Recommended", "use SECURITY : Recommended_v24_0($(1+))"},
    {"SECURITY:Recommended_v24_0", R"(
        use SECURITY : AgentRoles($(1:condor)@* condor@password, $(2:root@*) $(3+))
        SEC_CLIENT_AUTHENTICATION = OPTIONAL
        SECURITY_MODEL = 24.0)"},
    {"SECURITY:Recommended_v9_0", R"(
        use SECURITY : AgentRoles($(1:condor)@* condor_pool@*, $(2:root@*) $(3+))
        SEC_READ_ENCRYPTION = OPTIONAL
        SEC_READ_INTEGRITY = OPTIONAL
        SECURITY_MODEL = 9.0)"},
    // The identities of the pool's daemons, then those of its administrators.
    {"SECURITY:AgentRoles", R"(
        use SECURITY : Strong
        SEC_READ_AUTHENTICATION = OPTIONAL
        ALLOW_READ = *
        ALLOW_WRITE = *
        ALLOW_DAEMON = $(1)
        ALLOW_NEGOTIATOR = $(1)
        ALLOW_ADMINISTRATOR = $(1) $(2+))"},
    {"SECURITY:get_htcondor_idtokens", R"(
        use SECURITY : Recommended
        TRUST_DOMAIN = $(CONDOR_HOST)
        SEC_CLIENT_AUTHENTICATION_METHODS = $(SEC_DEFAULT_AUTHENTICATION_METHODS),ANONYMOUS
        SEC_READ_AUTHENTICATION_METHODS = $(SEC_DEFAULT_AUTHENTICATION_METHODS),ANONYMOUS)"},
    {"SECURITY:User_Based", R"(
        if $(CondorIsAdmin)
          use SECURITY : Recommended
        else
          use SECURITY : Recommended($(USERNAME))
          ALLOW_WRITE = $(USERNAME)@$(UID_DOMAIN)
        endif)"},
    {"SECURITY:Host_Based", R"(
        LEGACY_ALLOW_SEMANTICS = TRUE
        ALLOW_READ = *
        ALLOW_READ_STARTD = $(ALLOW_READ) $(FLOCK_FROM)
        ALLOW_WRITE = $(FULL_HOSTNAME) $(IPV4_ADDRESS) $(IPV6_ADDRESS)
        ALLOW_WRITE_STARTD = $(ALLOW_WRITE) $(FLOCK_FROM)
        ALLOW_DAEMON = $(FULL_HOSTNAME) $(IPV4_ADDRESS) $(IPV6_ADDRESS)
        ALLOW_NEGOTIATOR = $(CONDOR_HOST)
        ALLOW_ADMINISTRATOR = $(CONDOR_HOST))"},

    {"FEATURE:PartitionableSlot", R"(
        SLOT_TYPE_$(1:1) = $(2+:100%)
        SLOT_TYPE_$(1:1)_PARTITIONABLE = true
        NUM_SLOTS_TYPE_$(1:1) = 1)"},
    {"FEATURE:StaticSlots", R"(
        SLOT_TYPE_$(1:1) = $(3+)
        SLOT_TYPE_$(1:1)_PARTITIONABLE = false
        NUM_SLOTS_TYPE_$(1:1) = $(2:$(NUM_CPUS)))"},
    {"FEATURE:GPUs", R"(
        MACHINE_RESOURCE_INVENTORY_GPUs = $(LIBEXEC)/condor_gpu_discovery $(1) -properties $(GPU_DISCOVERY_EXTRA)
        ENVIRONMENT_FOR_AssignedGPUs = GPU_DEVICE_ORDINAL=/(CUDA|OCL)//  CUDA_VISIBLE_DEVICES=/CUDA//
        ENVIRONMENT_VALUE_FOR_UnAssignedGPUs = 10000
        use FEATURE : GPUsMonitor)"},
    // HTCondor's own monitor is never started, since the agent measures GPUs itself.
    {"FEATURE:GPUsMonitor", R"(
        GPU_MONITOR = $(GPU_MONITOR:$(LIBEXEC)/condor_gpu_utilization)
        use FEATURE : Monitor(GPUs, WaitForExit, 300, $(GPU_MONITOR), SUM:GPUs, PEAK:GPUsMemory)
        STARTD_CRON_GPUs_MONITOR_CONDITION = TotalGPUs > 0)"},
    {"FEATURE:Monitor", R"(
        use FEATURE : AgentCronJob(STARTD_CRON, $(1)_MONITOR, $(2), $(4))
        STARTD_CRON_$(1)_MONITOR_PERIOD = $(3)
        STARTD_CRON_$(1)_MONITOR_METRICS = $(5+))",
     5},

    // The knobs' prefix, the job's name, its mode, its program and perhaps its arguments.
    {"FEATURE:AgentCronJob", R"(
        $(1)_JOBLIST = $($(1)_JOBLIST) $(2)
        $(1)_$(2)_MODE = $(3)
        $(1)_$(2)_EXECUTABLE = $(4)
        if $(5?)
          $(1)_$(2)_ARGS = $(5)
        endif)"},
    {"FEATURE:OneShotCronHook", R"(
        use FEATURE : AgentCronJob($(1), $(2), OneShot, $(3+))
        $(1)_$(2)_RECONFIG_RERUN = true
        $(1)_$(2)_KILL = true)",
     3},
    {"FEATURE:PeriodicCronHook", R"(
        use FEATURE : AgentCronJob($(1), $(2), Periodic, $(4+))
        $(1)_$(2)_PERIOD = $(3))",
     4},
    {"FEATURE:ContinuousCronHook", R"(
        use FEATURE : AgentCronJob($(1), $(2), WaitForExit, $(3+))
        $(1)_$(2)_PERIOD = 0)",
     3},
    {"FEATURE:StartdCronOneShot", "use FEATURE : OneShotCronHook(STARTD_CRON, $(1+))", 2},
    {"FEATURE:StartdCronPeriodic", "use FEATURE : PeriodicCronHook(STARTD_CRON, $(1+))", 3},
    {"FEATURE:StartdCronContinuous", "use FEATURE : ContinuousCronHook(STARTD_CRON, $(1+))", 2},
    {"FEATURE:CommonCloudAttributesAWS", R"(
        STARTD_CRON_cloud_PREFIX = Cloud
        use FEATURE : StartdCronOneShot(cloud, $(LIBEXEC)/common-cloud-attributes-aws.py, $(1+)))"},
    {"FEATURE:CommonCloudAttributesGoogle", R"(
        STARTD_CRON_cloud_PREFIX = Cloud
        use FEATURE : StartdCronOneShot(cloud, $(LIBEXEC)/common-cloud-attributes-google.py, $(1+)))"},

    // These four only set what `agent config --check` reports as not honoured.
    {"FEATURE:Remote_Runtime_Config", "ENABLE_RUNTIME_CONFIG = True"},
    {"FEATURE:Remote_Config", "ENABLE_RUNTIME_CONFIG = True\n ENABLE_PERSISTENT_CONFIG = True"},
    {"FEATURE:PelicanCache", "PELICANCACHE = /usr/bin/pelican"},
    {"FEATURE:KRB", "SEC_CREDENTIAL_DIRECTORY_KRB = /var/lib/condor/krb_credentials"},

    {"POLICY:Always_Run_Jobs", R"(
        use FEATURE : AgentNeverSuspend
        START = True
        PREEMPT = False
        MaxJobRetirementTime = 2147483647
        CLAIM_WORKLIFE = 1200)"},
    {"FEATURE:AgentNeverSuspend", R"(
        WANT_SUSPEND = False
        SUSPEND = False
        CONTINUE = True
        WANT_VACATE = True
        KILL = False)"},

    // The argument names a macro that holds the condition.
    {"POLICY:Preempt_If", R"(
        PREEMPT = $($(1)) || $(PREEMPT:False)
        WANT_SUSPEND = $($(1)) =!= true && $(WANT_SUSPEND:True)
        MAXJOBRETIREMENTTIME = ifThenElse($($(1)), -1, $(MAXJOBRETIREMENTTIME:0)))",
     1},
    {"POLICY:Want_Hold_If", R"x(
        use POLICY : Preempt_If($(1))
        WANT_HOLD_REASON = ifThenElse($($(1)), "$(3+)", $(WANT_HOLD_REASON:UNDEFINED))
        WANT_HOLD_SUBCODE = ifThenElse($($(1)), $(2), $(WANT_HOLD_SUBCODE:UNDEFINED))
        if ! defined WANT_HOLD
          WANT_HOLD = (JobUniverse != 1 && $($(1)))
        else
          WANT_HOLD = (JobUniverse != 1 && $($(1))) || $(WANT_HOLD)
        endif)x",
     3},
    {"POLICY:Limit_Job_Runtimes", R"(
        MAX_JOB_RUNTIME = $(1:24*3600)
        PREEMPT = (Activity == "Busy") && ((time() - EnteredCurrentActivity) > $(MAX_JOB_RUNTIME))
        MaxJobRetirementTime = $(MAX_JOB_RUNTIME) + 120)"},
    // The macro to define, and the limit.
    {"FEATURE:AgentRuntimeExceeds", R"(
        MAX_JOB_RUNTIME = $(2:24*3600)
        $(1) = (JobState == "Running") && ((time() - JobCurrentStartDate) > $(MAX_JOB_RUNTIME)))"},
    {"POLICY:Preempt_If_Runtime_Exceeds", R"(
        use FEATURE : AgentRuntimeExceeds(PREEMPT_RUNTIME_EXCEEDS, $(1))
        use POLICY : Preempt_If(PREEMPT_RUNTIME_EXCEEDS))"},
    {"POLICY:Hold_If_Runtime_Exceeds", R"(
        use FEATURE : AgentRuntimeExceeds(HOLD_RUNTIME_EXCEEDS, $(1))
        HOLD_REASON_RUNTIME_EXCEEDS = runtime exceeded maximum ($(MAX_JOB_RUNTIME) seconds)
        use POLICY : Want_Hold_If(HOLD_RUNTIME_EXCEEDS, $(HOLD_SUBCODE_RUNTIME_EXCEEDS:103), \
                                  $(HOLD_REASON_RUNTIME_EXCEEDS)))"},
    // HTCondor estimates CpusUsage from the load here. A busy slot of ours has the measured value already.
    {"POLICY:Startd_Publish_CpusUsage"},
    {"FEATURE:AgentCpusExceeded", R"(
        CPU_EXCEEDED = (CpusUsage =!= UNDEFINED && CpusUsage > Cpus + 0.8))"},
    {"POLICY:Preempt_If_Cpus_Exceeded",
     "use FEATURE : AgentCpusExceeded\n use POLICY : Preempt_If(CPU_EXCEEDED)"},
    {"POLICY:Hold_If_Cpus_Exceeded", R"(
        use FEATURE : AgentCpusExceeded
        HOLD_REASON_CPU_EXCEEDED = CPU usage exceeded request_cpus
        use POLICY : Want_Hold_If(CPU_EXCEEDED, $(HOLD_SUBCODE_CPU_EXCEEDED:101), $(HOLD_REASON_CPU_EXCEEDED)))"},
    // The resource: Memory or Disk.
    {"FEATURE:AgentResourceExceeded",
     "$(1)_EXCEEDED = (JobUniverse != 13 && $(1)Usage =!= UNDEFINED && $(1)Usage > $(1))"},
    {"POLICY:Preempt_If_Memory_Exceeded",
     "use FEATURE : AgentResourceExceeded(Memory)\n use POLICY : Preempt_If(MEMORY_EXCEEDED)"},
    {"POLICY:Preempt_If_Disk_Exceeded",
     "use FEATURE : AgentResourceExceeded(Disk)\n use POLICY : Preempt_If(DISK_EXCEEDED)"},
    {"POLICY:Hold_If_Memory_Exceeded", R"(
        use FEATURE : AgentResourceExceeded(Memory)
        HOLD_REASON_MEMORY_EXCEEDED = memory usage exceeded request_memory
        use POLICY : Want_Hold_If(MEMORY_EXCEEDED, $(HOLD_SUBCODE_MEMORY_EXCEEDED:102), \
                                  $(HOLD_REASON_MEMORY_EXCEEDED)))"},
    {"POLICY:Hold_If_Disk_Exceeded", R"(
        use FEATURE : AgentResourceExceeded(Disk)
        HOLD_REASON_DISK_EXCEEDED = disk usage exceeded allocated disk
        use POLICY : Want_Hold_If(DISK_EXCEEDED, $(HOLD_SUBCODE_DISK_EXCEEDED:104), $(HOLD_REASON_DISK_EXCEEDED)))"},

    {"FEATURE:AgentOwnerLoad", R"(
        NonCondorLoadAvg = (LoadAvg - CondorLoadAvg)
        CpuIdle = ($(NonCondorLoadAvg) <= $(BackgroundLoad))
        CpuBusy = ($(NonCondorLoadAvg) >= $(HighLoad)))"},
    {"FEATURE:Policy_Expr_Fragments", R"(
        use FEATURE : AgentOwnerLoad
        ConsoleBusy = (ConsoleIdle < $(MINUTE))
        KeyboardBusy = (KeyboardIdle < $(MINUTE))
        KeyboardNotBusy = ($(KeyboardBusy) == False)
        MachineBusy = ($(CpuBusy) || $(KeyboardBusy))
        JustCPU = ($(CpuBusy) && $(KeyboardNotBusy))
        ActivationTimer = ifThenElse(JobStart =!= UNDEFINED, (time() - JobStart), 0)
        LastCkpt = (time() - LastPeriodicCheckpoint)
        PolicyExprFragments = 1)"},
    {"FEATURE:AgentYieldToOwner", R"(
        IS_OWNER = (START =?= False)
        SLOTS_CONNECTED_TO_CONSOLE = 1000000
        SLOTS_CONNECTED_TO_KEYBOARD = 1000000
        MaxJobRetirementTime = 0
        CLAIM_WORKLIFE =)"},
    // The argument goes before the name of each policy knob. It may be absent.
    {"FEATURE:AgentSuspendForOwner", R"(
        if ! defined PolicyExprFragments
          use FEATURE : Policy_Expr_Fragments
        endif
        STARTD_LATCH_EXPRS = $(STARTD_LATCH_EXPRS) CpuBusy
        CpuBusyTimer = ifThenElse(CpuBusyValue is 1, time() - CpuBusyTime, 0)
        $(1)START = ((KeyboardIdle > $(StartIdleTime)) && \
                     ($(CpuIdle) || (State != "Unclaimed" && State != "Owner")))
        $(1)WANT_SUSPEND = ($(SmallJob) || $(KeyboardNotBusy) || $(IsVanilla)) && ($(SUSPEND))
        $(1)SUSPEND = ($(KeyboardBusy) || (($(CpuBusyTimer) > 120) && $(ActivationTimer) > 90))
        $(1)CONTINUE = ($(CpuIdle) && ($(ActivityTimer) > 10) && (KeyboardIdle > $(ContinueIdleTime)))
        $(1)PREEMPT = (((Activity == "Suspended") && ($(ActivityTimer) > $(MaxSuspendTime))) || \
                       (SUSPEND && (WANT_SUSPEND == False)))
        $(1)WANT_VACATE = $(ActivationTimer) > 600 || $(IsVanilla)
        $(1)KILL = False)"},
    {"POLICY:Desktop", "use FEATURE : AgentSuspendForOwner AgentYieldToOwner"},
    {"FEATURE:UWCS_Desktop_Policy_Values", R"(
        use FEATURE : AgentSuspendForOwner(UWCS_)
        UWCS_SUSPEND = ($(KeyboardBusy) || (($(CpuBusyTimer) > 2 * $(MINUTE)) && $(ActivationTimer) > 90))
        UWCS_WANT_VACATE = ($(ActivationTimer) > 10 * $(MINUTE) || $(IsVanilla))
        UWCS_MaxJobRetirementTime = 0)"},
    {"POLICY:UWCS_Desktop", R"(
        use FEATURE : UWCS_Desktop_Policy_Values
        IS_OWNER = (START =?= False)
        SLOTS_CONNECTED_TO_KEYBOARD = 1024*1024
        START = $(UWCS_START)
        WANT_SUSPEND = $(UWCS_WANT_SUSPEND)
        SUSPEND = $(UWCS_SUSPEND)
        CONTINUE = $(UWCS_CONTINUE)
        PREEMPT = $(UWCS_PREEMPT)
        WANT_VACATE = $(UWCS_WANT_VACATE)
        KILL = $(UWCS_KILL)
        MaxJobRetirementTime = $(UWCS_MaxJobRetirementTime)
        CLAIM_WORKLIFE = $(UWCS_CLAIM_WORKLIFE))"},
    {"FEATURE:TestingMode_Policy_Values", R"(
        TESTINGMODE_START = True
        TESTINGMODE_WANT_SUSPEND = False
        TESTINGMODE_SUSPEND = False
        TESTINGMODE_CONTINUE = True
        TESTINGMODE_PREEMPT = False
        TESTINGMODE_WANT_VACATE = True
        TESTINGMODE_KILL = False
        TESTINGMODE_CLAIM_WORKLIFE = 1200)"},
    // The hours at which work begins and ends, and perhaps the first and last day of the working week.
    {"FEATURE:Policy_Hours_To_Start", R"(
        WorkdayBeginHour = $(1:8)
        WorkdayEndHour = $(2:12+5)
        WorkdayEndMinute = ($(WorkdayEndHour))*60 + 0.5
        WorkdayBeginMinuteStopJobs = ($(WorkdayBeginHour))*60 - 9.5
        WorkdayBeginMinuteStartJobs = ($(WorkdayBeginHour))*60 - 29.5
        NoJobsHours = ClockMin > $INT(WorkdayBeginMinuteStopJobs) && ClockMin < $INT(WorkdayEndMinute)
        RunJobsHours = ClockMin < $INT(WorkdayBeginMinuteStartJobs) || ClockMin > $INT(WorkdayEndMinute)
        if $(3?)
          WorkweekFirstDay = $(3)
          WorkweekLastDay = $(4:5)
          IsWorkday = ClockDay >= $INT(WorkweekFirstDay) && ClockDay <= $INT(WorkweekLastDay)
          IsWeekend = ClockDay < $INT(WorkweekFirstDay) || ClockDay > $INT(WorkweekLastDay)
          NoJobsHours = ($(IsWorkday) && $(NoJobsHours))
          RunJobsHours = ($(IsWeekend) || $(RunJobsHours))
        else
          NoJobsHours = ($(NoJobsHours))
          RunJobsHours = ($(RunJobsHours))
        endif)"},
    {"FEATURE:AgentEvictForOwner", R"(
        use FEATURE : AgentOwnerLoad AgentNeverSuspend AgentYieldToOwner
        STARTD_LATCH_EXPRS = $(STARTD_LATCH_EXPRS) CpuBusy
        CpuBusyTimer = (CpuBusyValue * (time() - CpuBusyTime)))"},
    {"POLICY:Desktop_Hours", R"(
        use FEATURE : AgentEvictForOwner Policy_Hours_To_Start($(1+))
        START = $(RunJobsHours)
        PREEMPT = $(NoJobsHours))"},
    {"POLICY:Desktop_Idle", R"(
        use FEATURE : AgentEvictForOwner
        PreemptCpuBusyTime = 120
        PreemptKeyboardIdleTime = 60
        START = (KeyboardIdle > $(StartIdleTime)) && $(CpuIdle)
        PREEMPT = (KeyboardIdle < $(PreemptKeyboardIdleTime)) || ($(CpuBusyTimer) > $(PreemptCpuBusyTime))
        if $(1?)
          use FEATURE : Policy_Hours_To_Start($(1+))
        endif
        if defined RunJobsHours
          START = ($(START)) || ($(RunJobsHours))
        endif
        if defined NoJobsHours
          PREEMPT = ($(PREEMPT)) && ($(NoJobsHours))
        endif)"},

    {"EXPERIMENTAL:CollectorNode"},
    {"EXPERIMENTAL:HAD"},
    {"EXPERIMENTAL:HADFixedPort"},
    {"EXPERIMENTAL:HADReplication"},
    {"EXPERIMENTAL:HADSharedPort"},
    {"FEATURE:Adstash"},
    {"FEATURE:AssignAccountingGroup"},
    {"FEATURE:ChildCollector"},
    {"FEATURE:DefaultCheckpointDestination"},
    {"FEATURE:Ganglia"},
    {"FEATURE:HPC_Annex"},
    {"FEATURE:JobsHaveInstanceIDs"},
    {"FEATURE:OAuth"},
    {"FEATURE:PelicanRetryPolicy"},
    {"FEATURE:ScheddCronContinuous"},
    {"FEATURE:ScheddCronOneShot"},
    {"FEATURE:ScheddCronPeriodic"},
    {"FEATURE:ScheddUserMapFile"},
    {"FEATURE:SetJobAttrFromUserMap"},
    {"FEATURE:VMware"},
    {"POLICY:OnlyRegisteredCheckpointDestinations"},
};

}  // namespace

std::span<const Template> template_table() { return kTemplates; }

}  // namespace startd::config
