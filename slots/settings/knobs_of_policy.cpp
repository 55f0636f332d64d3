// The knobs that say when jobs may run, and what the node measures for that.
#include "slots/settings/knob_table.h"

namespace startd::config::knobs {
namespace {

// clang-format off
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

constexpr Knob kUserMapKnobs[] = {
    {"STARTD_CLASSAD_USER_MAP_NAMES", kList, "", nullptr, "The maps that `userMap()` knows."},
    {"CLASSAD_USER_MAPFILE_<map>", kText, "", nullptr, "The file that holds one. The daemon's account reads it."},
    {"CLASSAD_USER_MAPDATA_<map>", kText, "", nullptr, "Its lines, if it has no file."},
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
// clang-format on

constexpr KnobSection kSectionsOfPolicy[] = {
    {"Policy", Scope::slot, kPerSlot, kPolicyKnobs, kPublic},
    {"User maps", Scope::machine, "", kUserMapKnobs},
    {"Timing and idleness", Scope::starter, "", kTimingKnobs, kPublic},
    {"Cron jobs", Scope::cron_job, "`<job>` is a name in `STARTD_CRON_JOBLIST`.", kCronKnobs},
};

}  // namespace

std::span<const KnobSection> of_policy() { return kSectionsOfPolicy; }

}  // namespace startd::config::knobs
