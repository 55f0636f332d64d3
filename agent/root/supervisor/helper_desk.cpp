#include "agent/root/supervisor/helper_desk.h"

#include <cstdlib>

#include "agent/guard/guest.h"
#include "agent/guard/process.h"
#include "agent/root/supervisor/job_network.h"

namespace startd::root {

void HelperDesk::start(Fd socket, bool is_guest, bool is_last) {
  const Sandbox* sandbox = context_.sandbox();
  if (sandbox == nullptr || (is_guest && status_.phase != guard::Phase::running)) return;
  if (is_last && last_helper_) {
    awaits_last_helper_.emplace(std::move(socket));
    return answer_for_last_helper();
  }
  // It would be killed with the job's survivors.
  if (is_last && job_ && job_->has_processes()) {
    postponed_last_helper_ = std::move(socket);
    return;
  }
  has_started_any_ = true;
  // Only we know the job's id in the helper's PID namespace.
  const pid_t job = job_ ? job_->main_pid() : 0;
  setenv(guard::kJobPidVariable, job > 0 ? std::to_string(job).c_str() : "", 1);
  const Result<> started = in_network(is_guest ? context_.network() : -1, [&]() -> Result<> {
    const pid_t pid = TRY(fork_helper(setup_.worker, std::move(socket), context_.user(),
                                      is_guest ? std::optional(expect_guest(*sandbox)) : std::nullopt));
    if (is_last) last_helper_ = pid;
    return {};
  });
  if (!started) guard::add_note(status_, "cannot start a helper: " + started.error().message);
}

Host HelperDesk::expect_guest(const Sandbox& sandbox) {
  had_guests_ = true;
  if (context_.has_mounts()) {
    const Result<> given = give_login_shell(context_.user().account, sandbox, setup_.policy.jobs_folder);
    if (!given) guard::add_note(status_, given.error().message);
  }
  // A mask would narrow a cpuset after a move.
  const bool has_cpuset = status_.enforcement != guard::Enforcement::affinity && !status_.cpus.empty();
  return {*job_, sandbox, context_.has_mounts(),
          has_cpuset ? CpuSet() : guard::affinity_of(job_->main_pid()).value_or(status_.cpus)};
}

void HelperDesk::answer_for_last_helper() {
  if (last_helper_ != 0 || !awaits_last_helper_) return;
  (void)awaits_last_helper_->send(Fields().add_integer("wait_status", 0));
}

void HelperDesk::child_ended(pid_t pid) {
  if (pid != last_helper_) return;
  last_helper_ = 0;
  answer_for_last_helper();
}

void HelperDesk::start_postponed() {
  if (postponed_last_helper_) start(std::exchange(postponed_last_helper_, {}), false, true);
}

void HelperDesk::clear_after_guests() {
  if (std::exchange(had_guests_, false)) remove_ssh_folders(*context_.sandbox());
}

}  // namespace startd::root
