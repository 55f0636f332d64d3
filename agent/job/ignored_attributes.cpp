#include "agent/job/ignored_attributes.h"

#include <fmt/format.h>

#include <string_view>
#include <utility>

namespace startd::job {
namespace {

constexpr std::pair<std::string_view, std::string_view> kIgnoredJobAttributes[] = {
    {"JobStarterDebug", "the node keeps one log for all jobs"},
    {"JobStarterLog", "the node keeps one log for all jobs"},
    {"RequestVirtualMemory", "a job's swap is not reserved"},
    {"StarterUserLog", "only the access point writes the job's events"},
    {"UseParrot", "the job starts directly"},
    {"WantCheckpointSignal", "the node sends no periodic signal"},
    {"WantExecutionVisaFromStarter", "the job's ad is in .job.ad"},
};

}  // namespace

std::vector<std::string> describe_ignored_attributes(const classad::Ad& job) {
  std::vector<std::string> notes;
  for (const auto& [name, consequence] : kIgnoredJobAttributes) {
    if (job.contains(name) && job.boolean(name) != false)
      notes.push_back(fmt::format("the job's {} is not honoured: {}", name, consequence));
  }
  return notes;
}

}  // namespace startd::job
