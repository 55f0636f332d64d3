// What the guards of disk and network need of an activation.
#include <algorithm>

#include "agent/daemon/claims/activation.h"
#include "agent/job/features/site_limits.h"
#include "probes/base/paths.h"

namespace startd::daemon {

void Activation::watch_disk() {
  disk_watch_.emplace(owner_.table.disk_guard(),
                      DiskGuard::Job{.folder = folder_of(site_.sandbox),
                                     .promised_bytes = promised_disk_kib(owner_.job, allocation()) * kKiB,
                                     .supervision = supervision_.get(),
                                     .has_ended = [this] { return life_.stage > job::Life::Stage::resting; },
                                     .hold =
                                         [this](job::Hold why) {
                                           handle({EventKind::failed, std::move(why)});
                                           // Its shadow may be away for long, and the room is wanted now.
                                           if (!is_over() && supervision_->obeys("discard"))
                                             supervision_->command().discard();
                                         }});
}

// The port in .chirp.config is free in a new network too.
void Activation::move_chirp_to_job(const std::function<void()>& then) {
  const job::features::SiteSwitch cuts = job::features::network_switch(job_settings());
  if (!chirp_ || cuts.is_off() || !cuts.applies_to(owner_.job, owner_.table.ad(owner_.slot))) return then();
  const auto give_up = [this](const Error& why) {
    const std::vector<std::string>& notes = supervision_->status().notes;
    handle({EventKind::failed, enforce(job::blame_node(fail("cannot serve Chirp in the job's network: {}",
                                                            notes.empty() ? why.message : notes.back())))});
  };
  Result<std::pair<Fd, Fd>> ends = make_socket_pair();
  if (!ends) return give_up(ends.error());
  supervision_->command().lend_socket(std::move(ends->second));
  task_->lender = std::make_unique<loop::AsyncChannel>(
      owner_.services.loop, Channel(std::move(ends->first)),
      [this, then, give_up](ChannelMessage answer) {
        const std::unique_ptr<loop::AsyncChannel> done = std::move(task_->lender);
        const Result<> moved =
            answer.fds.size() == 1 ? chirp_->move_to(std::move(answer.fds[0])) : fail("no socket came");
        moved ? then() : give_up(moved.error());
      },
      give_up);
}

}  // namespace startd::daemon
