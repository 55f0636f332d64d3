// The rules of a drain that has to be over at a given time.
#pragma once

#include "slots/classad/expr.h"
#include "slots/policy/slot_state.h"

namespace startd::policy {

// Jobs are killed this long before the deadline, so that they are gone by then.
inline constexpr Seconds kDeadlineMargin = 1;

// Whether a job that started now would be over by the slot's DrainDeadline, going by the duration that it
// states.
const classad::Expr& ends_before_deadline();

// How long before the deadline the slot's job is asked to stop. `length` is that of the whole drain.
Seconds notice_before_deadline(const SlotState& slot, const Situation& situation, Seconds deadline,
                               Seconds length);

}  // namespace startd::policy
