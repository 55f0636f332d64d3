#include "slots/policy/deadline.h"

#include <fmt/format.h>

#include <algorithm>

namespace startd::policy {
namespace {

constexpr Seconds kSlackDivisor = 10;
constexpr Seconds kMostSlack = 600;

Seconds usual_notice(const SlotState& slot, const Situation& situation, Seconds length) {
  // The site's time to vacate is often longer than a short drain, and most jobs die at the first signal.
  constexpr Seconds kShortestNotice = 3;
  const bool asks_for_time =
      situation.of_job("JobMaxVacateTime").is_number() || situation.of_job("KillSigTimeout").is_number();
  const Seconds most = asks_for_time ? length : std::max(length / 10, kShortestNotice);
  return kDeadlineMargin + std::min(slot.vacate_time(situation), most);
}

}  // namespace

Seconds longest_execute_duration(Seconds left) {
  return left - kDeadlineMargin - std::min(left / kSlackDivisor, kMostSlack);
}

// AllowedExecuteDuration begins anew at each checkpoint, and does not count the wait of a deferred job.
const classad::Expr& ends_before_deadline() {
  static const classad::Expr clause = *classad::parse_expr(
      fmt::format("(TARGET.AllowedJobDuration <= {0} - {1}) =?= true || "
                  "((TARGET.AllowedExecuteDuration <= {0} - {1} - min({{({0}) / {2}, {3}}})) =?= true && "
                  "TARGET.SuccessCheckpointExitCode =?= undefined && TARGET.DeferralTime =?= undefined)",
                  "MY.DrainDeadline - time()", kDeadlineMargin, kSlackDivisor, kMostSlack));
  return clause;
}

Seconds notice_before_deadline(const SlotState& slot, const Situation& situation,
                               std::optional<Seconds> started_at, Seconds deadline, Seconds length) {
  // A job that is about to end in time would only lose its work.
  const auto ends_in_time = [&](std::optional<Seconds> stated, Seconds ran) {
    return stated && *stated >= ran && *stated <= ran + deadline - kDeadlineMargin - situation.now.wall;
  };
  if (ends_in_time(situation.of_job("AllowedJobDuration").integer(), slot.job_run_time(situation.now.uptime)))
    return kDeadlineMargin;
  const Seconds usual = usual_notice(slot, situation, length);
  const std::optional<Seconds> stated = situation.of_job("AllowedExecuteDuration").integer();
  if (!stated || !situation.of_job("SuccessCheckpointExitCode").is_undefined()) return usual;
  // One that waits for its input or its start time may stay for as long as it could still fit.
  if (!started_at) return std::clamp(*stated, kDeadlineMargin, std::max(usual, kDeadlineMargin));
  return ends_in_time(stated, situation.now.wall - *started_at) ? kDeadlineMargin : usual;
}

}  // namespace startd::policy
