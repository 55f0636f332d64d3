#include "agent/daemon/job_tally.h"

#include "agent/daemon/claims/job_report.h"
#include "agent/daemon/clock.h"

namespace startd::daemon {
namespace {

void keep_latest(std::deque<classad::Ad>& latest, classad::Ad ad) {
  constexpr std::size_t kKept = 32;
  if (latest.size() == kKept) latest.pop_front();
  latest.push_back(std::move(ad));
}

}  // namespace

void JobTally::note_end(const classad::Ad& entry, const job::Ending& ending) {
  ++ends_[{ending.outcome, ending.cause}];
  if (ending.outcome == job::Outcome::succeeded) return;
  classad::Ad mishap;
  for (const char* name : {"JobId", "GlobalJobId", "RemoteUser", "CompletionDate", "Outcome", "Cause",
                           "ExitCode", "ExitSignal"}) {
    if (const classad::Expr* value = entry.find(name)) mishap.set(name, *value);
  }
  if (!ending.message.empty()) mishap.set("Message", ending.message);
  keep_latest(mishaps_, std::move(mishap));
}

void JobTally::note_refusal(const classad::Ad& job, const std::string& slot, const std::string& message) {
  constexpr std::size_t kLongestText = 300;
  classad::Ad refusal;
  refusal.set("JobId", job_id_of(job));
  refusal.set("GlobalJobId", job.string("GlobalJobId").value_or("").substr(0, kLongestText));
  refusal.set("Slot", slot);
  refusal.set("Time", now().wall);
  refusal.set("Message", message.substr(0, kLongestText));
  keep_latest(refusals_, std::move(refusal));
}

void JobTally::note_transfer(bool is_input, std::int64_t bytes) {
  (is_input ? input_bytes_ : output_bytes_) += static_cast<double>(bytes);
}

void JobTally::report(DaemonStatus& status, bool to_administrator) const {
  for (const auto& [kind, count] : ends_)
    status.ends.push_back({std::string(to_string(kind.first)), std::string(kind.second), count});
  status.input_bytes = input_bytes_;
  status.output_bytes = output_bytes_;
  status.mishaps = {mishaps_.begin(), mishaps_.end()};
  status.refusals = {refusals_.begin(), refusals_.end()};
  if (to_administrator) return;
  for (std::vector<classad::Ad>* ads : {&status.mishaps, &status.refusals}) {
    for (classad::Ad& ad : *ads) ad.erase("Message");
  }
}

}  // namespace startd::daemon
