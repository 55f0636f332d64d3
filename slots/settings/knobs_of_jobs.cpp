// The knobs of running a job, but for those that only a job feature reads.
#include "slots/settings/knob_table.h"

namespace startd::config::knobs {
namespace {

// clang-format off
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
    {"FENCE_JOB_PROCESSES", kBoolean, "true", FIELD(all->jobs.fence_processes),
     "A job without a PID namespace can signal and trace only its own processes."},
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
// clang-format on

constexpr KnobSection kSectionsOfJobs[] = {
    {"Jobs", Scope::starter, "`SLOT_TYPE_<N>.<knob>` sets one for the jobs of a slot type.", kJobKnobs},
};

}  // namespace

std::span<const KnobSection> of_jobs() { return kSectionsOfJobs; }

}  // namespace startd::config::knobs
