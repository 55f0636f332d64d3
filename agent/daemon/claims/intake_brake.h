// Carries out what job::BlackHole decides. It has no timer until the node is suspected.
#pragma once

#include <functional>
#include <string>

#include "agent/daemon/slot_table.h"
#include "agent/job/black_hole.h"

namespace startd::daemon {

class IntakeBrake {
 public:
  IntakeBrake(loop::EventLoop& loop, SlotTable& table, std::function<void()> test_node)
      : loop_(loop), table_(table), test_node_(std::move(test_node)) {}

  void note_claim(const classad::Ad& job);
  // Of the job that is in the slot.
  void note_use(const Slot& slot, const guard::Usage& usage);
  void note_end(Slot& slot, const job::Ending& ending, const guard::JobStatus* status);
  // An administrator has looked at the node.
  void release();

 private:
  void note_sound(const Slot& slot);
  void look_at_jobs();
  void follow();

  loop::EventLoop& loop_;
  SlotTable& table_;
  std::function<void()> test_node_;
  job::BlackHole black_hole_;
  loop::Timer pause_;
  loop::Timer next_look_;
};

}  // namespace startd::daemon
