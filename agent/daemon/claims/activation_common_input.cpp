// transfer_common_input. One shadow stages the files and runs no job; those of the jobs have them mapped.
// Each step is the shadow's guidance, and its outcome is the context of our next request.
#include "agent/daemon/claims/activation.h"
#include "agent/daemon/claims/job_setup.h"
#include "agent/job/transfer/common_files.h"
#include "probes/base/log.h"

namespace startd::daemon {
namespace {

classad::Ad outcome_of(const classad::Ad& guidance, bool has_succeeded) {
  classad::Ad context;
  context.set("Command", guidance.string("Command").value_or(""));
  context.set("Result", has_succeeded);
  return context;
}

}  // namespace

void Activation::fetch_common_input() {
  job::shares_common_input(owner_.job) ? ask_for_guidance({}) : fetch_own_input();
}

void Activation::ask_for_guidance(const classad::Ad& context) {
  shadow_->link().request_guidance(
      context, [this, task = task_->lifetime.watch()](const Result<classad::Ad>& guidance) {
        if (task) follow_guidance(guidance.value_or({}));
      });
}

// Whatever is not understood must not start the job: its files could be missing, or its shadow not be its
// own.
void Activation::follow_guidance(const classad::Ad& guidance) {
  const std::string command = guidance.string("Command").value_or("");
  if (command == "CarryOn" && owner_.job.boolean("IsTransferShadow") != true) return fetch_own_input();
  if (command == "StageCommonFiles") return stage_common_input(guidance);
  if (command == "MapCommonFiles") return map_common_input(guidance);
  if (command == "Abort")
    return stop({job::Stop::kill, {"its shadow gave it up", policy::Cause::deactivated}});
  if (command != "ColorSlot") {
    return handle(
        {EventKind::failed,
         job::Hold{.reason = fmt::format("the shadow's guidance '{}' is unexpected", printable(command))}});
  }
  DataClaim::Staged staged{shadow_->give_link_away(), std::move(catalogs_)};
  abandon("");
  owner_.staged(std::move(staged));
}

std::string Activation::catalog_key(const classad::Ad& guidance) const {
  Fields key;
  key.add("host", shadow_ip_.text()).add("user", owner_.job.string("User").value_or(""));
  return key.add("name", guidance.string("Name").value_or("")).encode();
}

void Activation::stage_common_input(const classad::Ad& guidance) {
  const auto on_report = [this, guidance](job::WorkerReport report) {
    classad::Ad context = outcome_of(guidance, report.pack != nullptr);
    if (!report.pack) {
      // The schedd then has each job bring the files along, and so learns whose fault it is.
      log::warning("{}: cannot stage its common input: {}", label(), report.failure.reason);
      return ask_for_guidance(context);
    }
    log::info("{}: staged {} of common input", label(), format_size(report.bytes));
    context.set("StagingDir", site_.sandbox);
    context.set("Size", (report.bytes + kKiB - 1) / kKiB);
    auto& all = owner_.services.common_input;
    std::erase_if(all, [](const auto& entry) { return entry.second.expired(); });
    all[catalog_key(guidance)] =
        catalogs_.emplace_back(std::make_shared<job::WorkerReport>(std::move(report)));
    ask_for_guidance(context);
  };
  shadow_->transfer(
      [this, task = task_->lifetime.watch(), guidance, on_report](const wire::SharedSession& session) {
        if (!task) return;
        const job::TransferPeer peer{guidance.string("TransferSocket").value_or(""),
                                     guidance.string("TransferKey").value_or(""), session};
        run_worker(job::stage_task(owner_.job, owner_.table.ad(owner_.slot), site_, peer,
                                   transfer_options(owner_.services, allocation())),
                   on_report);
      });
}

void Activation::map_common_input(const classad::Ad& guidance) {
  const auto found = owner_.services.common_input.find(catalog_key(guidance));
  const auto catalog = found != owner_.services.common_input.end() ? found->second.lock() : nullptr;
  if (!catalog) {
    log::warning("{}: its common input is no longer here", label());
    return ask_for_guidance(outcome_of(guidance, false));
  }
  run_worker(job::map_task(owner_.job, owner_.table.ad(owner_.slot), site_, *catalog),
             [this, guidance](job::WorkerReport report) {
               if (report.outcome != job::WorkerReport::Outcome::done) return on_input(std::move(report));
               ask_for_guidance(outcome_of(guidance, true));
             });
}

}  // namespace startd::daemon
