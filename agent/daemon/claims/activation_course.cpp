// What comes before, between and after a job's programs: hooks, the deferral, checkpoints and scripts.
#include "agent/daemon/claims/activation.h"
#include "agent/daemon/claims/job_setup.h"
#include "agent/job/features/wrapper.h"
#include "agent/job/running/errand.h"
#include "agent/node/environment.h"
#include "probes/base/log.h"
#include "slots/classad/ad_text.h"

namespace startd::daemon {
namespace {

// The helper itself ends a hook that is late.
constexpr std::chrono::seconds kHookSlack{10};
// A step of the clock delays a deferred start by no more.
constexpr std::chrono::seconds kLongestDeferralSleep{10};
// A hook cannot start if the sandbox could not be made, which the supervisor is about to tell.
constexpr std::chrono::seconds kHookFailureWait{2};

}  // namespace

const config::Settings& Activation::job_settings() const {
  return owner_.services.node.settings.for_jobs_of(allocation().type_id);
}

Result<std::optional<job::Hook>> Activation::hook_of(job::Hook::Kind kind) const {
  return job::find_hook(job_settings(), hook_keyword_, kind);
}

std::unique_ptr<ErrandCall> Activation::run_hook(const job::Hook& hook, const classad::Ad& job,
                                                 job::Hook::Kind kind,
                                                 std::function<void(Result<ProgramEnd>)> done) {
  const bool is_last = kind == job::Hook::Kind::exit;
  const bool reads_output = !is_last && kind != job::Hook::Kind::update;
  // None of the job's own variables: the hook is the site's.
  classad::Ad bare;
  bare.set("Cmd", hook.arguments[0]);
  bare.set("Iwd", owner_.job.string("Iwd").value_or("/"));
  Environment environment = node::inheritable_environment();
  if (const Result<job::JobPlan> plan =
          owner_.services.features.plan_for_trial(facts_outside_container(bare))) {
    for (const auto& [name, value] : plan->environment) environment[name] = value;
  }
  for (const auto& [name, value] : job::CredentialNames::of(job).variables(site_.sandbox))
    environment[name] = value;
  for (const auto& [name, value] : course_.variables(life_.has_exited ? status() : nullptr))
    environment[name] = value;
  const Program program{.arguments = hook.arguments,
                        .environment = std::move(environment),
                        .working_folder = site_.sandbox,
                        .time_limit = hook.time_limit,
                        .input = classad::to_long_form(job),
                        .output_limit = reads_output ? job::kMaxHookOutputBytes : 0,
                        .stop_past_output_limit = reads_output};
  return std::make_unique<ErrandCall>(
      owner_.services.loop, *supervision_, job::program_errand(program, is_last),
      ErrandCall::Terms{hook.time_limit + kHookSlack,
                        is_last ? root::HelperKind::last : root::HelperKind::plain},
      [then = std::move(done)](const Result<Fields>& answer) { then(job::read_program_end(answer)); });
}

void Activation::prepare_by_hook(job::Hook::Kind kind, const std::function<void()>& then) {
  const Result<std::optional<job::Hook>> found = hook_of(kind);
  if (!found) return handle({EventKind::failed, job::Hold{.reason = found.error().message}});
  if (!*found) return then();
  course_.scripts_leave_container = false;  // also for a hook that is newer than the job's plan
  const classad::Ad shown = job::visible_job_ad(owner_.job, site_);
  task_->errand = run_hook(
      **found, shown, kind, [this, kind, hook = **found, shown, then](const Result<ProgramEnd>& end) {
        const job::HookAnswer answer = job::read_hook_answer(hook, end);
        for (const std::string& note : answer.notes) log::warning("{}: {} {}", label(), hook.knob, note);
        if (!answer.failure) {
          job::apply_hook_changes(owner_.job, shown, answer.changes);
          const bool is_last =
              kind == job::Hook::Kind::prepare || !hook_of(job::Hook::Kind::prepare).value_or(std::nullopt);
          return is_last ? fit_sandbox(then) : then();
        }
        task_->timer = loop::Timer(owner_.services.loop,
                                   end || supervision_->caught_up() ? loop::Duration() : kHookFailureWait,
                                   [this, failure = answer.failure] {
                                     handle({EventKind::failed, failure});
                                   });
      });
}

std::unique_ptr<ErrandCall> Activation::notify_hook(job::Hook::Kind kind,
                                                    const std::vector<std::string>& arguments,
                                                    const std::function<void()>& then) {
  std::optional<job::Hook> hook = hook_of(kind).value_or(std::nullopt);
  if (!hook) return nullptr;
  hook->arguments.insert(hook->arguments.begin() + 1, arguments.begin(), arguments.end());
  classad::Ad shown = job::visible_job_ad(owner_.job, site_);
  shown.update(latest_update());
  return run_hook(*hook, shown, kind, [this, kind, knob = hook->knob, then](const Result<ProgramEnd>& end) {
    // An update hook ends with the job.
    if (end ? !end->succeeded() : kind == job::Hook::Kind::exit)
      log::warning("{}: {}: {}", label(), knob, end ? end->describe() : end.error().message);
    then();
  });
}

void Activation::run_update_hook() {
  if (update_hook_ || hook_keyword_.empty()) return;
  update_hook_ = notify_hook(job::Hook::Kind::update, {}, [this] { update_hook_.reset(); });
}

void Activation::run_exit_hook() {
  const job::Fate& fate = life_.fate;
  const bool is_held = fate.failure && fate.failure->code != 0;
  const char* const reason = is_held                                            ? "hold"
                             : life_.has_exited && fate.stop == job::Stop::none ? "exit"
                                                                                : "evict";
  task_->errand = notify_hook(job::Hook::Kind::exit, {reason}, [this] { handle({EventKind::closed}); });
  if (!task_->errand) handle({EventKind::closed});
}

void Activation::await_start_time() {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  const Result<std::int64_t> left =
      job::seconds_until_start(owner_.job, now.time_since_epoch().count(), course_.starts_at);
  if (!left)
    return handle(
        {EventKind::failed, job::Hold{job::hold_code::kMissedDeferralTime, 0, left.error().message}});
  if (*left > 0 && !std::exchange(life_.is_deferred, true)) {
    course_.starts_at = now.time_since_epoch().count() + *left;
    share_shadow();
    shadow_->ping();  // a call that is under way has left no bookmark
    park_services();
    (void)owner_.save();
  }
  if (*left > 0) log::info("{}: deferred by {} s", label(), *left);
  sleep_until(now + std::chrono::seconds(*left));
}

void Activation::sleep_until(std::chrono::sys_seconds time) {
  const auto left = time - std::chrono::floor<loop::Duration>(std::chrono::system_clock::now());
  if (left <= loop::Duration()) return open_streams();
  task_->timer = loop::Timer(owner_.services.loop, std::min<loop::Duration>(left, kLongestDeferralSleep),
                             [this, time] { sleep_until(time); });
}

Result<job::JobPlan> Activation::plan_program() {
  const std::unique_ptr<FirstPlan> first = std::move(first_plan_);
  owner_.home = supervision_->status().home;
  if (course_.program == job::Course::Program::main) {
    // A hook may have changed the job's ad.
    const bool still_holds = first && hook_keyword_.empty() && first->home == owner_.home &&
                             first->slot == owner_.table.shared_ad(owner_.slot);
    if (still_holds) return std::move(first->plan);
    return make_plan();
  }
  job::JobPlan plan = TRY(make_plan(course_.script_ad(owner_.job, site_.sandbox)));
  for (const auto& [name, value] : course_.variables()) plan.environment[name] = value;
  if (plan.spec.container) {
    plan.spec.container->apptainer.wrapper.clear();
  } else if (job::features::has_wrapper(job_settings())) {
    plan.spec.arguments.erase(plan.spec.arguments.begin());
    plan.spec.executable = plan.spec.arguments.front();
  }
  return plan;
}

void Activation::on_program_end(const guard::JobStatus& ended) {
  std::optional<job::Verdict> verdict =
      job::blame_for_exit(ended, allocation().resources, circumstances(ended.usage.disk_files > 0));
  const job::Course::Next next =
      verdict ? job::Course::Next::end : course_.next(owner_.job, ended.wait_status, life_.fate);
  if (!verdict && next == job::Course::Next::end && life_.fate.stop == job::Stop::none &&
      !life_.fate.failure && disk_watch_)
    verdict = disk_watch_->blame_for(ended);
  const bool was_pre = course_.program == job::Course::Program::pre;
  owner_.job.update(course_.script_attributes(ended.wait_status));
  if (next == job::Course::Next::end && !was_pre) {
    on_usage(ended);
    return handle(
        {EventKind::exited, verdict ? enforce(*verdict) : course_.failure_at(owner_.job, ended, life_.fate)});
  }
  guard::JobStatus pause = ended;
  pause.phase = life_.is_suspended ? guard::Phase::suspended : guard::Phase::running;
  on_usage(pause);
  // It may have been too quick to be seen running, and only the first program's start is announced.
  handle({life_.is_suspended ? EventKind::seen_suspended : EventKind::seen_running});
  if (next == job::Course::Next::end) {
    send_update();
    return handle({EventKind::not_started,
                   verdict ? enforce(*verdict) : course_.failure_at(owner_.job, ended, life_.fate)});
  }
  course_.go_on(next, ended);
  follow_course(EventKind::program_ended);
}

void Activation::follow_course(EventKind kind) {
  life_.is_past_main = course_.program == job::Course::Program::post;
  handle({kind});
}

// The last daemon stored that the next program is to start, and did not live to start it.
void Activation::resume_course(guard::JobStatus ended) {
  ended.phase = guard::Phase::running;
  ended.usage = {.disk_bytes = ended.usage.disk_bytes, .disk_files = ended.usage.disk_files};
  on_usage(ended);
  handle({EventKind::program_ended});
}

// As in HTCondor, the job goes on without a checkpoint that the access point cannot take now.
void Activation::rest() {
  if (!course_.owes_checkpoint || !site_.transfers_files || !shadow_) {
    if (course_.owes_checkpoint && site_.transfers_files)
      log::warning("{}: goes on without saving its checkpoint, since its shadow is away", label());
    course_.end_checkpoint(life_.fate);
    return follow_course(EventKind::rested);
  }
  const auto number = static_cast<int>(
      std::clamp<std::int64_t>(owner_.job.integer("CheckpointNumber").value_or(-1), -1, INT32_MAX - 1) + 1);
  run_transfer(
      [this, number](const job::TransferPeer& peer) {
        shadow_->note_transfer(pool::LastTransfer::unknown);  // should it be cut short
        return job::output_task(owner_.job, site_,
                                {.cause = job::JobEnd::Cause::checkpointed, .checkpoint_number = number},
                                manifest_, peer, transfer_options(owner_.services, allocation()));
      },
      [this, number](const job::WorkerReport& report) { on_checkpoint(number, report); });
}

void Activation::on_checkpoint(int number, const job::WorkerReport& report) {
  course_.end_checkpoint(life_.fate);
  owner_.job.set("CheckpointNumber", number);
  const bool is_saved = report.outcome == job::WorkerReport::Outcome::done;
  if (is_saved) {
    const guard::JobStatus& ended = supervision_->status();
    shadow_->note_transfer(pool::LastTransfer::output);
    classad::Ad update = latest_update();
    update.set("CheckpointNumber", number);
    update.set("JobLastCheckpointTime", static_cast<std::int64_t>(ended.exit_time));
    update.set("NewlyCommittedTime", static_cast<std::int64_t>(ended.usage.wall_seconds));
    shadow_->update(std::move(update));
  }
  shadow_->announce_checkpoint(number, is_saved);
  const std::string why = "its checkpoint was not saved: " + report.failure.reason;
  if (report.outcome == job::WorkerReport::Outcome::hold)
    return handle({EventKind::failed, job::Hold{job::hold_code::kFailedToCheckpoint, -1, why}});
  if (!is_saved) log::warning("{}: goes on, although {}", label(), why);
  follow_course(EventKind::rested);
}

}  // namespace startd::daemon
