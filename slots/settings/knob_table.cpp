// Every knob that the agent honours, but for those that only a job feature reads. compile(), check() and
// docs/admin/knobs.md all come from here.
#include <algorithm>
#include <array>

#include "slots/settings/knob.h"

namespace startd::config {
namespace {

using Syntax = KnobType::Syntax;

constexpr std::int64_t kHuge = std::int64_t{1} << 46;

constexpr KnobType kBoolean = {Syntax::boolean};
constexpr KnobType kCount = {Syntax::integer};
constexpr KnobType kPositive = {Syntax::integer, 1};
constexpr KnobType kPort = {Syntax::integer, 0, 65535};
constexpr KnobType kFactor = {Syntax::number, 1};
constexpr KnobType kSeconds = {Syntax::seconds};
constexpr KnobType kInterval = {Syntax::seconds, 1};
constexpr KnobType kMoment = {Syntax::integer, 0, kHuge};
constexpr KnobType kPeriod = {Syntax::period};
constexpr KnobType kBytes = {Syntax::size, 0, kHuge};
constexpr KnobType kKibibytes = {Syntax::size, 0, kHuge, kKiB};
constexpr KnobType kMebibytes = {Syntax::size, 0, kHuge, kMiB};
constexpr KnobType kReserve = {Syntax::size, -kHuge, kHuge, kMiB};
constexpr KnobType kText = {Syntax::text};
constexpr KnobType kClearableText = {Syntax::clearable_text};
constexpr KnobType kList = {Syntax::list};
constexpr KnobType kExpression = {Syntax::expression};
constexpr KnobType kTextOrExpression = {Syntax::text_or_expression};
constexpr KnobType kArguments = {Syntax::arguments};
constexpr KnobType kEnvironment = {Syntax::environment};

constexpr KnobType one_of(std::string_view choices) { return {.syntax = Syntax::choice, .choices = choices}; }
constexpr KnobDefault unseen(const char* text) { return {text, false}; }

#define FIELD(path) [](const KnobOwners& owners) -> KnobField { return &owners.path; }  // NOLINT
// clang-format off

constexpr Knob kHardwareKnobs[] = {
    {"COUNT_HYPERTHREAD_CPUS", kBoolean, "true", FIELD(all->hardware.count_hyperthreads),
     "True: one `Cpus` is a hardware thread. False: it is a core, and the job owns all its threads."},
    {"NUM_CPUS", kCount, "$(DETECTED_CPUS_LIMIT)", FIELD(all->hardware.num_cpus),
     "CPUs to offer. It may be more than there are; 0 means those detected."},
    {"MAX_NUM_CPUS", kCount, "", FIELD(all->hardware.max_num_cpus), "An upper bound on `NUM_CPUS`."},
    {"DETECTED_CPUS_LIMIT", kPositive, "$(DETECTED_CPUS)", FIELD(all->hardware.detected_cpus_limit),
     "Lowered by a CPU quota, `OMP_THREAD_LIMIT` or `SLURM_CPUS_ON_NODE`."},
    {"RESERVED_CPU_LIST", kText, "", FIELD(all->hardware.reserved_cpu_list),
     "CPUs kept for the system, such as `0-1,64`."},
    {"MEMORY", kMebibytes, "", FIELD(all->hardware.memory_mib), "Memory to offer, instead of that detected."},
    {"RESERVED_MEMORY", kReserve, "0", FIELD(all->hardware.reserved_memory_mib), "Taken off the memory."},
    {"DISK", kKibibytes, "", FIELD(all->hardware.disk_kib),
     "Disk to offer, instead of the free space in `EXECUTE`."},
    {"RESERVED_DISK", kReserve, "", FIELD(all->hardware.reserved_disk_mib), "Taken off the free disk space."},
    {"RUNBENCHMARKS", kExpression, "LastBenchmark == 0", FIELD(all->hardware.run_benchmarks),
     "When to measure `KFlops`."},
    {"STARTD_DETECT_GPUS", kClearableText, "-properties $(GPU_DISCOVERY_EXTRA)", nullptr,
     "The options of the search for GPUs. Empty or `false`: do not look."},
    {"GPU_DRIVER_TIMEOUT", {Syntax::seconds, 1, 3600}, "60", FIELD(all->hardware.gpu_driver_timeout),
     "A GPU whose driver takes longer over one call is taken off offer."},
    {"GPU_CHECK_INTERVAL", {Syntax::seconds, 1}, "300", FIELD(all->hardware.gpu_check_interval),
     "Between checks that each GPU still works."},
    {"MACHINE_RESOURCE_NAMES", kList, "", nullptr, "If set, only these custom resources count."},
    {"ARCH", kText, "", FIELD(all->platform.arch), "Replaces the detected `Arch`."},
    {"OPSYS", kText, "", FIELD(all->platform.opsys), "Replaces `OpSys`."},
    {"OPSYSLEGACY", kText, "", FIELD(all->platform.opsys_legacy), "Replaces `OpSysLegacy`."},
    {"OPSYSNAME", kText, "", FIELD(all->platform.opsys_name), "Replaces `OpSysName`."},
    {"OPSYSSHORTNAME", kText, "", FIELD(all->platform.opsys_short_name), "Replaces `OpSysShortName`."},
    {"OPSYSLONGNAME", kText, "", FIELD(all->platform.opsys_long_name), "Replaces `OpSysLongName`."},
    {"OPSYSANDVER", kText, "", FIELD(all->platform.opsys_and_version), "Replaces `OpSysAndVer`."},
    {"OPSYSMAJORVER", kCount, "", FIELD(all->platform.opsys_major_version), "Replaces `OpSysMajorVer`."},
    {"OPSYSVER", kCount, "", FIELD(all->platform.opsys_version), "Replaces `OpSysVer`."},
};

constexpr Knob kCpuKnobs[] = {
    {"ASSIGN_CPU_AFFINITY", kExpression, "true", FIELD(all->cpus.assign_affinity),
     "Pin the job to its CPUs. HTCondor's default is false."},
    {"REBALANCE_CPUS", kExpression, "true", FIELD(all->cpus.rebalance),
     "A one-CPU job may be moved; a small one also to another NUMA node, with its memory."},
    {"HIDE_OTHER_CPUS", kExpression, "true", FIELD(all->cpus.hide_others),
     "A job that counts online CPUs finds only its own."},
    {"LEND_IDLE_CPUS", kBoolean, "false", FIELD(all->cpus.lend_idle),
     "Jobs may also use CPUs that no job holds, until one does."},
    {"OVERSUBSCRIPTION_POLICY", one_of("report hold"), "report", FIELD(all->cpus.oversubscription_policy),
     "What happens to a job that runs too many threads."},
    {"OVERSUBSCRIPTION_FACTOR", kFactor, "2", FIELD(all->cpus.oversubscription_factor),
     "Too many is more than this many runnable threads per CPU."},
    {"OVERSUBSCRIPTION_GRACE", kSeconds, "60", FIELD(all->cpus.oversubscription_grace),
     "For how long a job may run too many."},
};

constexpr Knob kLayoutKnobs[] = {
    {"SLOT_LAYOUT", one_of("machine socket numa l3 kind"), "machine", FIELD(all->sizing.slot_layout),
     "One partitionable slot for each of these."},
    {"NUM_SLOTS", kCount, "", FIELD(all->sizing.untyped.count),
     "This many equal slots, if no slot type has a count."},
    {"STARTD_NAME", kText, "", FIELD(all->sizing.startd_name), "Goes between the slot's name and the host's."},
    {"STARTD_RESOURCE_PREFIX", kText, unseen("slot"), FIELD(all->sizing.untyped.name_prefix),
     "How slot names begin."},
    {"STARTD_SLOT_ATTRS", kList, "", FIELD(all->sizing.slot_attrs),
     "Attributes that each slot shows of every other, as `slot<N>_<name>`."},
    {"SYSTEM_STARTD_SLOT_ATTRS", kList, "", nullptr, "Added to `STARTD_SLOT_ATTRS`."},
    {"STARTD_JOB_ATTRS", kList, "", FIELD(all->sizing.job_attrs),
     "Attributes of the running job to copy into its slot's ad."},
    {"SYSTEM_STARTD_JOB_ATTRS", kList,
     "ImageSize, ExecutableSize, JobUniverse, NiceUser, CPUsUsage, ResidentSetSize, ProportionalSetSizeKb, "
     "MemoryUsage, DiskUsage, ScratchDirFileCount", nullptr, "Added to `STARTD_JOB_ATTRS`."},
    {"STARTD_PARTITIONABLE_SLOT_ATTRS", kList, "", FIELD(all->sizing.partitionable_slot_attrs),
     "Further attributes of dynamic slots for their parent to list, as `Child<name>`."},
    {"ADVERTISE_PSLOT_ROLLUP_INFORMATION", kBoolean, unseen("true"), FIELD(all->sizing.advertise_rollup),
     "A partitionable slot lists its dynamic slots."},
    {"MUST_MODIFY_REQUEST_EXPRS", kExpression, "false", FIELD(all->sizing.must_modify_request),
     "Refuse a request that fits only before it is rounded."},
};

constexpr Knob kSlotTypeKnobs[] = {
    {"SLOT_TYPE_<N>", kText, "", FIELD(type->shares),
     "Each slot's share, such as `25%` or `cpus=4, memory=8G, disk=auto`."},
    {"NUM_SLOTS_TYPE_<N>", kCount, "", FIELD(type->count), "How many slots of this type to make."},
    {"SLOT_TYPE_<N>_PARTITIONABLE", kBoolean, "", FIELD(type->partitionable),
     "Dynamic slots are carved from them. By default only type 0 is."},
    {"SLOT_TYPE_<N>_BACKFILL", kBoolean, "", FIELD(type->backfill),
     "They offer again what the other slots are not using."},
    {"SLOT_TYPE_<N>_NAME_PREFIX", kText, "", FIELD(type->name_prefix), "Replaces `STARTD_RESOURCE_PREFIX`."},
};

constexpr Knob kResourceKnobs[] = {
    {"MACHINE_RESOURCE_<name>", kText, "", FIELD(resource->quantity), "A count, or a list of device names."},
    {"MACHINE_RESOURCE_INVENTORY_<name>", kText, "", FIELD(resource->inventory_command),
     "A command that prints `Detected<name>`. The built-in search stands in for a missing `condor_gpu_discovery`."},
    {"OFFLINE_MACHINE_RESOURCE_<name>", kText, "", FIELD(resource->offline),
     "A count, or the devices, not to offer."},
    {"ENVIRONMENT_FOR_Assigned<name>", kText, "", FIELD(resource->environment),
     "Variables that tell a job its devices, each as `NAME` or `NAME=/pattern/replacement/`."},
    {"ENVIRONMENT_FOR_AssignedGPUs", kText, "GPU_DEVICE_ORDINAL=/(CUDA|OCL)//  CUDA_VISIBLE_DEVICES=/CUDA//",
     nullptr, "The same for GPUs."},
    {"ENVIRONMENT_VALUE_FOR_UnAssigned<name>", kText, "", FIELD(resource->unassigned_value),
     "Their value in a job that has none."},
    {"ENVIRONMENT_VALUE_FOR_UnAssignedGPUs", kText, "10000", nullptr, "The same for GPUs."},
};

constexpr Knob kSlotKnobs[] = {
    {"STARTD_ATTRS", kList, "", nullptr,
     "Macros to publish as attributes. The lists for a slot and its type add to this one."},
    {"STARTD_EXPRS", kList, "", nullptr, "The old name of `STARTD_ATTRS`; both count."},
    {"SYSTEM_STARTD_ATTRS", kList, "COLLECTOR_HOST_STRING DedicatedScheduler", nullptr,
     "Added to `STARTD_ATTRS`."},
    {"STARTD_LATCH_EXPRS", kList, "", FIELD(slot->latches),
     "Published, with the last value as `<name>Value` and the time it changed as `<name>Time`."},
    {"STARTD_HEALTH_EXPRS", kText, "", nullptr,
     "Expressions, parted by commas. `Healthy` is their minimum, and a slot takes jobs only while it is true."},
    {"SLOT_REQUIREMENTS_CLAUSES", kList, "", FIELD(slot->clauses),
     "Macros that are published, and must be true of a job as `START` must."},
    {"PSLOT_REQUIREMENTS_CLAUSES", kList, "", FIELD(slot->partitionable_clauses),
     "The same, but not for dynamic slots."},
    {"DSLOT_REQUIREMENTS_CLAUSES", kList, "", FIELD(slot->dynamic_clauses), "The same, for dynamic slots only."},
    {"SLOT_WEIGHT", kExpression, "Cpus", FIELD(slot->weight), "What the slot costs in fair-share accounting."},
    {"WithinResourceLimits", kExpression, "", FIELD(slot->within_resource_limits),
     "Replaces the test of whether a job fits."},
    {"MODIFY_REQUEST_EXPR_REQUESTCPUS", kExpression, "quantize(RequestCpus,{1})", nullptr,
     "Rounds a request before a dynamic slot is carved."},
    {"MODIFY_REQUEST_EXPR_REQUESTMEMORY", kExpression, "quantize(RequestMemory,{128})", nullptr,
     "The same for memory."},
    {"MODIFY_REQUEST_EXPR_REQUESTDISK", kExpression, "quantize(RequestDisk,{1024})", nullptr,
     "The same for disk."},
    {"CONSUMPTION_POLICY", kBoolean, "false", FIELD(slot->consumption_policy),
     "Size dynamic slots by the `CONSUMPTION_` expressions."},
    {"CONSUMPTION_CPUS", kExpression, "quantize(target.RequestCpus,{1})", nullptr, "The CPUs that a job takes."},
    {"CONSUMPTION_MEMORY", kExpression, "quantize(target.RequestMemory,{128})", nullptr, "The same for memory."},
    {"CONSUMPTION_DISK", kExpression, "quantize(target.RequestDisk,{1024})", nullptr, "The same for disk."},
    {"CONSUMPTION_<name>", kExpression, "", nullptr,
     "The same for a custom resource. By default, what the job requests."},
    {"NUM_CLAIMS", kCount, "", FIELD(slot->num_claims),
     "Claims that a slot with a consumption policy offers at once. By default, its CPUs."},
};

constexpr Knob kPolicyKnobs[] = {
    {"START", kExpression, "True", FIELD(slot->policy.start), "Whether to start this job."},
    {"IS_OWNER", kExpression, "False", FIELD(slot->policy.is_owner),
     "Whether an unclaimed slot is in the Owner state.", "IsOwner"},
    {"RANK", kExpression, unseen("0.0"), FIELD(slot->policy.rank),
     "A job that ranks higher preempts the running one."},
    {"WANT_SUSPEND", kExpression, "False", FIELD(slot->policy.want_suspend),
     "Whether to consider `SUSPEND` rather than `PREEMPT`.", "WANT_SUSPEND_VANILLA"},
    {"SUSPEND", kExpression, "False", FIELD(slot->policy.suspend), "Whether to suspend the job.",
     "SUSPEND_VANILLA"},
    {"CONTINUE", kExpression, "True", FIELD(slot->policy.resume), "Whether to resume a suspended job.",
     "CONTINUE_VANILLA"},
    {"PREEMPT", kExpression, "False", FIELD(slot->policy.preempt), "Whether to evict the job.", "PREEMPT_VANILLA"},
    {"WANT_VACATE", kExpression, "True", FIELD(slot->policy.want_vacate),
     "Whether an evicted job is asked to end before it is killed.", "WANT_VACATE_VANILLA"},
    {"KILL", kExpression, "False", FIELD(slot->policy.kill), "Whether to kill a vacating job at once.",
     "KILL_VANILLA"},
    {"WANT_HOLD", kExpression, unseen("false"), FIELD(slot->policy.want_hold),
     "Whether to evict the job and put it on hold."},
    {"WANT_HOLD_REASON", kExpression, "", FIELD(slot->policy.want_hold_reason), "The reason for that hold."},
    {"WANT_HOLD_SUBCODE", kExpression, "", FIELD(slot->policy.want_hold_subcode), "Its subcode."},
    {"MAXJOBRETIREMENTTIME", kExpression, unseen("0"), FIELD(slot->policy.max_job_retirement_time),
     "Seconds of run time that a job is promised before eviction."},
    {"MachineMaxVacateTime", kExpression, "$(MaxVacateTime)", FIELD(slot->policy.machine_max_vacate_time),
     "Seconds that a vacating job has to end."},
    {"CLAIM_WORKLIFE", kExpression, "1200", FIELD(slot->policy.claim_worklife),
     "Seconds after which a claim takes no new job. Empty or negative: no limit."},
    {"CPU_BUSY", kExpression, unseen("false"), FIELD(slot->policy.cpu_busy),
     "Whether other work keeps the CPU busy.", "CpuBusy"},
};

constexpr Knob kTimingKnobs[] = {
    {"UPDATE_INTERVAL", kInterval, "300", FIELD(all->timing.update_interval), "Between ads to the collector."},
    {"POLLING_INTERVAL", kInterval, "5", FIELD(all->timing.polling_interval),
     "Between evaluations of a claimed slot's policy."},
    {"KILLING_TIMEOUT", kSeconds, "30", FIELD(all->timing.killing_timeout), "For a killed job to be gone."},
    {"MAX_CLAIM_ALIVES_MISSED", kPositive, "6", FIELD(all->timing.max_claim_alives_missed),
     "Keep-alives that may fail before a claim without a lease ends."},
    {"STARTER_UPDATE_INTERVAL", kInterval, unseen("300"), FIELD(all->timing.starter_update_interval),
     "Between reports of a job's usage."},
    {"STARTER_INITIAL_UPDATE_INTERVAL", kSeconds, "8", FIELD(all->timing.starter_initial_update_interval),
     "Before the first such report."},
    {"SHUTDOWN_GRACEFUL_TIMEOUT", kSeconds, "", FIELD(all->timing.shutdown_graceful_timeout),
     "After this long a graceful stop becomes a fast one."},
    {"STARTD_NOCLAIM_SHUTDOWN", kSeconds, "0", FIELD(all->timing.noclaim_shutdown),
     "Stop after this long without a claim; 0 means never."},
    {"DAEMON_SHUTDOWN", kExpression, "", FIELD(all->timing.shutdown.graceful),
     "True in a slot's ad: switch the slots off gracefully. True in the master's ad: stop. With `STARTD.` or "
     "`MASTER.` in front, only that."},
    {"DAEMON_SHUTDOWN_FAST", kExpression, "", FIELD(all->timing.shutdown.fast), "The same, killing the jobs."},
    {"DaemonStopTime", kMoment, "", FIELD(all->master.stop_time),
     "Stop gracefully at this time, in seconds since 1970. `condor_master -r` sets it."},
    {"SIGTERM_EVICTS_JOBS", kBoolean, "false", FIELD(all->master.sigterm_evicts),
     "SIGTERM is always a graceful stop, and leaves no job for a next start. True under the name `condor_master`."},
    {"STATISTICS_WINDOW_SECONDS", kInterval, "1200", FIELD(all->timing.statistics_window),
     "How far back `RecentJobBusyTime*` and `RecentJobDuration*` look."},
    {"DEFAULT_DRAINING_START_EXPR", kExpression, "", FIELD(all->timing.default_draining_start),
     "Replaces `START` while draining."},
    {"CONSOLE_DEVICES", kList, "mouse, console", FIELD(all->owner.console_devices),
     "Devices under `/dev` that count for `ConsoleIdle`."},
    {"SLOTS_CONNECTED_TO_KEYBOARD", kCount, "0", FIELD(all->owner.slots_connected_to_keyboard),
     "How many slots, from the first, notice the keyboard and terminals."},
    {"SLOTS_CONNECTED_TO_CONSOLE", kCount, "0", FIELD(all->owner.slots_connected_to_console),
     "The same for the console."},
    {"DISCONNECTED_KEYBOARD_IDLE_BOOST", kSeconds, "1200", FIELD(all->owner.disconnected_keyboard_idle_boost),
     "The idle time that the other slots start with."},
    {"STARTD_CRON_JOBLIST", kList, "", nullptr, "The names of the cron jobs."},
    {"STARTD_CRON_AUTOPUBLISH", one_of("Never Always If_Changed"), unseen("Never"), FIELD(all->cron.autopublish),
     "Whether a cron job's output goes to the collector at once."},
};

constexpr Knob kCronKnobs[] = {
    {"STARTD_CRON_<job>_EXECUTABLE", kText, "", FIELD(cron->executable), "The program."},
    {"STARTD_CRON_<job>_ARGS", kArguments, "", FIELD(cron->arguments), "Its arguments."},
    {"STARTD_CRON_<job>_ENV", kEnvironment, "", FIELD(cron->environment), "Further variables for it."},
    {"STARTD_CRON_<job>_CWD", kText, "", FIELD(cron->working_folder), "Its working folder. By default, `LOG`."},
    {"STARTD_CRON_<job>_MODE", one_of("Periodic WaitForExit OneShot OnDemand"), unseen("Periodic"),
     FIELD(cron->mode), "When it runs."},
    {"STARTD_CRON_<job>_PERIOD", kPeriod, "", FIELD(cron->period),
     "Between starts; for `WaitForExit`, from its end to its next start."},
    {"STARTD_CRON_<job>_PREFIX", kText, "", FIELD(cron->prefix), "Goes before each name that it prints."},
    {"STARTD_CRON_<job>_SLOTS", kList, "", FIELD(cron->slots), "The ids of the slots it feeds. By default, all."},
    {"STARTD_CRON_<job>_KILL", kBoolean, unseen("false"), FIELD(cron->kill),
     "Kill it if it still runs at its next start."},
    {"STARTD_CRON_<job>_RECONFIG", kBoolean, unseen("false"), FIELD(cron->reconfig),
     "Send it SIGHUP on reconfiguration."},
    {"STARTD_CRON_<job>_RECONFIG_RERUN", kBoolean, unseen("false"), FIELD(cron->reconfig_rerun),
     "Run a `OneShot` job again on reconfiguration."},
    {"STARTD_CRON_<job>_CONDITION", kExpression, "", FIELD(cron->condition), "Run it only if this is true."},
    {"STARTD_CRON_<job>_METRICS", kList, "", FIELD(cron->metrics),
     "What it measures for jobs, each as `SUM:<resource>` or `PEAK:<resource>`."},
};

constexpr Knob kJobKnobs[] = {
    {"UID_DOMAIN", kText, "$(FULL_HOSTNAME)", FIELD(all->jobs.uid_domain),
     "Jobs from the same domain run as their owner."},
    {"TRUST_UID_DOMAIN", kBoolean, unseen("false"), FIELD(all->jobs.trust_uid_domain),
     "Believe the submitter's domain even if its host name lies outside it."},
    {"TRUST_LOCAL_UID_DOMAIN", kBoolean, "true", FIELD(all->jobs.trust_local_uid_domain),
     "Believe it if the submitter is on this host."},
    {"STARTER_ALLOW_RUNAS_OWNER", kBoolean, unseen("true"), FIELD(all->jobs.allow_run_as_owner),
     "False: no job runs as its owner."},
    {"SLOT<N>_USER", kText, "", nullptr, "The account for the other jobs in this slot, instead of `nobody`."},
    {"SLOT<N>_<N>_USER", kText, "", nullptr, "The same for one dynamic slot."},
    {"NOBODY_SLOT_USER", kText, "", nullptr, "The same for every slot. It may use `$(STARTER_SLOT_NAME)`."},
    {"FILESYSTEM_DOMAIN", kText, "$(FULL_HOSTNAME)", FIELD(all->jobs.filesystem_domain),
     "Jobs from the same domain may run in place."},
    {"MOUNT_UNDER_SCRATCH", kTextOrExpression, "\"/tmp,/var/tmp\"", FIELD(all->jobs.mount_under_scratch),
     "Folders that each job gets its own of, inside its sandbox."},
    {"MOUNT_PRIVATE_DEV_SHM", kBoolean, "true", FIELD(all->jobs.private_dev_shm),
     "Each job gets its own `/dev/shm`."},
    {"JOB_INHERITS_STARTER_ENVIRONMENT", kList, "false", nullptr,
     "True: jobs also get the agent's variables. Or a list of those, with `*` as a wildcard and `!` to leave out."},
    {"STARTER_NUM_THREADS_ENV_VARS", kList,
     "CUBACORES GOMAXPROCS JULIA_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS OMP_NUM_THREADS "
     "OMP_THREAD_LIMIT OPENBLAS_NUM_THREADS PYTHON_CPU_COUNT ROOT_MAX_THREADS TF_LOOP_PARALLEL_ITERATIONS "
     "TF_NUM_THREADS", FIELD(all->jobs.thread_count_variables), "Variables that are set to the job's CPU count."},
    {"JOB_EXECUTION_TRANSFORM_NAMES", kList, "", nullptr, "The transforms to apply to a job's ad before it starts."},
    {"JOB_EXECUTION_TRANSFORM_<transform>", kText, "", nullptr, "The statements of one."},
    {"USE_PID_NAMESPACES", kBoolean, "false", FIELD(all->jobs.use_pid_namespaces),
     "A job sees only its own processes."},
    {"DISABLE_SETUID", kBoolean, unseen("false"), FIELD(all->jobs.disable_setuid),
     "Set-user-ID programs give a job no privileges."},
    {"STARTER_HIDE_GPU_DEVICES", kBoolean, "true", FIELD(all->jobs.hide_gpu_devices),
     "A job in a cgroup can open only its own GPUs."},
    {"BASE_CGROUP", kClearableText, "htcondor", FIELD(all->jobs.base_cgroup),
     "Empty: use no cgroups. A path such as `/batch`: that v2 group, made if need be. Any other name: the agent finds one."},
    {"CGROUP_MEMORY_LIMIT_POLICY", one_of("hard/custom soft none"), "hard", FIELD(all->jobs.memory_limit_policy),
     "Past its memory a job is ended, is reclaimed from first, or is left alone. `custom` turns all jobs away."},
    {"DISABLE_SWAP_FOR_JOB", kBoolean, unseen("true"), FIELD(all->jobs.disable_swap),
     "A job cannot go past its memory by swapping."},
    {"MAX_PROCESSES_PER_JOB", {Syntax::integer, -1}, "-1", FIELD(all->jobs.max_processes),
     "Processes and threads that a job may have; 0 means no limit, and -1 most of what the kernel allows."},
    {"ENABLE_URL_TRANSFERS", kBoolean, "true", FIELD(all->jobs.url_transfers), "Jobs may name files by URL."},
    {"FILETRANSFER_PLUGINS", kList,
     "$(LIBEXEC)/curl_plugin, $(LIBEXEC)/data_plugin, $(LIBEXEC)/box_plugin.py, $(LIBEXEC)/gdrive_plugin.py, "
     "$(LIBEXEC)/onedrive_plugin.py, $(STASH_PLUGIN)", FIELD(all->jobs.transfer_plugins),
     "Programs that transfer URLs. Those of the default are HTCondor's, and are used where installed."},
    {"STASH_PLUGIN", kText, "$(LIBEXEC)/stash_plugin", nullptr, "The plugin for OSDF and Pelican."},
    {"MAX_FILE_TRANSFER_PLUGIN_LIFETIME", kInterval, "72000", FIELD(all->jobs.plugin_lifetime),
     "How long a plugin or curl may take over a job's URLs."},
    {"FILETRANSFER_PLUGIN_CLASSAD_TIMEOUT", kInterval, "20", FIELD(all->jobs.plugin_query_timeout),
     "How long a plugin may take to describe itself, or to fetch a test URL."},
    {"ASSUME_COMPATIBLE_MULTIFILE_PLUGINS", kBoolean, "true", FIELD(all->jobs.plugins_take_data),
     "Plugins of protocol version 2 get the job's `PluginData` too."},
    {"<scheme>_TEST_URL", kText, "", nullptr, "A scheme is advertised only if this URL can be fetched."},
};

constexpr Knob kPoolKnobs[] = {
    {"CONDOR_HOST", kText, "", nullptr, "The central manager."},
    {"COLLECTOR_HOST", kList, "$(CONDOR_HOST)", FIELD(all->pool.collectors),
     "The collectors, each as `host` or `host:port`. Empty: join no pool."},
    {"COLLECTOR_PORT", kPort, "9618", FIELD(all->pool.collector_port), "For a collector without a port."},
    {"SHARED_PORT_PORT", kPort, "$(COLLECTOR_PORT)", FIELD(all->pool.port), "The port to listen on; 0 means any."},
    {"USE_SHARED_PORT", kBoolean, "true", FIELD(all->pool.use_shared_port),
     "False: a free port will do, unless one is set. Without root it always will."},
    {"SHARED_PORT_ARGS", kArguments, "", nullptr, "`-p PORT` sets the port."},
    {"STARTD_ARGS", kArguments, "", nullptr, "The same, if `USE_SHARED_PORT` is false."},
    {"LOWPORT", kPort, "", FIELD(all->pool.lowest_port), "The lowest free port to listen on.", "IN_LOWPORT"},
    {"HIGHPORT", kPort, "", FIELD(all->pool.highest_port), "The highest.", "IN_HIGHPORT"},
    {"OUT_LOWPORT", kPort, "$(LOWPORT)", FIELD(all->pool.lowest_outgoing_port), "The lowest port from which to connect to the pool's daemons."},
    {"OUT_HIGHPORT", kPort, "$(HIGHPORT)", FIELD(all->pool.highest_outgoing_port), "The highest."},
    {"MASTER_NAME", kText, "", FIELD(all->master.name), "Replaces `STARTD_NAME` in the master's ad."},
    {"MASTER_ATTRS", kList, "", nullptr, "Macros to publish in the master's ad."},
    {"MASTER_EXPRS", kList, "", nullptr, "Its old name; both count."},
    {"STARTD_DIRECT_ATTACH_SCHEDD_NAME", kText, "", FIELD(all->pool.direct_attach.schedd),
     "An access point to which unclaimed slots are offered without a negotiator."},
    {"STARTD_DIRECT_ATTACH_SCHEDD_POOL", kText, "", FIELD(all->pool.direct_attach.pool),
     "The collector that knows it, instead of `COLLECTOR_HOST`."},
    {"STARTD_DIRECT_ATTACH_SUBMITTER_NAME", kText, "", FIELD(all->pool.direct_attach.submitter),
     "Whose jobs the slots are offered to."},
    {"STARTD_DIRECT_ATTACH_INTERVAL", kInterval, "300", FIELD(all->pool.direct_attach.interval), "Between offers."},
    {"NETWORK_INTERFACE", kText, "*", FIELD(all->pool.network_interface),
     "Addresses, interface names or patterns, from which to choose the address to advertise."},
    {"BIND_ALL_INTERFACES", kBoolean, "true", FIELD(all->pool.bind_all_interfaces),
     "False: listen on that address only, and connect from it."},
    {"NETWORK_HOSTNAME", kText, "", nullptr, "Replaces the host's name."},
    {"DEFAULT_DOMAIN_NAME", kText, "", nullptr, "Added to a host name that has no domain."},
    {"ENABLE_IPV4", one_of("false true auto"), "auto", FIELD(all->pool.ipv4), "Whether to use IPv4."},
    {"ENABLE_IPV6", one_of("false true auto"), "auto", FIELD(all->pool.ipv6), "Whether to use IPv6."},
    {"PREFER_IPV4", kBoolean, "true", FIELD(all->pool.prefer_ipv4), "Where both would do."},
    {"CCB_ADDRESS", kList, "", FIELD(all->pool.ccb_addresses),
     "Connection brokers, for a node that cannot be reached from outside."},
    {"CCB_HEARTBEAT_INTERVAL", kSeconds, "300", FIELD(all->pool.ccb_heartbeat_interval),
     "Between signs of life to a broker; 0 means none."},
    {"PRIVATE_NETWORK_NAME", kClearableText, "$(FULL_HOSTNAME)", FIELD(all->pool.private_network_name),
     "Peers with the same name connect directly."},
    {"TCP_FORWARDING_HOST", kText, "", FIELD(all->pool.tcp_forwarding_host),
     "A host that forwards our port, to advertise instead of this one."},
};

constexpr Knob kSecurityKnobs[] = {
    {"TRUST_DOMAIN", kText, "$(UID_DOMAIN)", FIELD(all->security.trust_domain),
     "The issuer of the tokens that the agent accepts."},
    {"SEC_TOKEN_SYSTEM_DIRECTORY", kText, "$(ETC)/tokens.d", FIELD(all->security.token_folder),
     "Holds the agent's own tokens."},
    {"SEC_TOKEN_DIRECTORY", kText, "", FIELD(all->security.user_token_folder),
     "Holds further ones. Without root, `~/.condor/tokens.d` by default."},
    {"SEC_PASSWORD_DIRECTORY", kText, "$(ETC)/passwords.d", FIELD(all->security.password_folder),
     "Holds signing keys, for checking the tokens of others."},
    {"SEC_PASSWORD_FILE", kText, "$(SEC_PASSWORD_DIRECTORY)/POOL", FIELD(all->security.password_file),
     "The pool's password, for `PASSWORD`."},
    {"SEC_TOKEN_POOL_SIGNING_KEY_FILE", kText, "$(SEC_PASSWORD_FILE)", FIELD(all->security.pool_signing_key_file),
     "The signing key named POOL."},
    {"SEC_TOKEN_POOL_SIGNING_KEY_IS_PASSWORD", kBoolean, unseen("false"), FIELD(all->security.signing_key_is_password),
     "That key ends at its first zero byte, as an old password file does."},
    {"SEC_TOKEN_MAX_AGE", {Syntax::seconds, -1}, "", nullptr, "Refuses a token that was issued longer ago."},
    {"SEC_TOKEN_REVOCATION_EXPR", kExpression, "", FIELD(all->security.token_revocation),
     "Refuses a token, by its claims."},
    {"SEC_ENABLE_REMOTE_ADMINISTRATION", kBoolean, "true", FIELD(all->security.remote_administration),
     "The collector's administrators may administer this node."},
    {"SEC_ENABLE_MATCH_PASSWORD_AUTHENTICATION", kBoolean, unseen("true"), nullptr,
     "Must stay true: the agent knows a schedd by its claim id."},
    {"AUTH_SSL_CLIENT_CERTFILE", kList, "", FIELD(all->security.tls_client.certificates),
     "The agent's certificate as a client, with its chain. Without one, `SSL` serves only to ask for a token."},
    {"AUTH_SSL_CLIENT_KEYFILE", kList, "", FIELD(all->security.tls_client.keys), "Its key."},
    {"AUTH_SSL_CLIENT_CAFILE", kText, "", FIELD(all->security.tls_client.ca_files),
     "The authorities for collectors and brokers. The daemon's account reads it."},
    {"AUTH_SSL_CLIENT_CADIR", kText, "", FIELD(all->security.tls_client.ca_folder), "A folder of them."},
    {"AUTH_SSL_CLIENT_USE_DEFAULT_CAS", kBoolean, "true", FIELD(all->security.tls_client.use_default_cas),
     "The system's count too."},
    {"AUTH_SSL_SERVER_CERTFILE", kList, "/etc/pki/tls/certs/localhost.crt,$(ETC)/hostcert.pem", FIELD(all->security.tls_server.certificates),
     "The agent's certificate as a server, with its chain. `SSL` and `SCITOKENS` need it."},
    {"AUTH_SSL_SERVER_KEYFILE", kList, "/etc/pki/tls/private/localhost.key,$(ETC)/hostkey.pem", FIELD(all->security.tls_server.keys), "Its key."},
    {"AUTH_SSL_SERVER_CAFILE", kText, "", FIELD(all->security.tls_server.ca_files),
     "The authorities for those who call the agent. The daemon's account reads it."},
    {"AUTH_SSL_SERVER_CADIR", kText, "", FIELD(all->security.tls_server.ca_folder), "A folder of them."},
    {"AUTH_SSL_SERVER_USE_DEFAULT_CAS", kBoolean, "true", FIELD(all->security.tls_server.use_default_cas),
     "The system's count too."},
    {"AUTH_SSL_CIPHERLIST", kText, "", FIELD(all->security.tls_ciphers), "OpenSSL's ciphers for TLS 1.2."},
    {"AUTH_SSL_ALLOW_CLIENT_PROXY", kBoolean, "false", FIELD(all->security.takes_proxies),
     "A caller's X.509 proxy stands for the certificate that it stems from."},
    {"AUTH_SSL_USE_CLIENT_PROXY_ENV_VAR", kBoolean, "false", FIELD(all->security.uses_proxy),
     "The agent's certificate as a client is the file in `X509_USER_PROXY`."},
    {"SSL_SKIP_HOST_CHECK", kBoolean, "false", FIELD(all->security.skip_host_check),
     "A server's certificate need not have the name by which it is called."},
    {"CERTIFICATE_MAPFILE", kText, "", FIELD(all->security.map_file),
     "Makes users of what `SSL`, `SCITOKENS`, `KERBEROS` and `FS` prove. An IDTOKEN's subject is taken as it is."},
    {"CERTIFICATE_MAPFILE_ASSUME_HASH_KEYS", kBoolean, "false", FIELD(all->security.map_has_plain_keys),
     "Only its keys between slashes are patterns."},
    {"SCITOKENS_FILE", kText, "", FIELD(all->security.scitokens.file),
     "The agent's own SciToken. By default, the file in `BEARER_TOKEN_FILE`."},
    {"SCITOKENS_SERVER_AUDIENCE", kList, "", FIELD(all->security.scitokens.audiences),
     "A caller's SciToken must be for one of these."},
    {"SEC_SCITOKENS_ALLOW_FOREIGN_TOKEN_TYPES", kBoolean, "true", FIELD(all->security.scitokens.takes_foreign),
     "Whether the next knob counts."},
    {"SEC_SCITOKENS_FOREIGN_TOKEN_ISSUERS", kList, "", FIELD(all->security.scitokens.foreign_issuers),
     "Their tokens need follow no profile, and may have any audience."},
    {"SEC_SCITOKENS_CACHE", kText, unseen("auto"), FIELD(all->security.scitokens.cache_folder),
     "Where scitokens-cpp 1.0 or later keeps the issuers' keys. `auto` is `$(RUN)/cache`."},
    {"KERBEROS_SERVER_KEYTAB", kText, "", FIELD(all->security.kerberos.keytab),
     "The agent's keys, as a client too. By default, `KRB5_KTNAME` or `/etc/krb5.keytab`."},
    {"KERBEROS_SERVER_PRINCIPAL", kText, "", FIELD(all->security.kerberos.principal),
     "The agent's own. By default, the service on this host."},
    {"KERBEROS_SERVER_SERVICE", kText, unseen("host"), FIELD(all->security.kerberos.service),
     "The first part of the daemons' principals."},
    {"KERBEROS_SERVER_USER", kText, "", FIELD(all->security.kerberos.user),
     "The user that those stand for. By default, `condor`."},
    {"KERBEROS_MAP_FILE", kText, "", FIELD(all->security.kerberos.map_file),
     "Lines of `REALM = domain`. Other realms are then refused."},
    {"SEC_CLAIMTOBE_USER", kText, "", nullptr, "Who the node claims to be by `CLAIMTOBE`, instead of the daemon's account."},
    {"SEC_CLAIMTOBE_INCLUDE_DOMAIN", kBoolean, "true", nullptr, "Adds `UID_DOMAIN` to that name."},
    {"FS_LOCAL_DIR", kText, "/tmp", FIELD(all->security.fs_folder),
     "Where tools on this host prove who they are."},
    {"SEC_DEFAULT_AUTHENTICATION_METHODS", kList, "FS,IDTOKENS,KERBEROS,SCITOKENS,SSL", nullptr,
     "The agent has these, `FS` only as a server, and `PASSWORD`. The server's order counts."},
    {"SEC_<level>_AUTHENTICATION_METHODS", kList, "", nullptr,
     "The same for one level."},
    {"SEC_<level>_AUTHENTICATION", kText, "", nullptr, "Anything but `NEVER`. For `READ`, `REQUIRED` refuses anonymous queries."},
    {"SEC_<level>_ENCRYPTION", kText, "", nullptr, "The same."},
    {"SEC_<level>_INTEGRITY", kText, "", nullptr, "The same."},
    {"SEC_<level>_NEGOTIATION", kText, "", nullptr, "The same."},
    {"SEC_<level>_CRYPTO_METHODS", kList, "", nullptr, "Must include `AES`."},
    {"ALLOW_READ", kList, unseen("*"), nullptr, "Who may query."},
    {"ALLOW_WRITE", kList, unseen("*"), nullptr, "Who may use a claim. It implies `READ`, so it has no default where `ALLOW_READ` is set."},
    {"ALLOW_ADMINISTRATOR", kList, unseen("condor@* condor_pool@* root@*"), nullptr,
     "Who may drain, vacate, reconfigure and stop."},
    {"ALLOW_DAEMON", kList, unseen("condor@* condor_pool@*"), nullptr, "The pool's daemons."},
    {"ALLOW_NEGOTIATOR", kList, unseen("condor@* condor_pool@*"), nullptr, "The pool's negotiators."},
    {"ALLOW_CLIENT", kList, "*", nullptr, "The collectors, brokers and schedds that the agent will talk to."},
    {"ALLOW_CONFIG", kList, "", nullptr, "Who may set what `SETTABLE_ATTRS_CONFIG` lists."},
    {"SETTABLE_ATTRS_<level>", kList, "", nullptr,
     "What `condor_config_val` may set for a peer of this level; `*` is a wildcard."},
    {"ENABLE_RUNTIME_CONFIG", kBoolean, "false", FIELD(all->security.runtime_config),
     "Allows `condor_config_val -rset`, which lasts until the agent stops."},
    {"ENABLE_PERSISTENT_CONFIG", kBoolean, "false", FIELD(all->security.persistent_config),
     "Allows `condor_config_val -set`, which is kept in `SPOOL`."},
    {"PERSISTENT_CONFIG_DIR", kText, "", FIELD(all->security.persistent_config_folder),
     "Where HTCondor kept those settings. They hold until the first `-set` or `-unset`, which carries them over."},
    {"ALLOW_DEFAULT", kList, "", nullptr, "For a level without a list of its own."},
    {"DENY_<level>", kList, "", nullptr, "Who is refused in spite of `ALLOW_<level>`."},
    {"LEGACY_ALLOW_SEMANTICS", kBoolean, unseen("false"), nullptr,
     "`DAEMON` falls back on the lists of `WRITE`."},
};

constexpr Knob kDaemonKnobs[] = {
    {"CONDOR_IDS", kText, "", FIELD(all->daemon.condor_ids),
     "`uid.gid` for the daemon, instead of the `condor` account. Also read from the environment."},
    {"EXECUTE", kText, "/var/lib/startd-agent/execute", FIELD(all->daemon.execute), "Holds the jobs' sandboxes."},
    {"SLOT<N>_EXECUTE", kText, "", nullptr, "The same for one slot."},
    {"SPOOL", kText, "/var/lib/startd-agent/spool", FIELD(all->daemon.spool), "Holds what outlasts a reboot."},
    {"LOG", kText, "/var/log/startd-agent", FIELD(all->daemon.log), "Holds the log."},
    {"RUN", kText, "/run/startd-agent", FIELD(all->daemon.run), "Holds the control socket and claim records."},
    {"ETC", kText, "/etc/condor", nullptr, "Holds the folders of tokens and keys."},
    {"LOCAL_DIR", kText, "/var/lib/startd-agent", nullptr,
     "If set, `EXECUTE`, `SPOOL`, `LOG` and `ETC` default to HTCondor's places in it."},
    {"STARTD_DEBUG", kList, "", nullptr, "`D_FULLDEBUG`, `D_ALL` or any `:2` flag adds debugging lines to the log."},
    {"ALL_DEBUG", kList, "", nullptr, "The same."},
    {"MAX_STARTD_LOG", kBytes, "$(MAX_DEFAULT_LOG)", nullptr, "The log is rotated at this size."},
    {"LOCAL_JOB_GROUP", kText, "", FIELD(all->daemon.local_job_group),
     "The group that, besides root, may use `agent run` on a pool node."},
};

constexpr Knob kUserMapKnobs[] = {
    {"STARTD_CLASSAD_USER_MAP_NAMES", kList, "", nullptr, "The maps that `userMap()` knows."},
    {"CLASSAD_USER_MAPFILE_<map>", kText, "", nullptr, "The file that holds one. The daemon's account reads it."},
    {"CLASSAD_USER_MAPDATA_<map>", kText, "", nullptr, "Its lines, if it has no file."},
};

constexpr Knob kSourceKnobs[] = {
    {"LOCAL_CONFIG_DIR", kList, "", nullptr, "Folders whose files are read in the order of their names."},
    {"LOCAL_CONFIG_DIR_EXCLUDE_REGEXP", kClearableText,
     R"(^([.#].*|.*~|.*\.(pl|py|sh|rpmsave|rpmnew|dpkg-old|dpkg-dist|cfsaved))$)", nullptr,
     "Files in them to skip."},
    {"LOCAL_CONFIG_FILE", kList, "", nullptr, "Further files, or one command that ends in a bar."},
    {"REQUIRE_LOCAL_CONFIG_FILE", kBoolean, "true", nullptr, "Whether a missing one is an error."},
    {"USER_CONFIG_FILE", kClearableText, "user_config", nullptr, "In `~/.condor`. Root has none."},
    {"AUTO_USE_<template>", kBoolean, "", nullptr,
     "True: use the template, named as in `FEATURE_GPUs`, after everything else."},
};

// clang-format on
#undef FIELD

using Scope = KnobSection::Scope;

constexpr std::string_view kPerSlot =
    "Each may be set for one type as `SLOT_TYPE_<N>_<knob>`. `SLOT<N>_<knob>` sets it for one slot, but only "
    "`STARTD_ATTRS` and the names that it lists, other than `START`.";

constexpr bool kPublic = true;

constexpr KnobSection kSections[] = {
    {"Hardware", Scope::machine, "", kHardwareKnobs, kPublic},
    {"Pinning", Scope::starter, "The expressions are evaluated in the job's ad.", kCpuKnobs, kPublic},
    {"Slots", Scope::machine, "", kLayoutKnobs, kPublic},
    {"Slot types", Scope::slot_type, "Type 0 is that of the slots made by `NUM_SLOTS`.", kSlotTypeKnobs,
     kPublic},
    {"Custom resources", Scope::resource, "", kResourceKnobs},
    {"Slot ads and requests", Scope::slot, kPerSlot, kSlotKnobs, kPublic},
    {"Policy", Scope::slot, kPerSlot, kPolicyKnobs, kPublic},
    {"User maps", Scope::machine, "", kUserMapKnobs},
    {"Timing and idleness", Scope::starter, "", kTimingKnobs, kPublic},
    {"Cron jobs", Scope::cron_job, "`<job>` is a name in `STARTD_CRON_JOBLIST`.", kCronKnobs},
    {"Jobs", Scope::starter, "`SLOT_TYPE_<N>.<knob>` sets one for the jobs of a slot type.", kJobKnobs},
    {"Pool", Scope::machine, "", kPoolKnobs},
    {"Security", Scope::machine,
     "Every connection is authenticated and encrypted. An `ALLOW_` or `DENY_` list with `_STARTD` after its "
     "name "
     "replaces the plain one. One that is set to nothing names no one.",
     kSecurityKnobs},
    {"Daemon", Scope::machine, "", kDaemonKnobs},
    {"Configuration files", Scope::machine, "", kSourceKnobs},
};

constexpr std::size_t count_knobs() {
  std::size_t count = 0;
  for (const KnobSection& section : kSections) count += section.knobs.size();
  return count;
}

constexpr std::size_t name_length(const Knob* knob) { return knob->name.size(); }

constexpr auto kKnobsByLength = [] {
  std::array<const Knob*, count_knobs()> knobs{};
  std::size_t next = 0;
  for (const KnobSection& section : kSections) {
    for (const Knob& knob : section.knobs) knobs[next++] = &knob;
  }
  std::ranges::sort(knobs, {}, name_length);
  return knobs;
}();

struct AllKnobs {
  std::vector<Knob> added;
  std::vector<KnobSection> sections{std::begin(kSections), std::end(kSections)};
};

AllKnobs& all_knobs() {
  static AllKnobs all;
  return all;
}

}  // namespace

void add_knobs(std::vector<Knob> knobs) {
  auto& [added, sections] = all_knobs();
  if (!added.empty()) return;
  added = std::move(knobs);
  const auto jobs = std::ranges::find(sections, "Jobs", &KnobSection::title);
  sections.insert(jobs + 1, {"Job features", Scope::starter, jobs->introduction, added});
}

std::span<const KnobSection> knob_sections() { return all_knobs().sections; }

const Knob* find_knob(std::string_view name) {
  const auto* knob = std::ranges::lower_bound(kKnobsByLength, name.size(), {}, name_length);
  for (; knob != kKnobsByLength.end() && name_length(*knob) == name.size(); ++knob) {
    if (equals_nocase((*knob)->name, name)) return *knob;
  }
  for (const Knob& added : all_knobs().added) {
    if (equals_nocase(added.name, name)) return &added;
  }
  return nullptr;
}

}  // namespace startd::config
