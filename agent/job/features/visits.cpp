// condor_tail, condor_ssh_to_job and interactive jobs: running/errand.h.
#include <pwd.h>
#include <unistd.h>

#include "agent/guard/container_view.h"
#include "agent/guard/guest.h"
#include "agent/job/features/feature.h"
#include "agent/job/running/errand.h"
#include "agent/node/container_settings.h"
#include "probes/base/paths.h"
#include "probes/base/text.h"

namespace startd::job::features {
namespace {

constexpr config::Knob kVisitKnobs[] = {
    {"ENABLE_PEEK_JOB",
     {config::KnobType::Syntax::expression},
     "true",
     config::added_field<VisitSettings, &VisitSettings::allows_tail>,
     "Whether `condor_tail` may read a job's files. `TARGET` is the job."},
    {"ENABLE_SSH_TO_JOB",
     {config::KnobType::Syntax::expression},
     "true",
     config::added_field<VisitSettings, &VisitSettings::allows_ssh>,
     "The same for `condor_ssh_to_job` and interactive jobs."},
    {"SSH_TO_JOB_SSHD",
     {config::KnobType::Syntax::text},
     "/usr/sbin/sshd",
     config::added_field<VisitSettings, &VisitSettings::sshd>,
     "OpenSSH's server."},
    {"SSH_TO_JOB_SSHD_ARGS",
     {config::KnobType::Syntax::arguments},
     R"("-i -e -f %f")",
     config::added_field<VisitSettings, &VisitSettings::sshd_arguments>,
     "`%f` is its configuration file."},
    {"SSH_TO_JOB_SSHD_CONFIG_TEMPLATE",
     {config::KnobType::Syntax::text},
     "",
     config::added_field<VisitSettings, &VisitSettings::config_template>,
     "A file with the site's options for it."},
    {"SSH_TO_JOB_SSH_KEYGEN",
     {config::KnobType::Syntax::text},
     "/usr/bin/ssh-keygen",
     config::added_field<VisitSettings, &VisitSettings::keygen>,
     "Makes the two keys of each session."},
    {"SSH_TO_JOB_SSH_KEYGEN_ARGS",
     {config::KnobType::Syntax::arguments},
     R"("-N '' -C '' -q -f %f -t ecdsa")",
     config::added_field<VisitSettings, &VisitSettings::keygen_arguments>,
     "`%f` is the key's file."},
};

// An interactive job's program only waits for its user, who may stay for longer.
void outlast_sessions(JobPlan& plan) {
  if (plan.spec.executable.empty()) return;
  // An image's entry point need not run its arguments.
  if (plan.spec.container) plan.spec.container->docker.overrides_entrypoint = true;
  const std::string script = fmt::format(
      R"("$@"; status=$?; while ls -d "$_CONDOR_SCRATCH_DIR"/{}* >/dev/null 2>&1; do sleep 2; done; exit $status)",
      guard::kSshFolderPrefix);
  plan.spec.executable = "/bin/sh";
  plan.spec.arguments.insert(plan.spec.arguments.begin(), {"/bin/sh", "-c", script, "sh"});
}

Support probe_visits(const FeatureHost& host) {
  const VisitSettings& site = host.node.settings.added.get<VisitSettings>();
  const bool is_off =
      site.allows_ssh && site.allows_ssh->is_literal() && !site.allows_ssh->literal()->is_true();
  if (is_off || access(site.sshd.c_str(), X_OK) != 0 || access(site.keygen.c_str(), X_OK) != 0)
    return {.is_missing = true};
  Support support{[mounts = host.keeper.mounts](const JobFacts& facts, JobPlan& plan) -> Result<> {
    if (!facts.job.boolean("InteractiveJob").value_or(false)) return {};
    // root/container/exposure.h would refuse each login.
    if (const std::optional<guard::ContainerSpec>& container = plan.spec.container;
        !mounts && container && !container->iwd.outside.empty() &&
        is_at_or_below(facts.site.sandbox, container->iwd.outside))
      return fail(
          "nobody could log in to its container, since its initial folder has the node's EXECUTE in it");
    outlast_sessions(plan);
    return {};
  }};
  support.attributes.set("HasSshd", true);
  return support;
}

// Only root can lend an account another shell.
bool lacks_login_shell(const Privileges& keeper) {
  if (keeper.switches_users) return false;
  const passwd* account = getpwuid(keeper.uid);
  return account == nullptr || guard::refuses_logins(account->pw_shell);
}

// The node has sshd, but an interactive job would wait for a login that is bound to be refused.
Support probe_allowed_logins(const FeatureHost& host) {
  const config::Settings& settings = host.node.settings;
  std::vector<std::string> needs;
  if (const config::OptionalExpr& allows = settings.added.get<VisitSettings>().allows_ssh;
      allows && !allows->is_literal())
    needs.push_back(fmt::format("ifThenElse({}, true, false) =?= true", allows->to_string()));
  if (const std::string options = join(settings.added.get<node::ContainerSettings>().docker_arguments, "=");
      options.find("--pid=host") != std::string::npos)
    needs.emplace_back(
        "TARGET.WantDocker =!= true && (TARGET.WantDockerImage =!= true || MY.HasDocker =!= true)");
  if (lacks_login_shell(host.keeper)) needs = {"false"};
  if (needs.empty()) return {};
  return {.is_missing = true,
          .not_needed = fmt::format("(TARGET.InteractiveJob =!= true || {})", join(needs, " && "))};
}

}  // namespace

Feature visits() { return {"interactive jobs", probe_visits, kVisitKnobs, "TARGET.InteractiveJob =!= true"}; }

Feature allowed_logins() { return {"a login to this interactive job", probe_allowed_logins}; }

}  // namespace startd::job::features
