// STARTD_ENFORCE_DISK_LIMITS and encrypted sandboxes. agent/root/supervisor/job_disk.h carries them out.
#include <algorithm>

#include "agent/guard/volume_tools.h"
#include "agent/job/features/site_limits.h"

namespace startd::job::features {
namespace {

struct DiskLimitSettings {
  config::OptionalExpr enforces;
  config::OptionalExpr encrypts;
  config::OptionalExpr encrypts_disk;
  bool forbids_encryption = false;
  bool is_thin = false;
  std::int64_t thin_extra_mib = 0;
  config::Switch hides_mount = config::Switch::automatic;
};

constexpr config::Knob kDiskLimitKnobs[] = {
    {"STARTD_ENFORCE_DISK_LIMITS",
     {config::KnobType::Syntax::expression},
     "",
     config::added_field<DiskLimitSettings, &DiskLimitSettings::enforces>,
     "The kernel holds each job to its slot's `Disk`. `TARGET` is the job."},
    {"LVM_USE_THIN_PROVISIONING",
     {config::KnobType::Syntax::boolean},
     "false",
     config::added_field<DiskLimitSettings, &DiskLimitSettings::is_thin>,
     "Such a job is rather held than given a write error."},
    {"LVM_THIN_LV_EXTRA_SIZE_MB",
     {config::KnobType::Syntax::integer},
     "2000",
     config::added_field<DiskLimitSettings, &DiskLimitSettings::thin_extra_mib>,
     "For that, how much more it can write until then."},
    {"LVM_HIDE_MOUNT",
     {.syntax = config::KnobType::Syntax::choice, .choices = "false/no true/yes auto"},
     "auto",
     config::added_field<DiskLimitSettings, &DiskLimitSettings::hides_mount>,
     "False: the host sees a sandbox's own file system. It always sees a Docker job's."},
    {"ENCRYPT_EXECUTE_DIRECTORY",
     {config::KnobType::Syntax::expression},
     "",
     config::added_field<DiskLimitSettings, &DiskLimitSettings::encrypts>,
     "Encrypts also the sandboxes of jobs that do not ask for it. `TARGET` is the job."},
    {"STARTD_ENCRYPT_EXECUTE_DISK",
     {config::KnobType::Syntax::expression},
     "",
     config::added_field<DiskLimitSettings, &DiskLimitSettings::encrypts_disk>,
     "The same."},
    {"DISABLE_EXECUTE_DIRECTORY_ENCRYPTION",
     {config::KnobType::Syntax::boolean},
     "false",
     config::added_field<DiskLimitSettings, &DiskLimitSettings::forbids_encryption>,
     "No sandbox is encrypted, and jobs that ask for it do not start here."},
};

// The default request_disk is the bare size of the input. This is for our own files, and for whole blocks.
constexpr std::int64_t kRoomForOwnFiles = kMiB;
constexpr std::int64_t kTrialDiskBytes = 64 * kMiB;
constexpr std::int64_t kLargestLimitKib = std::int64_t{1} << 50;
constexpr const char* kNeedsMounts = "the agent is not root, or may not mount";

// Whether EXECUTE has project quotas or not is left to the trial job, since looking at it could hang.
std::string why_no_limits(const Privileges& keeper) { return keeper.mounts ? "" : kNeedsMounts; }

std::string why_no_encryption(const Privileges& keeper) {
  return keeper.mounts ? guard::why_no_volumes(true) : kNeedsMounts;
}

struct DiskSite {
  explicit DiskSite(const config::Settings& settings)
      : knobs(settings.added.get<DiskLimitSettings>()),
        enforces(knobs.enforces),
        encrypts(knobs.forbids_encryption ? std::nullopt : knobs.encrypts),
        encrypts_disk(knobs.forbids_encryption ? std::nullopt : knobs.encrypts_disk) {}

  bool can_encrypt(const Privileges& keeper) const {
    return !knobs.forbids_encryption && why_no_encryption(keeper).empty();
  }

  DiskLimitSettings knobs;
  SiteSwitch enforces, encrypts, encrypts_disk;
};

void plan_limit(const DiskLimitSettings& knobs, const JobFacts& facts, guard::DiskTerms& terms) {
  const std::int64_t given =
      std::clamp<std::int64_t>(facts.allocation.resources.disk_kib, 0, kLargestLimitKib);
  terms.limit_bytes = (facts.trial ? kTrialDiskBytes : given * kKiB) + kRoomForOwnFiles;
  terms.cap_bytes = terms.limit_bytes + std::clamp(terms.limit_bytes / 64, 2 * kMiB, 256 * kMiB) +
                    (knobs.is_thin ? knobs.thin_extra_mib * kMiB : 0);
}

Support probe_disk_limits(const FeatureHost& host) {
  const DiskSite site(host.node.settings);
  node::log_warnings(unmet_disk_limits(host.node.settings, host.keeper));
  if (site.enforces.is_off()) return {};
  if (!why_no_limits(host.keeper).empty()) return {.is_missing = true, .not_needed = site.enforces.exempts()};
  Support support{[site](const JobFacts& facts, JobPlan& plan) -> Result<> {
    if (site.enforces.applies_to(facts.job, facts.slot)) plan_limit(site.knobs, facts, plan.disk);
    return {};
  }};
  if (site.enforces.is_on_for_all()) support.attributes.set("IsEnforcingDiskUsage", true);
  return support;
}

Support probe_encryption(const FeatureHost& host) {
  const DiskSite site(host.node.settings);
  if (!site.can_encrypt(host.keeper)) {
    Support missing{.is_missing = true, .not_needed = "TARGET.EncryptExecuteDirectory =!= true"};
    for (const SiteSwitch* knob : {&site.encrypts, &site.encrypts_disk}) {
      if (!knob->is_off()) missing.not_needed += " && " + knob->exempts();
    }
    return missing;
  }
  Support support{[site](const JobFacts& facts, JobPlan& plan) -> Result<> {
    plan.disk.encrypted = facts.job.boolean("EncryptExecuteDirectory") == true ||
                          site.encrypts.applies_to(facts.job, facts.slot) ||
                          site.encrypts_disk.applies_to(facts.job, facts.slot);
    return {};
  }};
  support.attributes.set("HasEncryptExecuteDirectory", true);
  return support;
}

// Docker's engine finds the sandbox by its path.
Support probe_shown_volumes(const FeatureHost& host) {
  return {[hides = host.node.settings.added.get<DiskLimitSettings>().hides_mount](const JobFacts&,
                                                                                  JobPlan& plan) -> Result<> {
    const std::optional<guard::ContainerSpec>& container = plan.spec.container;
    plan.disk.shown =
        hides == config::Switch::off || (container && container->runtime == guard::Runtime::docker);
    return {};
  }};
}

}  // namespace

std::vector<config::Finding> unmet_disk_limits(const config::Settings& settings, const Privileges& keeper) {
  const DiskSite site(settings);
  std::vector<config::Finding> findings;
  site.enforces.report_lack(settings, "STARTD_ENFORCE_DISK_LIMITS", why_no_limits(keeper), findings);
  if (site.encrypts.is_off() && site.encrypts_disk.is_off()) return findings;
  site.encrypts.report_lack(settings, "ENCRYPT_EXECUTE_DIRECTORY", why_no_encryption(keeper), findings);
  site.encrypts_disk.report_lack(settings, "STARTD_ENCRYPT_EXECUTE_DISK", why_no_encryption(keeper),
                                 findings);
  return findings;
}

Feature disk_limits() {
  return {"the limit that its configuration puts on this job's disk", probe_disk_limits, kDiskLimitKnobs};
}

Feature encryption() {
  return {.name = "encrypted execute folders",
          .probe = probe_encryption,
          .not_needed = "TARGET.EncryptExecuteDirectory =!= true"};
}

Feature shown_volumes() { return {"a sandbox that the host sees", probe_shown_volumes}; }

}  // namespace startd::job::features
