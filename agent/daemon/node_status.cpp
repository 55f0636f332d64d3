#include "agent/daemon/node_status.h"

#include <cmath>

namespace startd::daemon {

Fields ActiveDrain::to_fields() const {
  Fields fields;
  fields.add("id", id).add("reason", reason).add_integer("then", static_cast<int>(then));
  fields.add_integer("started_at", started_at);
  if (start) fields.add("start", start->to_string(classad::Syntax::new_style));
  return fields;
}

Result<ActiveDrain> ActiveDrain::from_fields(const Fields& fields) {
  ActiveDrain drain{.id = fields.text("id"),
                    .reason = fields.text("reason"),
                    .then = static_cast<pool::DrainRequest::Then>(fields.integer("then").value_or(0)),
                    .started_at = fields.integer("started_at").value_or(0)};
  if (fields.has("start"))
    drain.start = TRY(classad::parse_expr(fields.text("start"), classad::Syntax::new_style));
  return drain;
}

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
  if (last_drain_start != 0) ad.set("LastDrainStartTime", last_drain_start);
  if (last_drain_stop != 0) ad.set("LastDrainStopTime", last_drain_stop);
  if (!fault.empty()) ad.set("NodeFault", fault);
  if (const classad::Expr* requirements = ad.find("Requirements");
      requirements != nullptr && !users_without_account.empty()) {
    static const classad::Expr has_account = *classad::parse_expr(
        "TARGET.RunAsOwner =?= false || member(TARGET.User, MY.UsersWithoutAccount) =!= true");
    ad.set("Requirements", classad::Expr::all_of({*requirements, has_account}));
    ad.set("UsersWithoutAccount", classad::Expr(std::vector<classad::Expr>(users_without_account.begin(),
                                                                           users_without_account.end())));
  }
  if (job_gap_seconds) ad.set("JobGapSeconds", std::round(*job_gap_seconds * 1e4) / 1e4);
  ad.set("ClaimRequests", counters.claim_requests);
  ad.set("ActivationRequests", counters.activation_requests);
  ad.set("JobStarts", counters.job_starts);
  ad.set("JobPreemptions", counters.rank_preemptions + counters.priority_preemptions);
  ad.set("JobRankPreemptions", counters.rank_preemptions);
  ad.set("JobUserPrioPreemptions", counters.priority_preemptions);
}

}  // namespace startd::daemon
