#include "agent/daemon/node_status.h"

#include <cmath>

#include "slots/policy/deadline.h"

namespace startd::daemon {

void NodeStatus::note_job_gap(double seconds) {
  constexpr double kWeight = 0.1;  // so it is about the mean of the last 20 gaps
  job_gap_seconds = std::lerp(job_gap_seconds.value_or(seconds), seconds, kWeight);
}

void NodeStatus::publish(classad::Ad& ad) const {
  if (!address.empty()) {
    ad.set("MyAddress", address);
    ad.set("StartdIpAddr", address);
  }
  if (drain) {
    ad.set("Draining", true);
    ad.set("DrainReason", drain->reason);
    ad.set("DrainingRequestId", drain->id);
  }
  if (drain && drain->until) {
    ad.set("DrainDeadline", *drain->until);
    ad.set("EndsBeforeDrainDeadline", policy::ends_before_deadline());
    if (const classad::Expr* requirements = ad.find("Requirements")) {
      ad.set("Requirements",
             classad::Expr::all_of(
                 {*requirements, classad::Expr::attribute({.name = "EndsBeforeDrainDeadline"})}));
    }
  }
  if (!black_hole.empty()) ad.set("BlackHoleSuspicion", black_hole);
  if (last_drain_start != 0) ad.set("LastDrainStartTime", last_drain_start);
  if (last_drain_stop != 0) ad.set("LastDrainStopTime", last_drain_stop);
  if (!fault.empty()) ad.set("NodeFault", fault);
  if (const classad::Expr* requirements = ad.find("Requirements");
      requirements != nullptr && !users_without_account.empty()) {
    static const classad::Expr has_account = *classad::parse_expr(fmt::format(
        R"(member(strcat(TARGET.User, TARGET.RunAsOwner =?= false ? "{}" : ""), MY.UsersWithoutAccount) =!= true)",
        kNotAsOwner));
    ad.set("Requirements", classad::Expr::all_of({*requirements, has_account}));
    ad.set("UsersWithoutAccount", classad::Expr(std::vector<classad::Expr>(users_without_account.begin(),
                                                                           users_without_account.end())));
  }
  ad.update(runtimes);
  if (job_gap_seconds) ad.set("JobGapSeconds", std::round(*job_gap_seconds * 1e4) / 1e4);
  jobs.publish(ad);
  own_usage.publish(ad);
  ad.set("ClaimRequests", counters.claim_requests);
  ad.set("ActivationRequests", counters.activation_requests);
  ad.set("JobStarts", counters.job_starts);
  ad.set("JobPreemptions", counters.rank_preemptions + counters.priority_preemptions);
  ad.set("JobRankPreemptions", counters.rank_preemptions);
  ad.set("JobUserPrioPreemptions", counters.priority_preemptions);
}

void NodeStatus::turn_away_paused_users(classad::Ad& ad) const {
  if (paused_users.empty()) return;
  static const classad::Expr is_not_paused =
      *classad::parse_expr("member(TARGET.User, MY.PausedUsers) =!= true");
  ad.set("Requirements", classad::Expr::all_of({*ad.find("Requirements"), is_not_paused}));
  ad.set("PausedUsers", classad::Expr(std::vector<classad::Expr>(paused_users.begin(), paused_users.end())));
}

}  // namespace startd::daemon
