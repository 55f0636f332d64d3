// Which container runtimes work, as trial jobs in them prove. Only those are advertised.
//
// No ad and no job waits for a trial. A runtime that has failed is tried again, less and less often.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "agent/daemon/claims/trial.h"

namespace startd::daemon {

class RuntimeTrials {
 public:
  RuntimeTrials(Services& services, SlotTable& table) : services_(services), table_(table) {}

  // At the start, and after a reconfiguration. What is advertised stays until the outcome is known.
  void prove();
  // It has failed a job, and is withdrawn until it passes again.
  void suspect(guard::Runtime runtime);

 private:
  struct State {
    guard::Runtime runtime;
    classad::Ad attributes;
    classad::Ad found;  // by the trials of this round so far
    std::string problem;
    std::unique_ptr<Trial> trial;
    std::chrono::seconds pause{0};
    loop::Timer timer;
  };

  void begin(State& state);
  void run(State& state, const job::TrialWish& wish);
  void on_result(State& state, const job::TrialWish& wish, const Result<>& outcome);
  void conclude(State& state, const Result<>& outcome);
  void try_later(State& state);
  void publish();

  Services& services_;
  SlotTable& table_;
  State apptainer_{guard::Runtime::apptainer};
  State docker_{guard::Runtime::docker};
};

}  // namespace startd::daemon
