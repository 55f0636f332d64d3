// A configuration as typed, validated values. Replaced whole on reconfiguration.
//
// compile() fills every field; the defaults and each field's knob are in knobs_of_*.cpp. An empty text or
// list means that the knob has no value.
#pragma once

#include <any>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <typeindex>
#include <vector>

#include "probes/base/result.h"
#include "probes/base/text.h"
#include "slots/classad/expr.h"
#include "slots/config/config.h"

namespace startd::config {

struct HostFacts;
struct Sources;

using Seconds = std::int64_t;
using StringList = std::vector<std::string>;
using OptionalExpr = std::optional<classad::Expr>;

struct NamedExpr {
  std::string name;
  classad::Expr expr;
};

struct HardwareSettings {
  bool count_hyperthreads = true;
  // NUM_CPUS after MAX_NUM_CPUS. Unless it was set, DETECTED_CPUS_LIMIT.
  std::int64_t num_cpus = 0;
  bool num_cpus_is_set = false;   // NUM_CPUS itself
  std::int64_t max_num_cpus = 0;  // 0: no limit
  std::int64_t detected_cpus_limit = 0;
  std::optional<std::int64_t> memory_mib;  // MEMORY, before RESERVED_MEMORY is taken off
  std::int64_t reserved_memory_mib = 0;
  std::optional<std::int64_t> disk_kib;
  std::int64_t reserved_disk_mib = 0;
  std::string reserved_cpu_list;  // such as "0-1,64"
  bool detect_gpus = true;        // false where the site lists its GPUs or has its own script
  Seconds gpu_driver_timeout = 60;
  Seconds gpu_check_interval = 300;
  OptionalExpr run_benchmarks;
};

// ARCH, OPSYS and the like, which a site may override.
struct PlatformSettings {
  std::string arch;
  std::string opsys;
  std::string opsys_legacy;
  std::string opsys_name;
  std::string opsys_short_name;
  std::string opsys_long_name;
  std::string opsys_and_version;
  std::optional<std::int64_t> opsys_major_version;
  std::optional<std::int64_t> opsys_version;
};

struct SlotType {
  int id = 0;
  std::string shares;  // the text of SLOT_TYPE_<id>; may be empty
  Origin shares_origin;
  std::int64_t count = 0;
  Origin count_origin;
  bool partitionable = false;
  bool backfill = false;
  std::string name_prefix;  // "slot" unless set for the type or by STARTD_RESOURCE_PREFIX
};

// A custom resource. Either `quantity` or `inventory_command` is given, or neither for detected GPUs.
struct MachineResource {
  std::string name;
  Origin origin;
  std::string quantity;  // a count, or a list of device names
  std::string inventory_command;
  // Of detected GPUs: the site's condor_gpu_discovery, which need not exist, and its options.
  std::string discovery_program;
  StringList discovery_options;
  std::string offline;           // a count, or a list of device names
  std::string environment;       // ENVIRONMENT_FOR_Assigned<name>
  std::string unassigned_value;  // ENVIRONMENT_VALUE_FOR_UnAssigned<name>
};

enum class SlotDomain { machine, socket, numa, l3, kind };

struct SizingSettings {
  SlotDomain slot_layout = SlotDomain::machine;
  // The types with a count above zero, by id. Empty: `untyped` makes the slots.
  std::vector<SlotType> types;
  // Type 0. Its count is NUM_SLOTS, or 0 if that is not set. Partitionable unless configured otherwise.
  SlotType untyped;
  // By name. Includes GPUs whenever hardware.detect_gpus is true.
  std::vector<MachineResource> resources;
  std::string startd_name;
  StringList slot_attrs;                // STARTD_SLOT_ATTRS
  StringList job_attrs;                 // STARTD_JOB_ATTRS, with HTCondor's standard ones
  StringList partitionable_slot_attrs;  // STARTD_PARTITIONABLE_SLOT_ATTRS
  bool advertise_rollup = true;         // ADVERTISE_PSLOT_ROLLUP_INFORMATION
  OptionalExpr must_modify_request;     // MUST_MODIFY_REQUEST_EXPRS: MY is the job, TARGET the slot
};

// They refer to each other by name (IS_OWNER to START, PREEMPT to SUSPEND and WANT_SUSPEND), so they
// belong in the ad that they are evaluated in. A <KNOB>_VANILLA setting has already replaced <KNOB>.
struct PolicySettings {
  classad::Expr start;
  classad::Expr is_owner;
  classad::Expr rank;
  classad::Expr want_suspend;
  classad::Expr suspend;
  classad::Expr resume;  // CONTINUE
  classad::Expr preempt;
  classad::Expr want_vacate;
  classad::Expr want_hold;
  OptionalExpr want_hold_reason;
  OptionalExpr want_hold_subcode;
  classad::Expr kill;
  classad::Expr max_job_retirement_time;
  classad::Expr machine_max_vacate_time;
  classad::Expr cpu_busy;
  OptionalExpr claim_worklife;  // seconds; none, or negative: no limit
};

// What may differ from slot to slot. A dynamic slot has its parent's.
struct SlotSettings {
  // STARTD_ATTRS and its relatives, in order, without those that have no value.
  std::vector<NamedExpr> attributes;
  // STARTD_LATCH_EXPRS: for each of these attributes the ad also has <name>Value and <name>Time.
  StringList latches;
  // Attributes that Requirements asks for beside START: in every slot, then by its kind.
  StringList clauses;
  StringList partitionable_clauses;
  StringList dynamic_clauses;
  std::string user;  // SLOT<n>_USER
  std::string execute;
  classad::Expr weight;
  OptionalExpr within_resource_limits;  // where the site replaces the built-in expression
  bool consumption_policy = false;
  std::optional<std::int64_t> num_claims;
  // CONSUMPTION_<resource>, for Cpus, Memory, Disk and every entry of sizing.resources.
  std::map<std::string, classad::Expr, LessNocase> consumption;
  // MODIFY_REQUEST_EXPR_<attribute>, by attribute, such as "RequestMemory".
  std::map<std::string, classad::Expr, LessNocase> modify_request;
  PolicySettings policy;
};

enum class OversubscriptionPolicy { report, hold };

// The expressions are evaluated with the job's ad as MY.
struct CpuSettings {
  classad::Expr assign_affinity;
  classad::Expr rebalance;
  classad::Expr hide_others;
  bool lend_idle = false;
  OversubscriptionPolicy oversubscription_policy = OversubscriptionPolicy::report;
  double oversubscription_factor = 0;
  Seconds oversubscription_grace = 0;
};

// DAEMON_SHUTDOWN and DAEMON_SHUTDOWN_FAST, as one of the two daemons sees them.
struct ShutdownRules {
  OptionalExpr graceful;
  OptionalExpr fast;
};

struct TimingSettings {
  Seconds update_interval = 0;
  Seconds polling_interval = 0;
  Seconds killing_timeout = 0;
  std::int64_t max_claim_alives_missed = 0;
  Seconds starter_update_interval = 0;
  Seconds starter_initial_update_interval = 0;
  std::optional<Seconds> shutdown_graceful_timeout;
  Seconds noclaim_shutdown = 0;  // 0: never
  OptionalExpr default_draining_start;
  ShutdownRules shutdown;
  Seconds statistics_window = 0;
};

// What condor_master would do.
struct MasterSettings {
  std::string name;
  std::vector<NamedExpr> attributes;
  ShutdownRules shutdown;
  bool sigterm_evicts = false;
  std::optional<std::int64_t> stop_time;  // seconds since the epoch
};

struct OwnerSettings {
  StringList console_devices;
  std::int64_t slots_connected_to_keyboard = 0;
  std::int64_t slots_connected_to_console = 0;
  Seconds disconnected_keyboard_idle_boost = 0;
};

struct CronJob {
  enum class Mode { periodic, wait_for_exit, one_shot, on_demand };

  std::string name;
  Origin origin;
  std::string executable;
  StringList arguments;    // without the program's name
  StringList environment;  // NAME=VALUE
  std::string working_folder;
  Mode mode = Mode::periodic;
  Seconds period = 0;
  std::string prefix;
  std::vector<int> slots;  // empty: all
  bool kill = false;
  bool reconfig = false;  // send SIGHUP on reconfiguration
  bool reconfig_rerun = false;
  OptionalExpr condition;
  StringList metrics;  // each SUM:<resource> or PEAK:<resource>
};

enum class CronAutopublish { never, always, if_changed };

struct CronSettings {
  std::vector<CronJob> jobs;
  CronAutopublish autopublish = CronAutopublish::never;
};

enum class MemoryLimitPolicy { hard, soft, none };

// A restriction that the site puts on jobs, and that the agent cannot apply.
struct UnmetRestriction {
  std::string knob;
  classad::Expr exempts;  // true of a job that it leaves alone; MY is the slot, TARGET the job
};

struct JobSettings {
  std::string uid_domain;
  bool trust_uid_domain = false;
  bool trust_local_uid_domain = true;
  bool allow_run_as_owner = true;
  std::string filesystem_domain;
  // Gives a comma-separated list of folders. MY is the job.
  OptionalExpr mount_under_scratch;
  bool private_dev_shm = true;
  bool inherits_environment = false;
  StringList inherited_variables;  // patterns; one that starts with ! excludes
  std::vector<UnmetRestriction> unmet;
  StringList thread_count_variables;
  bool use_pid_namespaces = false;
  bool fence_processes = true;
  std::string base_cgroup;
  MemoryLimitPolicy memory_limit_policy = MemoryLimitPolicy::hard;
  bool disable_setuid = false;
  bool hide_gpu_devices = true;
  bool disable_swap = true;
  std::int64_t max_processes = 0;  // 0: no limit
  StringList transfer_plugins;
  std::int64_t plugin_lifetime = 0;
  std::int64_t plugin_query_timeout = 0;
  bool plugins_take_data = true;
  bool url_transfers = true;
};

enum class Switch { off, on, automatic };

struct DirectAttachSettings {
  std::string schedd;
  std::string pool;
  std::string submitter;
  Seconds interval = 0;
};

struct PoolSettings {
  StringList collectors;  // each as written: host, host:port or <address>. Empty: no pool.
  std::int64_t collector_port = 0;
  std::string network_interface;  // addresses, interface names or patterns; "*" for any
  bool bind_all_interfaces = true;
  std::string full_hostname;  // after NETWORK_HOSTNAME and DEFAULT_DOMAIN_NAME
  std::int64_t port = 0;      // SHARED_PORT_PORT
  bool port_is_set = false;   // if not, it may give way to another
  bool use_shared_port = true;
  std::int64_t lowest_port = 0;  // from which a free port is taken; 0: any
  std::int64_t highest_port = 0;
  std::int64_t lowest_outgoing_port = 0;
  std::int64_t highest_outgoing_port = 0;
  Switch ipv4 = Switch::automatic;
  Switch ipv6 = Switch::automatic;
  bool prefer_ipv4 = true;
  StringList ccb_addresses;
  Seconds ccb_heartbeat_interval = 0;
  std::string private_network_name;
  std::string tcp_forwarding_host;
  DirectAttachSettings direct_attach;
};

// The entries of ALLOW_<level> and DENY_<level>, as written. One level implying another is not applied.
struct AccessList {
  StringList allow;
  StringList deny;
  std::string methods;  // SEC_<level>_AUTHENTICATION_METHODS
};

// AUTH_SSL_CLIENT_* or AUTH_SSL_SERVER_*. Of each list of files, the last that exists counts.
struct TlsSide {
  StringList certificates;  // empty too if the methods rule SSL out
  StringList keys;
  std::string ca_files;
  std::string ca_folder;
  bool use_default_cas = true;
};

struct ScitokensSettings {
  bool is_used = false;  // to join
  std::string file;
  StringList audiences;
  bool takes_foreign = true;
  StringList foreign_issuers;
  std::string cache_folder;
};

struct KerberosSettings {
  bool is_used = false;   // at some level
  bool is_named = false;  // by the site, not just by a default
  std::string keytab;
  std::string principal;
  std::string service;
  std::string user;
  std::string map_file;
};

struct SecuritySettings {
  std::string trust_domain;
  std::string token_folder;
  std::string user_token_folder;
  std::string password_file;
  bool signing_key_is_password = false;
  std::string password_folder;
  std::string pool_signing_key_file;
  OptionalExpr token_revocation;
  bool remote_administration = true;
  bool uses_password = false;  // at some level
  std::string claimed_name;    // empty unless the client's methods have CLAIMTOBE
  std::string fs_folder;
  bool read_needs_authentication = false;
  TlsSide tls_client;
  TlsSide tls_server;
  bool skip_host_check = false;
  std::string tls_ciphers;
  bool takes_proxies = false;
  bool uses_proxy = false;
  std::string map_file;
  bool map_has_plain_keys = false;
  ScitokensSettings scitokens;
  KerberosSettings kerberos;
  bool may_request_token = false;
  AccessList read;
  AccessList write;
  AccessList administrator;
  AccessList daemon;
  AccessList negotiator;
  AccessList config;
  AccessList client;
  bool runtime_config = false;
  bool persistent_config = false;
  std::string persistent_config_folder;
};

struct Folder {
  std::string path;
  bool is_set = false;  // if not, `path` is the system-wide default, which only root can make
};

struct DaemonSettings {
  std::string condor_ids;  // "uid.gid", checked
  Folder execute;
  Folder log;
  Folder spool;
  Folder run;
  bool debug = false;  // STARTD_DEBUG or ALL_DEBUG asks for more than the usual
  std::int64_t max_log_bytes = 0;
  std::string local_job_group;
};

// The values of the knobs that add_knobs() has brought, each in a struct of its owner's.
class AddedSettings {
 public:
  template <typename Group>
  const Group& get() const {
    return std::any_cast<const Group&>(groups_.at(typeid(Group)));
  }
  template <typename Group>
  Group& to_fill() {
    return std::any_cast<Group&>(groups_.try_emplace(typeid(Group), Group()).first->second);
  }

 private:
  std::map<std::type_index, std::any> groups_;
};

struct Settings {
  HardwareSettings hardware;
  PlatformSettings platform;
  SizingSettings sizing;
  CpuSettings cpus;
  TimingSettings timing;
  OwnerSettings owner;
  CronSettings cron;
  JobSettings jobs;
  AddedSettings added;
  PoolSettings pool;
  SecuritySettings security;
  DaemonSettings daemon;
  MasterSettings master;
  // For a slot without overrides.
  SlotSettings any_slot;
  // What these were compiled from.
  std::shared_ptr<const Config> config;

  // By slot type, where there is a SLOT_TYPE_<N>.<knob>.
  std::map<int, std::shared_ptr<const Settings>> of_starters;

  // What the jobs of this slot type go by.
  const Settings& for_jobs_of(int type_id) const;
  // With the SLOT<slot_id>_ and SLOT_TYPE_<type_id>_ overrides. Call it once per slot and keep the result.
  SlotSettings for_slot(int slot_id, int type_id) const;
  // The account for a job that does not run as its owner; empty for nobody. `dynamic_id` is 0 in a static
  // slot.
  std::string slot_user(int slot_id, int dynamic_id) const;
  // Where a knob was set, for messages.
  Origin origin_of(std::string_view knob) const;
};

// Those of slots/config, with the defaults of our knobs.
Result<Config> load(const HostFacts& host, const Sources& sources);
Result<Config> decode(std::string_view bytes);

// Fails at the first bad value, naming its file and line.
Result<Settings> compile(Config config);
// Only what it takes to find the daemon: RUN, LOG and the host's name. No other knob is looked at.
Result<Settings> compile_daemon_address(Config config);

}  // namespace startd::config
