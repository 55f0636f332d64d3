#include "agent/guard/shortage.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "agent/guard/process_tree.h"
#include "probes/base/files.h"
#include "probes/base/text.h"
#include "probes/host/host.h"

namespace startd::guard {
namespace {

// The kernel kills the largest process that it finds, which is hardly a smaller one than this.
constexpr std::int64_t kSmallestVictimBytes = 16 * kMiB;
// A script may tidy up before it passes on the status of its killed child.
constexpr double kLongestAftermathSeconds = 30;
// For one that ends at once, but after a look that has taken the news.
constexpr double kShortAftermathSeconds = 0.5;
constexpr int kShellStatusOfSigkill = 128 + SIGKILL;

}  // namespace

ProcessSizes sizes_of(const std::vector<pid_t>& processes) {
  ProcessSizes sizes;
  for (const pid_t pid : processes) sizes[pid] = resident_memory_of({pid}).bytes;
  return sizes;
}

bool is_doomed(pid_t process) {
  const Result<std::string> status = read_file(fmt::format("/proc/{}/status", process));
  return !status || probes::lists_signal(*status, "ShdPnd:", SIGKILL);
}

bool ShortageWitness::count(double now, std::int64_t kills) {
  if (std::exchange(kills_, kills) >= kills) return false;
  last_kill_ = now;
  return true;
}

bool ShortageWitness::has_large_child() const {
  return largest_ != main_process_ && largest_bytes_ >= kSmallestVictimBytes;
}

bool ShortageWitness::lost_a_process(double now, std::int64_t kills, const ProcessSizes& sizes) {
  // A process that is dying, or that its parent has not waited for, is listed with no memory.
  const bool is_gone = !sizes.contains(largest_) || sizes.at(largest_) == 0;
  const bool lost = count(now, kills) && is_gone && has_large_child();
  largest_bytes_ = 0;
  for (const auto& [pid, bytes] : sizes) {
    if (bytes <= largest_bytes_) continue;
    largest_ = pid;
    largest_bytes_ = bytes;
  }
  most_bytes_ = std::max(most_bytes_, largest_bytes_);
  return lost;
}

bool ShortageWitness::ended_it(double now, std::int64_t kills, int wait_status, std::int64_t peak_bytes) {
  const bool is_new = count(now, kills);
  if (!last_kill_ || now - *last_kill_ > kLongestAftermathSeconds) return false;
  if (WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGKILL
                               : WEXITSTATUS(wait_status) == kShellStatusOfSigkill)
    return true;
  const bool grew_unseen = peak_bytes >= std::max(2 * most_bytes_, most_bytes_ + 2 * kSmallestVictimBytes);
  return (is_new && has_large_child()) || (grew_unseen && now - *last_kill_ <= kShortAftermathSeconds);
}

}  // namespace startd::guard
