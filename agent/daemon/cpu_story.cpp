#include "agent/daemon/cpu_story.h"

namespace startd::daemon {

void CpuStory::begin(Step choice) {
  steps_.clear();
  steps_.push_back(std::move(choice));
  moves_ = 0;
}

void CpuStory::note_move(Step move) {
  constexpr std::size_t kKeptMoves = 5;
  if (steps_.empty()) steps_.emplace_back();
  if (steps_.size() > kKeptMoves) steps_.erase(steps_.begin() + 1);
  steps_.push_back(std::move(move));
  ++moves_;
}

void CpuStory::begin_job() {
  if (steps_.size() > 1)
    begin({steps_.back().at, steps_.back().cpus, "its claim was moved there " + steps_.back().why});
}

void CpuStory::describe(classad::Ad& ad) const {
  if (steps_.empty()) return;
  if (!steps_.front().why.empty()) ad.set("CpuChoice", steps_.front().why);
  if (steps_.size() == 1) return;
  ad.set("FirstCpuList", steps_.front().cpus.to_string());
  ad.set("NumCpuMoves", moves_);
  std::vector<classad::Expr> moves;
  for (auto step = steps_.begin() + 1; step != steps_.end(); ++step) {
    classad::Ad move;
    move.set("Time", step->at);
    move.set("CpuList", step->cpus.to_string());
    move.set("Reason", step->why);
    moves.emplace_back(std::move(move));
  }
  ad.set("CpuMoves", classad::Expr(std::move(moves)));
}

}  // namespace startd::daemon
