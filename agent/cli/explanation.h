// What `agent why` has found, and its two forms.
#pragma once

#include <string>
#include <vector>

#include "agent/cli/live_match.h"
#include "agent/cli/notices.h"

namespace startd::cli {

struct Explanation {
  std::string verdict;             // one word, for scripts
  std::vector<std::string> lines;  // the first is the answer in a sentence
  std::vector<classad::Ad> runs;   // on this node, the oldest first
  std::vector<Notice> notices;
  std::vector<SlotAnswer> slots;
  std::vector<classad::Ad> refusals;
  // If a cluster was asked about: the id of the job that stands for it, and a sentence that says so.
  std::string chosen_job;
  std::string choice;
};

// Why the node is idle, or how busy it is.
Explanation explain_node(const daemon::DaemonStatus& status);
// Adds whether a job that is not here could come.
void explain_match(const classad::Ad& job, const daemon::DaemonStatus& status,
                   const std::string& start_origin, Explanation& out);

// Safe for a terminal.
std::string to_text(const Explanation& explanation);
std::string to_json(const Explanation& explanation);

}  // namespace startd::cli
