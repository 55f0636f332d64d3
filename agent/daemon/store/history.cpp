#include "agent/daemon/store/history.h"

#include <unistd.h>

#include <algorithm>

#include "agent/root/keeper/folders.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "slots/classad/ad_text.h"

namespace startd::daemon {
namespace {

constexpr std::int64_t kHistoryVersion = 1;
constexpr std::string_view kHistoryHeader = "# startd-agent history ";
constexpr std::int64_t kMaxHistoryBytes = 10 * kMiB;
// A longer line is taken for damage.
constexpr std::int64_t kHistoryBlockBytes = 256 * kKiB;

std::string history_path(const std::string& folder) {
  return fmt::format("{}/{}", folder, root::kHistoryFile);
}

Result<std::string> read_range(const Fd& file, const std::string& path, std::int64_t offset,
                               std::int64_t size) {
  std::string bytes(size, '\0');
  const ssize_t count = pread(file.get(), bytes.data(), bytes.size(), offset);
  if (count < 0) return fail_errno("cannot read {}", path);
  bytes.resize(count);
  return bytes;
}

void add_outcome_of_exit(classad::Ad& entry) {
  if (!entry.contains("ExitCode") && !entry.contains("ExitSignal")) return;
  const bool succeeded = entry.integer("ExitCode") == 0;
  entry.set("Outcome", succeeded ? "succeeded" : "failed");
  if (!succeeded) entry.set("Cause", entry.contains("ExitSignal") ? "signal" : "exit code");
}

}  // namespace

History::History(const std::string& folder)
    : file_(history_path(folder), kMaxHistoryBytes, fmt::format("{}{}\n", kHistoryHeader, kHistoryVersion)) {}

void History::add(const classad::Ad& job) {
  const Result<> written = file_.append(classad::to_json_line(job) + "\n");
  if (!written && !failing_) log::warning("jobs are missing from the history: {}", written.error().message);
  failing_ = !written;
}

Result<HistoryReader> HistoryReader::open(const std::string& folder, Order order) {
  HistoryReader reader;
  reader.order_ = order;
  for (const std::string& path : {history_path(folder), history_path(folder) + ".old"}) {
    Result<Fd> file = open_at(AT_FDCWD, path, O_RDONLY);
    if (!file && file.error().code == ENOENT) continue;
    if (!file) return file.error();
    const std::string start = TRY(read_range(*file, path, 0, 2 * std::ssize(kHistoryHeader)));
    if (start.starts_with(kHistoryHeader) &&
        parse_integer(split_lines(start).front().substr(kHistoryHeader.size())) > kHistoryVersion) {
      return fail("{} was written by a later release", path);
    }
    const std::int64_t size = lseek(file->get(), 0, SEEK_END);
    reader.parts_.push_back({path, *std::move(file), 0, size});
  }
  if (order == Order::oldest_first) std::ranges::reverse(reader.parts_);
  return reader;
}

Result<> HistoryReader::read_block(Part& part) {
  const bool forwards = order_ == Order::oldest_first;
  const std::int64_t size = std::min(part.end - part.begin, kHistoryBlockBytes);
  std::int64_t from = forwards ? part.begin : part.end - size;
  std::int64_t to = from + size;
  const std::string block = TRY(read_range(part.file, part.path, from, size));
  std::string_view text = block;
  // A line that the block cuts is left for the next.
  const std::size_t cut = forwards ? text.rfind('\n') : text.find('\n');
  if (size < part.end - part.begin && cut < block.size() - (forwards ? 0 : 1) && !block.empty()) {
    text = forwards ? text.substr(0, cut + 1) : text.substr(cut + 1);
    (forwards ? to : from) = from + static_cast<std::int64_t>(cut) + 1;
  }
  if (forwards) {
    part.begin = to;
  } else {
    part.end = from;
  }
  for (const std::string_view line : split_lines(text)) {
    if (!line.empty() && !line.starts_with('#'))
      lines_.push_back({std::string(line), from + (line.data() - text.data())});
  }
  if (forwards) std::ranges::reverse(lines_);
  return {};
}

Result<std::optional<classad::Ad>> HistoryReader::next(std::string_view word) {
  while (turn_ < parts_.size()) {
    if (Part& part = parts_[turn_]; lines_.empty()) {
      if (part.begin < part.end) {
        TRY(read_block(part));
      } else {
        ++turn_;
      }
      continue;
    }
    const Line line = std::move(lines_.back());
    lines_.pop_back();
    if (line.text.find(word) == std::string::npos) continue;
    if (Result<classad::Ad> entry = classad::parse_ad(line.text)) {
      if (!entry->contains("Outcome")) add_outcome_of_exit(*entry);
      return std::optional(*std::move(entry));
    }
    constexpr std::size_t kMostNamed = 20;
    if (damaged_.size() < kMostNamed) damaged_.emplace_back(turn_, line.offset);
  }
  return std::optional<classad::Ad>();
}

std::vector<std::string> HistoryReader::damaged_places() const {
  std::vector<std::string> places;
  for (const auto& [index, offset] : damaged_) {
    const Part& part = parts_[index];
    const std::string before = read_range(part.file, part.path, 0, offset).value_or("");
    places.push_back(fmt::format("{}:{}", part.path, std::ranges::count(before, '\n') + 1));
  }
  return places;
}

Result<std::vector<classad::Ad>> read_history(const std::string& folder, std::size_t count,
                                              const HistoryFilter& filter) {
  HistoryReader reader = TRY(HistoryReader::open(folder));
  std::vector<classad::Ad> jobs;
  while (jobs.size() < count) {
    std::optional<classad::Ad> job = TRY(reader.next(filter.word));
    if (!job) break;
    if (!filter.accepts || filter.accepts(*job)) jobs.push_back(*std::move(job));
  }
  for (const std::string& place : reader.damaged_places())
    log::warning("{}: left out a damaged entry", place);
  std::ranges::reverse(jobs);
  return jobs;
}

std::optional<classad::Ad> as_condor_job(classad::Ad entry) {
  constexpr int kIdle = 1;
  constexpr int kCompleted = 4;
  constexpr int kHeld = 5;
  const std::vector<std::string> id = split(entry.string("JobId").value_or(""), ".");
  if (id.size() != 2) return std::nullopt;
  entry.set("MyType", "Job");
  entry.set("ClusterId", parse_integer(id[0]).value_or(0));
  entry.set("ProcId", parse_integer(id[1]).value_or(0));
  const std::string user = entry.string("RemoteUser").value_or("");
  entry.set("User", user);
  entry.set("Owner", user.substr(0, user.find('@')));
  const std::string outcome = entry.string("Outcome").value_or("");
  entry.set("JobStatus", outcome == "held"                               ? kHeld
                         : outcome == "evicted" || outcome == "returned" ? kIdle
                                                                         : kCompleted);
  entry.set("RemoteWallClockTime", entry.real("JobDuration").value_or(0));
  for (const auto& [theirs, ours] : {std::pair("RemoteHost", "Name"), std::pair("CpusProvisioned", "Cpus"),
                                     std::pair("MemoryProvisioned", "Memory")}) {
    entry.set(theirs, entry.evaluate(ours));
  }
  if (const auto gpus = entry.string("AssignedGPUs"))
    entry.set("GPUsProvisioned", static_cast<std::int64_t>(split(*gpus).size()));
  return entry;
}

}  // namespace startd::daemon
