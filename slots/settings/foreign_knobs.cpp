#include "slots/settings/foreign_knobs.h"

namespace startd::config {
namespace {

using Weight = IgnoredKnobs::Weight;

constexpr IgnoredKnobs kIgnoredKnobs[] = {
    {Weight::unsafe, "ENCRYPT_EXECUTE_DIRECTORY STARTD_ENCRYPT_EXECUTE_DISK", "sandboxes are not encrypted"},
    {Weight::unsafe, "SINGULARITY_JOB USE_DEFAULT_CONTAINER", "jobs would run outside a container"},
    {Weight::unsafe, "NAMED_CHROOT", "jobs would run outside a chroot"},
    {Weight::unsafe, "STARTD_ENFORCE_DISK_LIMITS THINPOOL_NAME", "a job's disk is not capped"},
    {Weight::unsafe,
     "STARTD_JOB_HOOK_KEYWORD SLOT<N>_JOB_HOOK_KEYWORD STARTER_JOB_HOOK_KEYWORD "
     "STARTER_DEFAULT_JOB_HOOK_KEYWORD",
     "job hooks do not run"},
    {Weight::unsafe, "NO_JOB_NETWORKING", "jobs can reach the network"},
    {Weight::unsafe, "STARTER_RLIMIT_AS", "a job's address space is not capped"},
    {Weight::unsafe, "STARTER_HIDE_GPU_DEVICES", "a job is told its GPUs, but can open the others"},
    {Weight::unsafe, "GLEXEC_JOB GLEXEC_STARTER PRIVSEP_ENABLED", "jobs do not start through a helper"},
    {Weight::unsafe, "SEC_TOKEN_MAX_AGE", "old tokens are accepted; SEC_TOKEN_REVOCATION_EXPR can test iat"},
    {Weight::note, "SINGULARITY DOCKER JAVA JAVA_*", "jobs that need it will match other nodes"},
    {Weight::warning, "SINGULARITY_* DOCKER_* DEFAULT_CONTAINER_IMAGE",
     "container jobs will match other nodes"},
    {Weight::warning, "VM_TYPE VM_MEMORY VM_MAX_* VM_NETWORKING* OPENMPI_* VALID_COD_USERS",
     "only vanilla jobs run here"},
    {Weight::warning, "LVM_* THINPOOL_*", "sandboxes are plain folders"},
    {Weight::warning,
     "*_HOOK_FETCH_WORK *_HOOK_REPLY_* *_HOOK_EVICT_CLAIM *_HOOK_PREPARE_JOB* *_HOOK_JOB_EXIT* "
     "FetchWorkDelay",
     "job hooks do not run"},
    {Weight::warning, "ENABLE_BACKFILL BACKFILL_SYSTEM START_BACKFILL EVICT_BACKFILL BOINC_Executable",
     "BOINC does not run; see SLOT_TYPE_<N>_BACKFILL"},
    {Weight::warning, "HIBERNATE HIBERNATE_* HIBERNATION_* UNHIBERNATE LINUX_HIBERNATION_METHOD",
     "the machine is never put to sleep"},
    {Weight::warning, "ENABLE_CHIRP ENABLE_CHIRP_* CHIRP_*", "there is no Chirp"},
    {Weight::warning, "ENABLE_SSH_TO_JOB ENABLE_PEEK_JOB SSH_TO_JOB_*",
     "condor_ssh_to_job and condor_tail do not work"},
    {Weight::warning, "ENFORCE_CPU_AFFINITY SLOT<N>_CPU_AFFINITY",
     "the agent picks each job's CPUs; see RESERVED_CPU_LIST"},
    {Weight::warning, "CGROUP_HARD_MEMORY_LIMIT_EXPR CGROUP_LOW_MEMORY_LIMIT* MEMORY_USAGE_METRIC USE_PSS",
     "memory is measured by the job's cgroup and limited to its slot's"},
    {Weight::warning, "ENABLE_RUNTIME_CONFIG ENABLE_PERSISTENT_CONFIG",
     "condor_config_val cannot change knobs"},
    {Weight::warning, "LOWPORT HIGHPORT IN_LOWPORT IN_HIGHPORT OUT_LOWPORT OUT_HIGHPORT",
     "the agent listens on SHARED_PORT_PORT, and connects from any port"},
    {Weight::warning, "PRIVATE_NETWORK_INTERFACE HOST_ALIAS",
     "the agent advertises one host name and NETWORK_INTERFACE"},
    {Weight::warning, "HOSTALLOW_* HOSTDENY_*", "HTCondor has dropped it too; write ALLOW_ or DENY_"},
    {Weight::warning, "CERTIFICATE_MAPFILE", "a token's subject is taken as it is"},
    {Weight::warning, "SEC_CREDENTIAL_DIRECTORY_KRB", "jobs get no Kerberos tickets"},
    {Weight::warning, "CLASSAD_ENABLE_USER_HOME CLASSAD_USER_LIBS CLASSAD_USER_PYTHON_MODULES STARTD_PLUGINS",
     "a policy gets no home folders or functions from outside"},
    {Weight::warning, "STRICT_CLASSAD_EVALUATION", "a name that MY lacks is looked up in TARGET"},
    {Weight::warning, "DAEMON_SHUTDOWN DAEMON_SHUTDOWN_FAST", "see STARTD_NOCLAIM_SHUTDOWN"},
    {Weight::warning, "STARTD_ENVIRONMENT STARTD_ARGS", "set it in the agent's service unit"},
    {Weight::warning, "STARTD_DIRECT_ATTACH_*", "slots are offered only through the collector"},
    {Weight::warning, "ENABLE_CLAIMABLE_PARTITIONABLE_SLOTS MAX_PARTITIONABLE_SLOT_CLAIM_TIME",
     "only static and dynamic slots are claimed"},
    {Weight::warning, "SLOT_TYPE_<N>_HIDDEN", "every slot is advertised"},
    {Weight::warning, "STARTD_CRON_NAME", "cron knobs must start with STARTD_CRON_"},
    {Weight::warning, "STARTD_CRON_*_METRICS", "what the script prints is published as it is"},
    {Weight::warning, "STARTD_EVAL_SLOT_ATTRS STARTD_JOB_HAS_REQUEST_ATTRS PROPORTIONAL_SWAP_ASSIGNMENT",
     "slots behave as with HTCondor's default"},
    {Weight::warning, "RUN_FILETRANSFER_PLUGINS_WITH_ROOT", "plugins run as the job's user"},
    {Weight::warning, "JOB_EXECDIR_PERMISSIONS", "only the job's user can enter its sandbox"},
    {Weight::warning, "PELICANCACHE DATA_REUSE_*", "there is no cache of input files"},
    {Weight::warning, "SOFT_UID_DOMAIN", "a job's owner needs an account here"},
    {Weight::warning, "USERID_MAP", "accounts come from the system's database"},
    {Weight::note, "GPU_MONITOR", "GPUs are assigned, but their use is not measured"},
    {Weight::note, "BENCHMARKS_JOBLIST", "the agent has its own benchmark"},
    {Weight::note, "SLOT_CONFIG_FAILURE_MODE", "slots that do not add up stop the agent"},
    {Weight::note, "PERIODIC_CHECKPOINT", "there is no standard universe"},
    {Weight::note, "STARTD_HISTORY STARTD_EVENTLOG", "see 'agent history'"},
    {Weight::note, "STARTD_LOG STARTER_LOG STARTER_DEBUG LOG_TO_SYSLOG",
     "the agent writes one log in LOG; see STARTD_DEBUG"},
    {Weight::note, "SEC_*_SESSION_DURATION SEC_*_SESSION_LEASE", "the agent sets how long a session lasts"},
    {Weight::note, "FIPS", "all cryptography is that of the system's OpenSSL"},
};

// A name that only a wildcard here covers is still checked for being a typo of one of ours.
constexpr std::string_view kIrrelevantKnobs =
    "ABSENT_* ACCOUNTANT_* ADSTASH* ANNEX_* APPEND_* AUTH_SSL_* BOINC_* BOOTSTRAP_SSL_* CCB_* CKPT_* "
    "CLASSAD_* COLLECTOR* CONCURRENCY_* CONDOR_* CONDORC_* CONTAINER_* CRED* C_GAHP_* DAGMAN* DC* "
    "DEDICATED_* DEFAULT_* DEFRAG* DELEGATE_* EC2_* EMAIL_* EVENT_* EXTENDED_SUBMIT_* FILE_* FLOCK_* FS_* "
    "GAHP_* GANGLIA* GCE_* GRID* GROUP_* GSI_* HAD* HA_* HISTORY* HPC_* HTTP_PUBLIC_* IGNORE_* "
    "INTERACTIVE_* JOB_DEFAULT_* JOB_EPOCH_* JOB_IS_* JOB_QUEUE_* JOB_ROUTER* JOB_START_* JOB_STOP_* "
    "JOB_TRANSFORM_* KBDD* KERBEROS_* LOCAL_CREDMON_* LOCAL_UNIV* LOCK_* LOG_* MAIL* MASTER* MAX_* MIN_* "
    "MPI_* NEGOTIAT* NICE_USER_* NOT_RESPONDING_* OFFLINE_* PERIODIC_* PERSISTENT_* PLACEMENTD* "
    "POOL_HISTORY_* PREEMPTION_* PREEN* PROCD* PROTECTED_* QUEUE_* RECONNECT_* REMOTE_* REPLICATION* "
    "ROOSTER* ROTATE_* SCHED* SCITOKENS_* SETTABLE_ATTRS_* SHADOW* SHARED_PORT* SSH* STARTUP_* STATISTICS_* "
    "SUBMIT* SYSTEM_* TOOL* TRANSFER* TRUNC_* UDP_* USER_* USERLOG_* USE_* UWCS_* TESTINGMODE_* VM_* WARN_* "
    "WINDOWS_* X509_* XEN_* "
    "*_ADDRESS_FILE *_AUTHORIZATION_URL *_CLIENT_ID *_CLIENT_SECRET_FILE *_CREDMON_* *_DEBUG *_DEBUG_WAIT "
    "*_GAHP *_GAHP_* *_HOOK_* *_LIMIT *_LOCK *_LOG *_RETURN_URL_SUFFIX *_SIGNIFICANT_ATTRIBUTES* "
    "*_SUPER_USERS *_TEST_URL *_TOKEN_URL *_JOB_ATTRS *_SETTABLE_ATTRS_* *_TIMEOUT_MULTIPLIER "
    "ALLOW_ADVERTISE* ALLOW_CONFIG* ALLOW_OWNER* ALLOW_*_COLLECTOR ALLOW_*_MASTER ALLOW_*_NEGOTIATOR "
    "ALLOW_*_SCHEDD DENY_ADVERTISE* DENY_CONFIG* DENY_OWNER* DENY_*_COLLECTOR DENY_*_MASTER "
    "DENY_*_NEGOTIATOR DENY_*_SCHEDD "
    "SEC_ADVERTISE_* SEC_CLAIMTOBE_* SEC_CONFIG_* SEC_OWNER_* SEC_CREDENTIAL_* SEC_ENABLE_* SEC_SCITOKENS_* "
    "SEC_TCP_* SEC_TOKEN_* SEC_*_TIMEOUT SEC_*_COLLECTOR SEC_*_SCHEDD BENCHMARKS_* STARTD_CRON_*_JOB_LOAD "
    "STARTD_FACTORY_* STARTD_PRINT_* STARTD_PUBLISH_* "
    "ABORT_ON_EXCEPTION ACCOUNTING_DOMAIN ADVERTISE_IPV4_FIRST ALIVE_INTERVAL ALLOW_ADMIN_COMMANDS "
    "ALLOW_PSLOT_PREEMPTION ALLOW_SCRIPTS_TO_RUN_AS_EXECUTABLES ALLOW_SUBMIT_* ALLOW_TRANSFER_* "
    "ALTERNATE_JOB_SPOOL ALWAYS_* AUTO_INCLUDE_* AUTO_SET_* BLAHPD_LOCATION BROKEN_SLOT_* "
    "CGROUP_ALL_DAEMONS CGROUP_IGNORE_CACHE_MEMORY CGROUP_POLLING_INTERVAL CGROUP_USE_* CHECKPOINT_* "
    "CHOWN_JOB_SPOOL_FILES CLAIM_PARTITIONABLE_LEFTOVERS CLAIM_RECYCLING_* CLIENT_TIMEOUT CM_IP_ADDR "
    "CONTINUE_TO_ADVERTISE_* CORE_FILE_NAME CREATE_* CURB_MATCHMAKING DAEMON_SOCKET_DIR DEAD_COLLECTOR_* "
    "DEBUG_TIME_FORMAT DISABLE_EXECUTE_DIRECTORY_ENCRYPTION DISCARD_SESSION_* DNS_CACHE_REFRESH "
    "ENABLE_CLASSAD_CACHING ENABLE_DEPRECATION_WARNINGS ENABLE_HISTORY_ROTATION ENABLE_HTTP_* "
    "ENABLE_KERNEL_TUNING ENABLE_MULTIFILE_* ENABLE_STARTD_DAEMON_AD ENABLE_USERLOG_* "
    "EXECUTE_LOGIN_IS_DEDICATED EXPIRE_INVALIDATED_ADS FILETRANSFER_PLUGIN_* GPU_DISCOVERY_EXTRA "
    "GRACEFULLY_REMOVE_JOBS HANDLE_QUERY_* HOLD_JOB_* INCLUDE INVALID_LOG_FILES IS_LOCAL_STARTD JOB_OWNER_* "
    "JOB_SPOOL_PERMISSIONS KEEP_* KEYBOARD_CPUS LIMIT_DIRECTORY_ACCESS LINUX_KERNEL_* LOCAL_DISK_LOCK_DIR "
    "LOGS_USE_TIMESTAMP MATCH_TIMEOUT NETWORK_MAX_* NO_DNS NONBLOCKING_* OBITUARY_* PASSWD_CACHE_REFRESH "
    "PER_JOB_* PID_SNAPSHOT_INTERVAL PLUGINS PLUGIN_DIR POLLING_PERIOD PREFER_OUTBOUND_IPV4 "
    "PRIORITY_HALFLIFE PUBLISH_OBITUARIES PYTHON3* QUERY_TIMEOUT Q_QUERY_TIMEOUT REQUEST_CLAIM_TIMEOUT "
    "RESERVED_SWAP RESTART_PROCD_ON_ERROR SEC_DEBUG_* SEC_INVALIDATE_* SEC_ISSUED_* SEC_PASSWORD_DOMAIN "
    "SEC_SYSTEM_KNOWN_HOSTS SEC_USE_* SECURITY_MODEL SENDMAIL SHARE SHUTDOWN_FAST_TIMEOUT SIGN_S3_URLS "
    "SIGNIFICANT_ATTRIBUTES SMTP_SERVER SOCKET_LISTEN_BACKLOG SSL_SKIP_HOST_CHECK START_*_UNIVERSE "
    "START_DAEMONS START_MASTER STARTD STARTD_AD_REEVAL_EXPR STARTD_CLAIM_ID_FILE STARTD_CONTACT_TIMEOUT "
    "STARTD_CRON_CONFIG_VAL STARTD_CRON_LOG_* STARTD_HAS_BAD_UTMP STARTD_LEFTOVER_* STARTD_RECOMPUTE_* "
    "STARTD_SENDS_ALIVES STARTD_SHOULD_* STARTER STARTER_ALWAYS_HOLD_ON_OOM STARTER_FILE_XFER_* "
    "STARTER_LIST STARTER_LOCAL* STARTER_LOG_NAME_APPEND STARTER_NESTED_SCRATCH STARTER_SETS_HOME_ENV "
    "STARTER_UPDATE_INTERVAL_* STARTER_UPLOAD_TIMEOUT STASH_PLUGIN STATE_FILE TCP_KEEPALIVE_INTERVAL "
    "TCP_UPDATE_COLLECTORS TEMP_DIR TIMEOUT_MULTIPLIER TMP_DIR TOUCH_LOG_INTERVAL TRUST_DOMAIN_CA* "
    "UNUSED_CLAIM_TIMEOUT UPDATE_OFFSET UPDATE_SPREAD_TIME UPDATE_*_WITH_TCP VALID_SPOOL_FILES "
    "WANT_UDP_COMMAND_SOCKET "
    "ADD_WINDOWS_* ASSUME_COMPATIBLE_* AP_* BYTES_REQUIRED_* CERTIFICATE_MAPFILE_* CONDOR_ADMIN "
    "DC_DAEMON_LIST DETECTED_CORES DETECTED_MEMORY DETECTED_PHYSICAL_CPUS DOT_NET_VERSIONS DYNAMIC_RUN_* "
    "ECRYPTFS_* ENCRYPT_EXECUTE_DIRECTORY_FILENAMES FORCE_NEGOTIATOR_* GLOBAL_JOB_ID_* "
    "LIBVIRT_* MAX_STARTER_LOG MEMORY_USAGE_METRIC_VM MERGE_JOB_ROUTER_* NEGOTIATOR PRIOR_UID_DOMAIN "
    "REAL_TIME_JOB_* RUN_CLEANUP_* SEC_IMPERSONATION_* SEC_SESSION_* SKIP_WINDOWS_* "
    "STARTER_UPDATE_INTERVAL_MAX TOKEN_REQUEST_* TRUSTED_VAULT_HOSTS UTSNAME_* VIEW_SERVER* "
    "VM_KILLING_TIMEOUT WINDOWED_STAT_WIDTH ParallelSchedulingGroup ";

}  // namespace

std::span<const IgnoredKnobs> ignored_knobs() { return kIgnoredKnobs; }

std::string_view irrelevant_knob_patterns() { return kIrrelevantKnobs; }

}  // namespace startd::config
