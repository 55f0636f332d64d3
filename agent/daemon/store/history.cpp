#include "agent/daemon/store/history.h"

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

std::string history_path(const std::string& folder) {
  return fmt::format("{}/{}", folder, root::kHistoryFile);
}

Result<> read_newest_first(const std::string& path, std::size_t count, std::vector<classad::Ad>& jobs) {
  const Result<std::string> text = read_file(path);
  if (!text) return text.error().code == ENOENT ? Result<>() : text.error();
  const std::vector<std::string_view> lines = split_lines(*text);
  if (!lines.empty() && lines[0].starts_with(kHistoryHeader) &&
      parse_integer(lines[0].substr(kHistoryHeader.size())) > kHistoryVersion) {
    return fail("{} was written by a later release", path);
  }
  for (std::size_t number = lines.size(); number > 0 && jobs.size() < count; --number) {
    const std::string_view line = lines[number - 1];
    if (line.empty() || line.starts_with('#')) continue;
    if (Result<classad::Ad> job = classad::parse_ad(line)) {
      jobs.push_back(*std::move(job));
    } else {
      log::warning("{}:{}: left out a damaged entry", path, number);
    }
  }
  return {};
}

}  // namespace

History::History(const std::string& folder)
    : file_(history_path(folder), kMaxHistoryBytes, fmt::format("{}{}\n", kHistoryHeader, kHistoryVersion)) {}

void History::add(const classad::Ad& job) {
  const Result<> written = file_.append(classad::to_json_line(job) + "\n");
  if (!written && !failing_) log::warning("jobs are missing from the history: {}", written.error().message);
  failing_ = !written;
}

Result<std::vector<classad::Ad>> read_history(const std::string& folder, std::size_t count) {
  std::vector<classad::Ad> jobs;
  for (const char* suffix : {"", ".old"}) TRY(read_newest_first(history_path(folder) + suffix, count, jobs));
  std::ranges::reverse(jobs);
  return jobs;
}

}  // namespace startd::daemon
