// The record of finished jobs: one JSON object per line, after a line that names the format's version.
//
// Anyone may read it, so it holds nothing of a job's arguments, environment or files.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "probes/base/fd.h"
#include "probes/base/rotating_file.h"
#include "slots/classad/ad.h"

namespace startd::daemon {

class History {
 public:
  explicit History(const std::string& folder);
  void add(const classad::Ad& job);

 private:
  RotatingFile file_;
  bool failing_ = false;
};

// Goes through the history as it was when it was opened, and holds little of it in memory.
class HistoryReader {
 public:
  enum class Order { newest_first, oldest_first };

  static Result<HistoryReader> open(const std::string& folder, Order order = Order::newest_first);

  // Nothing at the end. With `word`, only entries whose text has it. An entry without an Outcome, as those
  // of release 0.1.0, gets one from its exit.
  Result<std::optional<classad::Ad>> next(std::string_view word = {});
  // "FILE:LINE" of the entries that were left out. Blocks while it counts the lines.
  std::vector<std::string> damaged_places() const;

 private:
  struct Part {
    std::string path;
    Fd file;
    std::int64_t begin = 0;  // of what is yet to be read
    std::int64_t end = 0;
  };
  struct Line {
    std::string text;
    std::int64_t offset = 0;
  };

  Result<> read_block(Part& part);

  Order order_ = Order::newest_first;
  std::vector<Part> parts_;
  std::size_t turn_ = 0;
  std::vector<Line> lines_;                                    // the next is the last
  std::vector<std::pair<std::size_t, std::int64_t>> damaged_;  // part and offset
};

struct HistoryFilter {
  std::string word;  // spares reading the entries that lack it
  std::function<bool(const classad::Ad&)> accepts;
};

// The last `count` jobs, oldest first. Lines that cannot be read are named in the log and left out.
Result<std::vector<classad::Ad>> read_history(const std::string& folder, std::size_t count,
                                              const HistoryFilter& filter = {});

// An entry under the names by which condor_history shows and selects jobs. Nothing for a job of `agent run`.
std::optional<classad::Ad> as_condor_job(classad::Ad entry);

}  // namespace startd::daemon
