#include "slots/policy/situation.h"

namespace startd::policy {
namespace {

classad::EvalOptions at(classad::EvalOptions options, const Moment& now) {
  options.now = now.wall;
  return options;
}

bool never_holds(const classad::Expr& expr) { return expr.is_literal() && !expr.literal()->is_true(); }

}  // namespace

classad::Value Situation::of_slot(std::string_view name) const {
  return slot.evaluate(name, job, at(options, now));
}

classad::Value Situation::of_job(std::string_view name) const {
  return job != nullptr ? job->evaluate(name, &slot, at(options, now)) : classad::Value();
}

void add_policy(classad::Ad& slot, const config::PolicySettings& policy) {
  slot.set("IS_OWNER", policy.is_owner);
  slot.set("WANT_SUSPEND", policy.want_suspend);
  slot.set("SUSPEND", policy.suspend);
  slot.set("CONTINUE", policy.resume);
  slot.set("PREEMPT", policy.preempt);
  slot.set("WANT_VACATE", policy.want_vacate);
  slot.set("WANT_HOLD", policy.want_hold);
  slot.set("KILL", policy.kill);
  if (policy.want_hold_reason) slot.set("WANT_HOLD_REASON", *policy.want_hold_reason);
  if (policy.want_hold_subcode) slot.set("WANT_HOLD_SUBCODE", *policy.want_hold_subcode);
  if (policy.claim_worklife) slot.set("CLAIM_WORKLIFE", *policy.claim_worklife);
}

bool is_passive(const config::PolicySettings& policy) {
  return never_holds(policy.is_owner) && never_holds(policy.preempt) &&
         (never_holds(policy.want_suspend) || never_holds(policy.suspend));
}

}  // namespace startd::policy
