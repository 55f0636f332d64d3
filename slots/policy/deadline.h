// The rules of a drain that has to be over at a given time.
#pragma once

#include "slots/classad/expr.h"
#include "slots/policy/slot_state.h"

namespace startd::policy {

// Jobs are killed this long before the deadline, so that they are gone by then.
inline constexpr Seconds kDeadlineMargin = 1;

// The longest allowed_execute_duration that is admitted with so much time left. Some is kept for the input.
Seconds longest_execute_duration(Seconds left);

// Whether a job that started now would be over by the slot's DrainDeadline, going by the duration that it
// states.
const classad::Expr& ends_before_deadline();

// How long before the deadline the slot's job is asked to stop. `started_at` is when its program began, if it
// has. `length` is that of the whole drain.
Seconds notice_before_deadline(const SlotState& slot, const Situation& situation,
                               std::optional<Seconds> started_at, Seconds deadline, Seconds length);

}  // namespace startd::policy
