// The knobs of the daemon's account, folders and configuration files.
#include "slots/settings/knob_table.h"

namespace startd::config::knobs {
namespace {

// clang-format off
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

constexpr KnobSection kSectionsOfDaemon[] = {
    {"Daemon", Scope::machine, "", kDaemonKnobs},
    {"Configuration files", Scope::machine, "", kSourceKnobs},
};

}  // namespace

std::span<const KnobSection> of_daemon() { return kSectionsOfDaemon; }

}  // namespace startd::config::knobs
