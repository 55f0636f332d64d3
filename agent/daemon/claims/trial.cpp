#include "agent/daemon/claims/trial.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "agent/daemon/claims/container_request.h"
#include "agent/daemon/claims/job_setup.h"
#include "agent/guard/process.h"

namespace startd::daemon {
namespace {

constexpr std::string_view kTrialProgram = "/bin/true";
constexpr std::chrono::seconds kTrialLimit{30};
constexpr std::chrono::seconds kContainerTrialLimit{180};
// After a worker that failed to start, the supervisor tells why.
constexpr std::chrono::seconds kExplanationWait{1};
constexpr std::int64_t kTrialMemoryMib = 512;

classad::Ad trial_job_ad() {
  classad::Ad job;
  job.set("MyType", "Job");
  job.set("AgentTrialJob", true);
  job.set("Cmd", kTrialProgram);
  job.set("JobUniverse", 5);
  job.set("RequestCpus", 1);
  job.set("RequestMemory", kTrialMemoryMib);
  return job;
}

std::chrono::seconds limit_for(const job::TrialWish& wish) {
  return wish.image == guard::TrialImage::none ? kTrialLimit : kContainerTrialLimit;
}

// Its group may run it, and others may not.
bool is_for_some_users(const std::string& program) {
  struct stat info {};
  return stat(program.c_str(), &info) == 0 && (info.st_mode & (S_IXGRP | S_IXOTH)) == S_IXGRP;
}

}  // namespace

bool forbids_programs(const std::string& folder) {
  struct statvfs info {};
  return statvfs(folder.c_str(), &info) == 0 && (info.f_flag & ST_NOEXEC) != 0;
}

Trial::Trial(Services& services, SlotTable& table, const Place& place, Done done, const job::TrialWish& wish)
    : services_(services),
      done_(std::move(done)),
      wish_(wish),
      limit_(services.loop, limit_for(wish), [this] {
        conclude(fail("it did not start within {} s", limit_for(wish_).count()));
        if (supervision_) supervision_->finish();
      }) {
  if (Result<> begun = begin(table, place); !begun) conclude(std::move(begun));
}

Trial::~Trial() {
  if (supervision_) supervision_->finish();
}

Result<> Trial::begin(SlotTable& table, const Place& place) {
  TRY(services_.records.save("trial", Fields().add("kind", "trial")));
  services_.records.remove("trial");

  const slots::SlotSpec& slot = services_.node.layout->slots.at(place.slot_id - 1);
  if (place.needs_programs && forbids_programs(slot.settings.execute))
    return fail("the EXECUTE folder {} is mounted noexec", slot.settings.execute);
  const slots::Allocation allocation{.name = slot.name,
                                     .slot_id = slot.id,
                                     .dynamic_id = place.dynamic_id,
                                     .type_id = slot.type_id,
                                     .resources = {.cpus = 1, .memory_mib = kTrialMemoryMib},
                                     .cpus = slot.cpus};
  const job::AccountOptions options = account_options(services_.node.settings, allocation);
  const job::Account account = job::choose_account({}, {}, options);
  // Where all jobs run as their owners, `nobody` may be missing, be the daemon's account, or lack the
  // wrapper.
  may_lack_account_ = !job::needs_shared_account(options);

  root::LaunchRequest request{.id = Supervision::fresh_id("trial"),
                              .account = account.name,
                              .shared_account = true,
                              .execute_folder = slot.settings.execute,
                              .lease_seconds = static_cast<int>(kTrialLimit.count())};
  const job::JobSite site{root::sandbox_path(services_.jobs_folder, request.execute_folder, request.id),
                          false};
  classad::Ad job = trial_job_ad();
  job.set("Iwd", site.sandbox);
  // A container's job has its sandbox to work in, and no second folder.
  const job::JobSite planned{site.sandbox, wish_.image != guard::TrialImage::none};
  const classad::Ad& slot_ad = table.ad(*table.find(slot.name));
  Result<job::JobPlan> plan =
      services_.features.plan_for_trial({job, slot_ad, allocation, planned, site.sandbox, wish_});
  // An expression of the site's may make sense only for its users' jobs.
  if (!plan && wish_.image != guard::TrialImage::none) return plan.error();
  if (!plan) {
    conclude({});
    return {};
  }
  add_container_needs(request, *plan, table);
  request.scratch_mounts = plan->scratch_mounts;
  spec_ = plan->final_spec(site);

  supervision_ =
      TRY(Supervision::start(services_, request, {[this] { on_status(); }, [this] { on_gone(); }}));
  worker_ = std::make_unique<WorkerCall>(
      services_.loop, *supervision_,
      job::input_task(job, slot_ad, site, {}, transfer_options(services_, allocation)), std::nullopt,
      "the trial job", [this](const job::WorkerReport& report) { on_input(report); });
  return {};
}

void Trial::on_input(const job::WorkerReport& report) {
  if (report.outcome == job::WorkerReport::Outcome::done) return supervision_->command().start_job(spec_);
  limit_ = loop::Timer(services_.loop, kExplanationWait, [this, reason = report.failure.reason] {
    const std::vector<std::string>& notes = supervision_->status().notes;
    conclude(fail("{}{}", reason, notes.empty() ? "" : "; " + notes.back()));
    supervision_->finish();
  });
}

void Trial::on_status() {
  const guard::JobStatus& status = supervision_->status();
  if (status.phase == guard::Phase::preparing || status.phase == guard::Phase::ready) return;
  if (spec_.container) return on_container_status(status);
  const bool at_exec = status.failed_step == guard::StartStep::exec;
  const bool is_excused =
      (at_exec && spec_.executable == kTrialProgram && status.failure.code == ENOENT) ||
      (may_lack_account_ && status.failed_step == guard::StartStep::account &&
       (status.failure.code == ENOENT || status.failure.code == EPERM)) ||
      (may_lack_account_ && at_exec && status.failure.code == EACCES && is_for_some_users(spec_.executable));
  conclude(status.phase != guard::Phase::failed || is_excused ? Result<>() : status.failure);
  if (!supervision_->job_is_alive()) supervision_->finish();
}

void Trial::on_container_status(const guard::JobStatus& status) {
  if (supervision_->job_is_alive()) return;
  runtime_version_ = status.runtime_version;
  if (status.phase == guard::Phase::failed) {
    conclude(status.failure);
  } else {
    conclude(status.wait_status == 0 ? Result<>()
                                     : fail("it ended with {}", guard::describe_exit(status.wait_status)));
  }
  supervision_->finish();
}

void Trial::on_gone() {
  conclude(fail("its supervisor has died"));
  limit_ = {};
  worker_.reset();
  supervision_.reset();
}

void Trial::conclude(Result<> outcome) {
  if (!done_) return;
  verdict_ =
      loop::Timer(services_.loop, {},
                  [result = std::move(outcome), done = std::exchange(done_, nullptr)] { done(result); });
}

}  // namespace startd::daemon
