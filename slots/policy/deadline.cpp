#include "slots/policy/deadline.h"

#include <algorithm>

namespace startd::policy {

// AllowedExecuteDuration begins anew at each checkpoint, and does not count the wait of a deferred job.
const classad::Expr& ends_before_deadline() {
  static const classad::Expr clause = *classad::parse_expr(
      "(TARGET.AllowedJobDuration < MY.DrainDeadline - time()) =?= true || "
      "((TARGET.AllowedExecuteDuration < MY.DrainDeadline - time()) =?= true && "
      "TARGET.SuccessCheckpointExitCode =?= undefined && TARGET.DeferralTime =?= undefined)");
  return clause;
}

Seconds notice_before_deadline(const SlotState& slot, const Situation& situation, Seconds deadline,
                               Seconds length) {
  // A job that is about to end in time would only lose its work.
  const Seconds ran = slot.job_run_time(situation.now.uptime);
  const Seconds longest = ran + deadline - situation.now.wall;
  const bool restarts_its_clock = !situation.of_job("SuccessCheckpointExitCode").is_undefined();
  for (const std::string_view name : {"AllowedJobDuration", "AllowedExecuteDuration"}) {
    if (restarts_its_clock && name == "AllowedExecuteDuration") continue;
    const std::optional<Seconds> stated = situation.of_job(name).integer();
    if (stated && *stated >= ran && *stated <= longest) return kDeadlineMargin;
  }
  // The site's time to vacate is often longer than a short drain, and most jobs die at the first signal.
  constexpr Seconds kShortestNotice = 3;
  const bool asks_for_time =
      situation.of_job("JobMaxVacateTime").is_number() || situation.of_job("KillSigTimeout").is_number();
  const Seconds most = asks_for_time ? length : std::max(length / 10, kShortestNotice);
  return kDeadlineMargin + std::min(slot.vacate_time(situation), most);
}

}  // namespace startd::policy
