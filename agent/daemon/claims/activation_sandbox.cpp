// What a job's sandbox is made for: a container that the site's hooks may yet change, and scripts outside it.
#include "agent/daemon/claims/activation.h"
#include "probes/base/log.h"
#include "slots/settings/transforms.h"

namespace startd::daemon {

// A site can insist on containers by its knobs for them, by a transform, or by START.
bool Activation::could_run_bare(const classad::Ad& job) {
  classad::Ad bare = job::without_container(job);
  if (!classad::accepts(owner_.table.policy_ad(owner_.slot), bare) ||
      !config::apply_transforms(*owner_.services.node.settings.config, bare))
    return false;
  if (bare.string("Cmd").value_or("").empty()) bare.set("Cmd", "script");  // it runs its image's program
  const Result<job::JobPlan> plan = owner_.services.features.plan(
      {bare, owner_.table.ad(owner_.slot), allocation(), job::JobSite{"/sandbox"}});
  return plan && !plan->spec.container;
}

job::JobFacts Activation::facts_outside_container(const classad::Ad& job) const {
  return {.job = job,
          .slot = owner_.table.ad(owner_.slot),
          .allocation = allocation(),
          .site = site_,
          .home = supervision_ ? supervision_->status().home : "",
          .skips_container = true};
}

Result<job::JobPlan> Activation::plan_sandbox() {
  // Planned anew, since a container's view has the sandbox's path in it.
  if (unprepared_) return unprepared_->sandbox = TRY(make_plan(*unprepared_->answered));
  Result<job::JobPlan> plan = make_plan();
  if (job::has_prepare_hook(job_settings(), job::hook_keyword(job_settings(), owner_.job))) {
    // Nobody can tell whether the hook would have put any job in a container.
    course_.scripts_leave_container = false;
    if (!plan) plan = owner_.services.features.plan(facts_outside_container(owner_.job));
    if (plan) unprepared_ = std::make_unique<Unprepared>(Unprepared{owner_.job, *plan});
    return plan;
  }
  if (!plan || !plan->spec.container) {
    course_.scripts_leave_container = false;
  } else if (plan->spec.container->runtime == guard::Runtime::docker) {
    // Its supervisor has no PID namespace to give them.
    course_.scripts_leave_container &=
        account_.kind == job::Account::Kind::owner && !owner_.services.node.settings.jobs.use_pid_namespaces;
  }
  return plan;
}

void Activation::fit_sandbox(const std::function<void()>& then) {
  if (!unprepared_) return then();
  const Result<job::JobPlan> plan = make_plan();
  if (!plan) return handle({EventKind::failed, enforce(job::blame_for_plan(plan.error()))});
  if (job::sandbox_serves(unprepared_->sandbox, *plan)) {
    unprepared_.reset();
    return then();
  }
  if (unprepared_->answered) {
    return handle(
        {EventKind::failed,
         job::Hold{.reason = "the site's hooks ask for another kind of sandbox each time they run"}});
  }
  unprepared_->answered = owner_.job;
  task_->timer = loop::Timer(owner_.services.loop, {}, [this] { replace_sandbox(); });
}

// Namespaces and file systems cannot be changed under a supervisor. What the hooks have written goes with the
// sandbox, so they run again, on the ad that they first had.
void Activation::replace_sandbox() {
  log::info("{}: its hooks ask for another kind of sandbox; it is prepared again", label());
  task_ = std::make_unique<Task>();
  owner_.job = unprepared_->job;
  if (credentials_) std::exchange(credentials_, nullptr)->release();
  chirp_.reset();
  disk_watch_.reset();
  std::exchange(supervision_, nullptr)->finish();
  life_.owes_exit_hook = false;  // until there is a supervisor to run it
  seen_ = {};
  fetch_input();
}

}  // namespace startd::daemon
