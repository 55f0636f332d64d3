#include "agent/node/daemon_log.h"

#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <memory>
#include <mutex>

#include "probes/base/fd.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/rotating_file.h"

namespace startd::node {
namespace {

constexpr const char* kLogName = "/AgentLog";
constexpr std::size_t kLongestLine = 4000;  // so that one write to a pipe cannot block halfway
constexpr std::size_t kRecentLogBytes = std::size_t{64} << 10;

// The daemon's latest lines, while no file has them.
struct RecentLog {
  void add(std::string_view line) {
    const std::lock_guard lock(mutex);
    if (newer.size() + line.size() > kRecentLogBytes) {
      older.swap(newer);
      newer.clear();
    }
    newer += line;
  }

  std::mutex mutex;
  std::string older;
  std::string newer;
} recent_log;

bool stderr_is_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat info {};
  return stream != nullptr && fstat(STDERR_FILENO, &info) == 0 &&
         stream == fmt::format("{}:{}", info.st_dev, info.st_ino);
}

std::string timestamp() {
  const std::time_t time = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T", localtime_r(&time, &local))};
}

// A reader that has stalled loses lines rather than stopping the daemon.
void write_to_stderr(std::string_view line) {
  if (is_writable(STDERR_FILENO)) (void)write_all(STDERR_FILENO, line);
}

// The folder is the daemon's, which could lay a link or a pipe there for root.
void append_as(uid_t uid, gid_t gid, const std::string& path, std::string_view line) {
  const int own_gid = setfsgid(gid);
  const int own_uid = setfsuid(uid);
  const Result<Fd> file =
      open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK, 0644);
  if (file) (void)write_all(file->get(), line);
  setfsuid(own_uid);
  setfsgid(own_gid);
}

bool keeps_log_file(const config::DaemonSettings& settings) {
  return settings.log.is_set || !stderr_is_journal();
}

void set_log_sink(const config::DaemonSettings& settings, const std::function<void(std::string_view)>& file) {
  const bool journal = stderr_is_journal();
  log::set_threshold(settings.debug ? log::Level::debug : log::Level::info);
  log::set_sink([journal, file](log::Level level, std::string_view text) {
    constexpr std::array<std::string_view, 4> kPriorities = {"<7>", "<6>", "<4>", "<3>"};
    constexpr std::array<std::string_view, 4> kLabels = {"", "", "warning: ", "error: "};
    const auto index = static_cast<std::size_t>(level);
    text = text.substr(0, kLongestLine);
    const std::string line = fmt::format("{} {}{}\n", timestamp(), kLabels.at(index), text);
    if (file) file(line);
    write_to_stderr(journal ? fmt::format("{}{}\n", kPriorities.at(index), text) : line);
  });
}

}  // namespace

void direct_log(const config::DaemonSettings& settings, const std::string& folder) {
  if (!keeps_log_file(settings))
    return set_log_sink(settings, [](std::string_view line) { recent_log.add(line); });
  const auto file = std::make_shared<RotatingFile>(folder + kLogName, settings.max_log_bytes);
  set_log_sink(settings, [file](std::string_view line) { (void)file->append(line); });
}

void direct_keepers_log(const config::DaemonSettings& settings, const std::string& folder, uid_t uid,
                        gid_t gid) {
  if (!keeps_log_file(settings)) return set_log_sink(settings, nullptr);
  set_log_sink(settings, [=](std::string_view line) { append_as(uid, gid, folder + kLogName, line); });
}

Result<std::string> read_log(const config::DaemonSettings& settings, const std::string& folder, bool old) {
  if (old || keeps_log_file(settings)) return read_file(folder + kLogName + (old ? ".old" : ""));
  const std::lock_guard lock(recent_log.mutex);
  return "The journal has the whole log: journalctl -u startd-agent\n" + recent_log.older + recent_log.newer;
}

}  // namespace startd::node
