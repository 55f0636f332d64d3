// `agent plan` on the output of `condor_history -json`: the replay, and its three reports.
#pragma once

#include <string>
#include <string_view>

#include "agent/node/node.h"
#include "slots/replay/replay.h"

namespace startd::cli {

struct HistoryReport {
  replay::History history;
  replay::Outcome ours;
  replay::Outcome htcondor;  // which knows no SLOT_LAYOUT
};

// Reads `fd` to its end. `start` is what has been read of it already.
Result<HistoryReport> replay_history(const node::Node& node, int fd, std::string start);

std::string history_text(const node::Node& node, const HistoryReport& report);
std::string history_json(const HistoryReport& report);
std::string history_svg(const node::Node& node, const HistoryReport& report);

// What text and picture both say.

// "1200 jobs in the history, queued from 2025-03-01 08:00 to 2025-03-08 07:55"
std::string history_summary(const replay::History& history);
// "2 sockets, 8 NUMA nodes, ...; CPUs are hardware threads"
std::string replay_machine_summary(const node::Node& node);
// "The slots offer 256 GiB of memory"
std::string replay_memory_summary(const node::Node& node, const HistoryReport& report);
// In local time, as "2025-03-01 08:00".
std::string date_and_minute(std::int64_t time);
// 0 of nothing.
double percent_of(std::int64_t part, std::int64_t whole);

}  // namespace startd::cli
