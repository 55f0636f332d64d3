#include "slots/settings/foreign_knobs.h"

namespace startd::config {
namespace {

using Weight = IgnoredKnobs::Weight;

constexpr IgnoredKnobs kIgnoredKnobs[] = {
    {Weight::note, "JAVA JAVA_*", "jobs that need it will match other nodes"},
    {Weight::note,
     "SINGULARITY_TEST_* SINGULARITY_RUN_TEST_BEFORE_JOB SINGULARITY_USE_LAUNCHER SINGULARITY_IS_SETUID "
     "DOCKER_PERFORM_TEST DOCKER_TEST_* DOCKER_RUN_UNDER_INIT",
     "the agent has a trial and a first process of its own for containers"},
    {Weight::note, "SINGULARITY_MOUNT_HOME DOCKER_MAP_ALL_GPUS DOCKER_RUN_AS_ROOT DOCKER_NETWORK_NAME",
     "a container has only its job's user, folders, GPUs and network"},
    {Weight::note,
     "DOCKER_CACHE_ADVERTISE_INTERVAL DOCKER_TRUST_LOCAL_IMAGES DOCKER_SKIP_IMAGE_ARCH_CHECK "
     "DOCKER_LOG_DRIVER_NAME DOCKER_PAT_PRODUCER",
     "any job may use any image that the engine has"},
    {Weight::warning, "VM_TYPE OPENMPI_* VALID_COD_USERS", "only vanilla jobs run here"},
    {Weight::warning, "VM_MEMORY VM_MAX_* VM_NETWORKING*", "only vanilla jobs run here", "false", "VM_TYPE"},
    {Weight::warning, "LVM_VOLUME_GROUP_NAME LVM_THINPOOL_NAME THINPOOL_*",
     "jobs are limited within EXECUTE; to use that space, make a volume of it and mount it there", "false",
     "STARTD_ENFORCE_DISK_LIMITS"},
    {Weight::note, "LVM_* VOLUME_MANAGER_TIMEOUT", "jobs are limited within EXECUTE, without LVM", "false",
     "STARTD_ENFORCE_DISK_LIMITS"},
    {Weight::warning,
     "STARTD_JOB_HOOK_KEYWORD SLOT<N>_JOB_HOOK_KEYWORD *_HOOK_FETCH_WORK *_HOOK_REPLY_* "
     "*_HOOK_EVICT_CLAIM FetchWorkDelay",
     "no work is fetched through hooks"},
    {Weight::warning, "ENABLE_BACKFILL", "BOINC does not run; see SLOT_TYPE_<N>_BACKFILL"},
    {Weight::warning, "BACKFILL_SYSTEM START_BACKFILL EVICT_BACKFILL BOINC_Executable", "BOINC does not run",
     "false", "ENABLE_BACKFILL"},
    {Weight::warning, "HIBERNATE HIBERNATE_CHECK_INTERVAL", "the machine is never put to sleep"},
    {Weight::warning, "HIBERNATION_* UNHIBERNATE LINUX_HIBERNATION_METHOD",
     "the machine is never put to sleep", "false", "HIBERNATE_CHECK_INTERVAL"},
    {Weight::note, "CONDOR_SSH_TO_JOB_FAKE_PASSWD_ENTRY", "an account without a login shell always gets one"},
    {Weight::warning, "ENFORCE_CPU_AFFINITY SLOT<N>_CPU_AFFINITY",
     "the agent picks each job's CPUs; see RESERVED_CPU_LIST"},
    {Weight::warning,
     "CGROUP_HARD_MEMORY_LIMIT_EXPR CGROUP_LOW_MEMORY_LIMIT* MEMORY_USAGE_METRIC USE_PSS "
     "CGROUP_USE_PEAK_MEMORY",
     "memory is measured by the job's cgroup and limited to its slot's"},
    {Weight::warning, "CGROUP_IGNORE_CACHE_MEMORY", "a job's file cache does not count as its memory",
     "true"},
    {Weight::warning, "STARTER_ALWAYS_HOLD_ON_OOM", "only a job that passes its own limit is held"},
    {Weight::warning, "PRIVATE_NETWORK_INTERFACE HOST_ALIAS",
     "the agent advertises one host name and NETWORK_INTERFACE"},
    {Weight::warning, "NO_DNS", "names are looked up as usual; NETWORK_HOSTNAME sets this host's"},
    {Weight::warning, "OUTBOUND_CCB_ADDRESS USE_OUTBOUND_CCB CCB_OUTBOUND_NEXT_HOP",
     "the agent connects to its peers directly"},
    {Weight::note, "CCB_REQUIRED_TO_START", "the agent starts without its broker, and keeps trying"},
    {Weight::note,
     "ADVERTISE_IPV4_FIRST PREFER_OUTBOUND_IPV4 IGNORE_DNS_PROTOCOL_PREFERENCE "
     "IGNORE_TARGET_PROTOCOL_PREFERENCE",
     "PREFER_IPV4 alone decides", "true"},
    {Weight::note, "UPDATE_COLLECTOR_WITH_TCP", "ads always go over TCP", "true"},
    {Weight::note, "UPDATE_OFFSET UPDATE_SPREAD_TIME MASTER_UPDATE_INTERVAL",
     "all ads go out at the start, at a change, and at each UPDATE_INTERVAL"},
    {Weight::note, "ENABLE_STARTD_DAEMON_AD",
     "the startd's own ad goes to every collector that knows that kind", "true"},
    {Weight::warning, "HOSTALLOW_* HOSTDENY_*", "HTCondor has dropped it too; write ALLOW_ or DENY_"},
    {Weight::note, "GLEXEC_JOB GLEXEC_STARTER PRIVSEP_ENABLED", "HTCondor has dropped it too"},
    {Weight::warning, "USE_VOMS_ATTRIBUTES", "a proxy is known by its subject alone"},
    {Weight::warning, "AUTH_SSL_REQUIRE_CLIENT_CERTIFICATE AUTH_SSL_REQUIRE_CLIENT_MAPPING",
     "a client needs a certificate that is mapped", "true"},
    {Weight::warning, "BOOTSTRAP_SSL_SERVER_TRUST SEC_KNOWN_HOSTS SEC_SYSTEM_KNOWN_HOSTS",
     "a server is trusted only through an authority"},
    {Weight::warning, "SEC_SCITOKENS_PLUGIN_NAMES", "only CERTIFICATE_MAPFILE makes a user of a SciToken"},
    {Weight::warning, "USE_POOL_USERNAME_EQUIVALENT FS_ROOT_TO_CONDOR",
     "condor_pool and this host's root also count as condor", "true"},
    {Weight::warning,
     "CLASSAD_ENABLE_USER_HOME CLASSAD_USER_LIBS CLASSAD_USER_PYTHON_* STARTD_PLUGINS MASTER_PLUGINS "
     "PLUGINS PLUGIN_DIR",
     "a policy gets no home folders or functions from outside"},
    {Weight::warning, "STRICT_CLASSAD_EVALUATION", "a name that MY lacks is looked up in TARGET"},
    {Weight::warning, "STARTD_ENVIRONMENT", "set it in the agent's service unit"},
    {Weight::note, "MAX_FILE_DESCRIPTORS *_MAX_FILE_DESCRIPTORS",
     "the daemon takes as many descriptors as its hard limit allows"},
    {Weight::warning, "DEFAULT_MASTER_SHUTDOWN_SCRIPT MASTER_SHUTDOWN_<name> STARTD_REBOOT_COMMAND",
     "the agent runs no program when it stops; see ExecStopPost in systemd"},
    {Weight::warning, "START_DAEMONS START_MASTER", "the agent offers its slots whenever it runs", "true"},
    {Weight::warning, "ALLOW_ADMIN_COMMANDS", "ALLOW_ADMINISTRATOR alone decides", "true"},
    {Weight::warning, "MASTER_HA_LIST", "the agent does not share its role with another machine"},
    {Weight::note, "MASTER_NEW_BINARY_RESTART",
     "the package restarts the agent after an upgrade, and jobs keep running", "NEVER"},
    {Weight::warning, "ENABLE_KERNEL_TUNING LINUX_KERNEL_TUNING_SCRIPT",
     "the agent changes no setting of the kernel"},
    {Weight::warning, "ENABLE_CLAIMABLE_PARTITIONABLE_SLOTS MAX_PARTITIONABLE_SLOT_CLAIM_TIME",
     "only static and dynamic slots are claimed"},
    {Weight::warning, "CLAIM_PARTITIONABLE_LEFTOVERS",
     "a schedd that asks for the rest of a partitionable slot gets it", "true"},
    {Weight::warning, "SHARED_MACHINE_RESOURCE_*", "that resource is not offered"},
    {Weight::warning, "SLOT_TYPE_<N>_HIDDEN", "every slot is advertised"},
    {Weight::warning, "STARTD_CRON_NAME", "cron knobs must start with STARTD_CRON_"},
    {Weight::warning,
     "STARTD_EVAL_SLOT_ATTRS STARTD_JOB_HAS_REQUEST_ATTRS PROPORTIONAL_SWAP_ASSIGNMENT "
     "STARTUP_KEYBOARD_IDLE_BOOST SIMULATED_CPULOAD_EXPR "
     "MAX_DRAINING_ACTIVATION_DELAY SYSTEM_STARTD_LATCH_EXPRS",
     "slots behave as with HTCondor's default"},
    {Weight::note, "STARTD_RECOMPUTE_DISK_FREE", "Disk always follows the free space", "true"},
    {Weight::warning,
     "USE_NESTED_CUSTOM_RESOURCE_PROPS VERBOSE_NESTED_CUSTOM_RESOURCE_PROPS SYSAPI_GET_LOADAVG",
     "the ads are as with HTCondor's default", "true"},
    {Weight::note,
     "MATCH_TIMEOUT SHUTDOWN_FAST_TIMEOUT STARTER_UPDATE_INTERVAL_MAX STARTER_UPDATE_INTERVAL_TIMESLICE "
     "CGROUP_POLLING_INTERVAL PID_SNAPSHOT_INTERVAL TCP_KEEPALIVE_INTERVAL TIMEOUT_MULTIPLIER "
     "STARTD_TIMEOUT_MULTIPLIER STARTER_TIMEOUT_MULTIPLIER STARTER_UPLOAD_TIMEOUT "
     "STARTER_FILE_XFER_STALL_TIMEOUT",
     "the agent has a time of its own for that"},
    {Weight::note, "STATISTICS_TO_PUBLISH",
     "JobBusyTime and JobDuration are always published, and the daemon's own statistics never"},
    {Weight::warning, "AUTO_SET_NVIDIA_VISIBLE_DEVICES",
     "ENVIRONMENT_FOR_AssignedGPUs says which variables name a job's GPUs", "true"},
    {Weight::warning, "STARTER_SETS_HOME_ENV", "HOME is that of the job's account, unless the job sets it",
     "true"},
    {Weight::warning,
     "STARTER_NESTED_SCRATCH STARTER_MOVE_WORKING_DIR_ON_EXIT STARTER_REMOVE_EXECUTE_DIR_DELAY_TIME",
     "a sandbox is one folder, removed when its job ends"},
    {Weight::warning, "STARTER_SET_SLOT_SPLIT_CLAIM_IN_JOB_ENV", "a job gets no claim id"},
    {Weight::warning, "STARTER_REMOTE_CMD STARTER_REMOTE_DIR PARROT", "jobs start directly, on this machine"},
    {Weight::warning, "STARTD_SHOULD_WRITE_CLAIM_ID_FILE STARTD_CLAIM_ID_FILE",
     "no file in LOG holds claim ids"},
    {Weight::note, "STARTD_ADDRESS_FILE MASTER_ADDRESS_FILE",
     "no file holds the address; see 'agent status'"},
    {Weight::warning, "PER_JOB_NAMESPACES", "see MOUNT_UNDER_SCRATCH and MOUNT_PRIVATE_DEV_SHM", "true"},
    {Weight::note, "DEDICATED_EXECUTE_ACCOUNT_REGEXP EXECUTE_LOGIN_IS_DEDICATED USE_GID_PROCESS_TRACKING",
     "a job's processes are found by its cgroup or as descendants, whatever their account"},
    {Weight::warning, "RUN_FILETRANSFER_PLUGINS_WITH_ROOT", "plugins run as the job's user"},
    {Weight::warning,
     "ENABLE_MULTIFILE_TRANSFER_PLUGINS "
     "ALLOW_TRANSFER_REMAP_TO_MKDIR ALLOW_SCRIPTS_TO_RUN_AS_EXECUTABLES",
     "files are transferred as with HTCondor's default", "true"},
    {Weight::note,
     "FILE_TRANSFER_STATS_LOG LOG_FILETRANSFER_PLUGIN_* REDIRECT_FILETRANSFER_PLUGIN_STDERR_TO_STDOUT",
     "what a failed plugin says goes into the job's hold reason"},
    {Weight::warning, "JOB_EXECDIR_PERMISSIONS", "only the job's user can enter its sandbox", "user"},
    {Weight::warning, "PELICANCACHE DATA_REUSE_* CATALOG_SPACE", "there is no cache of input files"},
    {Weight::warning, "SOFT_UID_DOMAIN", "a job's owner needs an account here"},
    {Weight::warning, "USERID_MAP", "accounts come from the system's database"},
    {Weight::note, "BENCHMARKS_JOBLIST", "the agent has its own benchmark"},
    {Weight::note, "SLOT_CONFIG_FAILURE_MODE", "slots that do not add up stop the agent"},
    {Weight::note, "PERIODIC_CHECKPOINT", "there is no standard universe"},
    {Weight::note, "STARTD_HISTORY STARTD_EVENTLOG", "see 'agent history'"},
    {Weight::note, "STARTD_PRINT_ADS_*", "see 'agent status --json'"},
    {Weight::note, "STARTD_LOG STARTER_LOG STARTER_DEBUG LOG_TO_SYSLOG",
     "the agent writes one log in LOG; see STARTD_DEBUG"},
    {Weight::note, "SEC_*_SESSION_DURATION SEC_*_SESSION_LEASE", "the agent sets how long a session lasts"},
    {Weight::note, "FIPS", "all cryptography is that of the system's OpenSSL"},
};

constexpr KnobsWithoutBearing kKnobsWithoutBearing[] = {
    {"ADD_WINDOWS_FIREWALL_EXCEPTION DOT_NET_VERSIONS STARTD_PUBLISH_DOTNET STARTD_PUBLISH_WINREG "
     "USE_VISIBLE_DESKTOP WINDOWS_* CREDD_CACHE_LOCALLY CREDD_HOST "
     "CREDD_TEST_INTERVAL",
     "They are for Windows."},
    {"ACCOUNTANT_HOST AUTO_INCLUDE_* COLLECTOR COLLECTOR_ADDRESS_FILE COLLECTOR_USES_SHARED_PORT "
     "COLLECTOR_*SOCKET_BUFSIZE CONDOR_GAHP* CREDD DC_DAEMON_LIST GRIDMANAGER HAD HAD_USE_* HA_LOCK_* "
     "HA_POLL_PERIOD KBDD NEGOTIATOR REPLICATION REPLICATION_USE_SHARED_PORT SCHEDD SHADOW STARTD "
     "STARTER STARTER_LIST MASTER IS_LOCAL_STARTD LOCAL_UNIVERSE_* USE_CGROUPS_FOR_LOCAL_UNIVERSE",
     "They find or steer other daemons. The check names any in DAEMON_LIST."},
    {"MASTER_BACKOFF_* MASTER_RECOVER_FACTOR MASTER_CHECK_NEW_EXEC_INTERVAL MASTER_NEW_BINARY_DELAY "
     "MASTER_INSTANCE_LOCK MASTER_SET_TZ *NOT_RESPONDING_* OBITUARY_LOG_LENGTH PUBLISH_OBITUARIES "
     "PARENT_CHECK_* STARTER_FIRST_CHILDALIVE_DELAY STARTER_XFER_LAST_ALIVE_* "
     "STARTD_SEND_READY_AFTER_FIRST_UPDATE DEFAULT_KILL_CHILDREN_ON_EXIT CGROUP_ALL_DAEMONS "
     "SEC_USE_FAMILY_SESSION ALREADY_CREATED_LOCAL_DYNAMIC_DIRECTORIES STARTER_SLOT_NAME "
     "STARTD_ASSIGNED_AFFINITY",
     "They are between a master, a startd and its starters, which are one program here."},
    {"PROCD PROCD_* USE_PROCD MAX_PROCD_LOG RESTART_PROCD_ON_ERROR M*_TRACKING_GID USE_PROCESS_GROUPS "
     "USE_PID_NAMESPACE_INIT USE_CLONE_TO_CREATE_PROCESSES MAX_PID_COLLISION_RETRY "
     "CREATE_CGROUP_WITHOUT_ROOT STARTD_LEFTOVER_PROCS_BREAK_SLOTS BROKEN_SLOT_CONTEXT_ATTRS "
     "CONTINUE_TO_ADVERTISE_BROKEN_DYNAMIC_SLOTS PREEN PREEN_* AGGRESSIVE_CLEANUP_REMINDER "
     "STARTD_CLEANUP_REMINDER_TIMER_INTERVAL",
     "The agent tracks a job's processes and cleans up after it by itself."},
    {"SHARED_PORT_DAEMON_AD_FILE SHARED_PORT_DEFAULT_ID SHARED_PORT_HTTP_FORWARDING_ID "
     "SHARED_PORT_MAX_WORKERS SHARED_ENDPOINT_* DAEMON_SOCKET_DIR ALWAYS_REUSEADDR MAX_*_PER_CYCLE "
     "NETWORK_MAX_PENDING_CONNECTS SERVICE_COMMAND_SOCKET_MAX_SOCKET_INDEX SOCKET_LISTEN_BACKLOG "
     "PIPE_BUFFER_MAX UDP_*_FRAGMENT_SIZE WANT_UDP_COMMAND_SOCKET USE_UDP_FOR_DC_SIGNALS "
     "NEVER_USE_KILL_FOR_DC_SIGNALS DAEMON_CORE_KILL_ANY_PROCESS NONBLOCKING_COLLECTOR_UPDATE "
     "TCP_UPDATE_COLLECTORS UPDATE_VIEW_COLLECTOR_WITH_TCP DEAD_COLLECTOR_MAX_AVOIDANCE_TIME "
     "DNS_CACHE_REFRESH PASSWD_CACHE_REFRESH ENABLE_CLASSAD_CACHING MAX_TIME_SKIP CONDOR_FSYNC "
     "SEC_TCP_SESSION_* SEC_SESSION_DURATION_SLOP SEC_USE_LOW_DATA_MODE "
     "SEC_ENABLE_RESUME_SERVER_RESPONSE PASSWORD_AUTHENTICATION_TIMEOUT MAX_SLOT_TYPES IDLE_INTERVAL "
     "STARTD_HAS_BAD_UTMP LIGO_NFS_SERVER_HACKS RUNTIME_CONFIG_ADMIN HISTORY_HELPER_MAX_CONCURRENCY",
     "They tune sockets, caches and tables that the agent does not have."},
    {"MASTER_LOG MASTER_SHUTDOWN_LOG KERNEL_TUNING_LOG STARTER_LOG_NAME_APPEND STARTD_EVENTLOG_* "
     "TOUCH_LOG_INTERVAL LOCK_FILE_UPDATE_INTERVAL MAX_DAEMON_HISTORY_* STARTD_CRON_LOG_* "
     "STARTD_CRON_CONFIG_VAL STARTD_CRON_*JOB_LOAD DCSTATISTICS_* STATISTICS_WINDOW_QUANTUM* "
     "STATISTICS_WINDOW_SECONDS_STARTER STATISTICS_TO_PUBLISH_LIST",
     "The agent has one log, which takes what cron jobs complain of, and one set of statistics."},
    {"ABORT_ON_EXCEPTION EXCEPT_ON_ERROR CORE_FILE_NAME CREATE_CORE_FILES DROP_CORE_ON_RECONFIG "
     "FAKE_CREATE_THREAD SEC_DEBUG_PRINT_KEYS STARTD_EVAL_SLOT_ATTRS_DEBUG STARTD_TRACE_PUBLISH_CALLS "
     "TESTING_COLOR_FROM_JOB_AD TEST_HTCONDOR_993 TEST_JOB_CAN_BREAK_SLOT "
     "TREAT_REMOVE_EXEC_DIR_FAIL_AS_LV_FAIL COALESCE_FAILURE_MODE GUIDANCE_MUMS_THE_WORD VMU_TESTING "
     "ADVERTISE_CMR_UPTIME_SECONDS",
     "They test or debug HTCondor itself."},
    {"AUTH_SSL_USE_VOMS_IDENTITY BOOTSTRAP_SSL_SERVER_TRUST_PROMPT_USER KERBEROS_CLIENT_KEYTAB "
     "SEC_SCITOKENS_PLUGIN_* "
     "FS_REMOTE_DIR SEC_ACCEPT_CAPABILITY_TOKENS FS_ALLOW_UNSAFE "
     "SEC_FS_ENFORCE_CHANNEL_BINDING "
     "DISABLE_AUTHENTICATION_IP_CHECK",
     "They steer or loosen ways of authenticating that the agent does not offer. It does not serve where"
     " no other way is allowed."},
    {"SEC_ENABLE_SCITOKEN_EXCHANGE SEC_ENABLE_TOKEN_* SEC_ISSUED_TOKEN_EXPIRATION "
     "SEC_TOKEN_AP_SIGNING_KEY_NAME SEC_TOKEN_FETCH_ALLOWED_SIGNING_KEYS SEC_TOKEN_ISSUER_KEY "
     "SEC_TOKEN_REQUEST_* SEC_USE_TOKENS_DATABASE TOKENS_DATABASE TOKEN_REQUEST_*",
     "The agent issues no tokens."},
    {"VM_GAHP_* VM_KILLING_TIMEOUT VM_RECHECK_INTERVAL VM_SOFT_SUSPEND VM_STATUS_* "
     "MEMORY_USAGE_METRIC_VM CHECK_REACTIVATE_AFTER_CHECKPOINT "
     "DISABLE_EXECUTE_DIRECTORY_ENCRYPTION DISCARD_SESSION_KEYRING_ON_STARTUP USE_KEYRING_SESSIONS "
     "KEYRING_SESSION_CREATION_TIMEOUT ALLOW_COMMON_FILES_ON_LVS ALLOW_LVS_TO_BIND_MOUNT_COMMON_FILES "
     "FORBID_*_MAPPING",
     "They concern kinds of jobs that match other nodes."},
    {"DELEGATE_JOB_GSI_CREDENTIALS* SEC_CREDENTIAL_DIRECTORY_OAUTH ALLOW_OAUTH_WITHOUT_ENCRYPTION",
     "The access point hands out a job's proxy and tokens, always encrypted."},
    {"BYTES_REQUIRED_TO_QUEUE_FOR_TRANSFER TRANSFER_QUEUE_USER_EXPR ENABLE_HTTP_PUBLIC_FILES "
     "SIGN_S3_URLS",
     "The access point decides these for a transfer."},
    {"DETECTED_CORES DETECTED_MEMORY DETECTED_PHYSICAL_CPUS IPV4_ADDRESS IPV6_ADDRESS UTSNAME_* "
     "PYTHON3_VERSION_MINOR",
     "They are detected."},
};

// A name that only a wildcard here covers is still checked for being a typo of one of ours.
constexpr std::string_view kIrrelevantKnobs =
    "ABSENT_* ACCOUNTANT_* ADSTASH* ANNEX_* APPEND_* BOINC_* CCB_* CKPT_* CLASSAD_* COLLECTOR* "
    "CONCURRENCY_* CONDOR_* CONDORC_* CONTAINER_* CRED* C_GAHP_* DAGMAN* DC* DEDICATED_* DEFAULT_* "
    "DEFRAG* DELEGATE_* EC2_* EMAIL_* EVENT_* EXTENDED_SUBMIT_* FILE_* FLOCK_* FS_* GAHP_* GANGLIA* "
    "GCE_* GRID* GROUP_* GSI_* HAD* HA_* HISTORY* HPC_* HTTP_PUBLIC_* IGNORE_* INTERACTIVE_* "
    "JOB_DEFAULT_* JOB_EPOCH_* JOB_IS_* JOB_QUEUE_* JOB_ROUTER* JOB_START_* JOB_STOP_* JOB_TRANSFORM_* "
    "KBDD* LOCAL_CREDMON_* LOCAL_UNIV* LOCK_* LOG_* MAIL* MASTER* MAX_* MIN_* MPI_* NEGOTIAT* "
    "NICE_USER_* NOT_RESPONDING_* OFFLINE_* PERIODIC_* PLACEMENTD* POOL_HISTORY_* PREEMPTION_* PREEN* "
    "PROCD* PROTECTED_* QUEUE_* RECONNECT_* REMOTE_* REPLICATION* ROOSTER* ROTATE_* SCHED* SHADOW* "
    "SHARED_PORT* SSH* STARTUP_* STATISTICS_* SUBMIT* SYSTEM_* TOOL* TRANSFER* TRUNC_* UDP_* USER_* "
    "USERLOG_* USE_* UWCS_* TESTINGMODE_* VM_* WARN_* X509_* XEN_* *_ADDRESS_FILE *_AUTHORIZATION_URL "
    "*_CLIENT_ID *_CLIENT_SECRET_FILE *_CREDMON_* *_DEBUG *_DEBUG_WAIT *_GAHP *_GAHP_* *_HOOK_* *_LIMIT"
    " *_LOCK *_LOG *_RETURN_URL_SUFFIX *_SIGNIFICANT_ATTRIBUTES* *_SUPER_USERS *_TOKEN_URL "
    "*_JOB_ATTRS *_SETTABLE_ATTRS_* *_TIMEOUT_MULTIPLIER ALLOW_ADVERTISE* ALLOW_OWNER* "
    "ALLOW_*_COLLECTOR ALLOW_*_MASTER ALLOW_*_NEGOTIATOR ALLOW_*_SCHEDD DENY_ADVERTISE* DENY_OWNER* "
    "DENY_*_COLLECTOR DENY_*_MASTER DENY_*_NEGOTIATOR DENY_*_SCHEDD SEC_ADVERTISE_* SEC_OWNER_* "
    "SEC_CREDENTIAL_* SEC_ENABLE_* SEC_TCP_* SEC_TOKEN_* SEC_*_TIMEOUT SEC_*_COLLECTOR SEC_*_SCHEDD "
    "BENCHMARKS_* STARTD_CRON_*_JOB_LOAD STARTD_FACTORY_* STARTD_PRINT_* STARTD_PUBLISH_* "
    "ACCOUNTING_DOMAIN ALIVE_INTERVAL ALLOW_PSLOT_PREEMPTION ALLOW_SUBMIT_* ALLOW_TRANSFER_* "
    "ALTERNATE_JOB_SPOOL ALWAYS_* AUTO_SET_* BLAHPD_LOCATION BROKEN_SLOT_* CGROUP_USE_* CHECKPOINT_* "
    "CHOWN_JOB_SPOOL_FILES CLAIM_RECYCLING_* CLIENT_TIMEOUT CM_IP_ADDR CONTINUE_TO_ADVERTISE_* CREATE_*"
    " CURB_MATCHMAKING DEAD_COLLECTOR_* DEBUG_TIME_FORMAT DISCARD_SESSION_* ENABLE_DEPRECATION_WARNINGS"
    " ENABLE_HISTORY_ROTATION ENABLE_HTTP_* ENABLE_MULTIFILE_* ENABLE_USERLOG_* EXPIRE_INVALIDATED_ADS "
    "GPU_DISCOVERY_EXTRA GPU_MONITOR GRACEFULLY_REMOVE_JOBS HANDLE_QUERY_* HOLD_JOB_* INCLUDE"
    " INVALID_LOG_FILES JOB_OWNER_* JOB_SPOOL_PERMISSIONS KEEP_* KEYBOARD_CPUS LIMIT_DIRECTORY_ACCESS "
    "LINUX_KERNEL_* LOCAL_DISK_LOCK_DIR LOGS_USE_TIMESTAMP NETWORK_MAX_* NONBLOCKING_* OBITUARY_* "
    "PER_JOB_* POLLING_PERIOD PRIORITY_HALFLIFE PYTHON3* QUERY_TIMEOUT Q_QUERY_TIMEOUT "
    "REQUEST_CLAIM_TIMEOUT RESERVED_SWAP SEC_DEBUG_* SEC_INVALIDATE_* SEC_ISSUED_* SEC_PASSWORD_DOMAIN "
    "SEC_USE_* SECURITY_MODEL SENDMAIL SHARE SIGNIFICANT_ATTRIBUTES SMTP_SERVER START_*_UNIVERSE "
    "STARTD_AD_REEVAL_EXPR STARTD_CONTACT_TIMEOUT STARTD_LEFTOVER_* STARTD_RECOMPUTE_* "
    "STARTD_SENDS_ALIVES STARTD_SHOULD_* STARTER_FILE_XFER_* STARTER_LOCAL* STARTER_UPDATE_INTERVAL_* "
    "STATE_FILE TEMP_DIR TMP_DIR TRUST_DOMAIN_CA* UNUSED_CLAIM_TIMEOUT UPDATE_*_WITH_TCP "
    "VALID_SPOOL_FILES ADD_WINDOWS_* AP_* BYTES_REQUIRED_* CERTIFICATE_MAPFILE_* "
    "CONDOR_ADMIN DYNAMIC_RUN_* ECRYPTFS_* ENCRYPT_EXECUTE_DIRECTORY_FILENAMES FORCE_NEGOTIATOR_* "
    "GLOBAL_JOB_ID_* LIBVIRT_* MAX_STARTER_LOG MERGE_JOB_ROUTER_* PRIOR_UID_DOMAIN REAL_TIME_JOB_* "
    "RUN_CLEANUP_* SEC_IMPERSONATION_* SEC_SESSION_* SKIP_WINDOWS_* TRUSTED_VAULT_HOSTS VIEW_SERVER* "
    "WINDOWED_STAT_WIDTH ParallelSchedulingGroup";

}  // namespace

std::span<const IgnoredKnobs> ignored_knobs() { return kIgnoredKnobs; }

std::span<const KnobsWithoutBearing> knobs_without_bearing() { return kKnobsWithoutBearing; }

std::string_view irrelevant_knob_patterns() { return kIrrelevantKnobs; }

}  // namespace startd::config
