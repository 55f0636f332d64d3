#include "agent/node/daemon_log.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <memory>

#include "probes/base/fd.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/rotating_file.h"

namespace startd::node {
namespace {

constexpr std::size_t kLongestLine = 4000;  // so that one write to a pipe cannot block halfway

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

}  // namespace

void direct_log(const config::DaemonSettings& settings, const std::optional<std::string>& folder) {
  const bool journal = stderr_is_journal();
  std::shared_ptr<RotatingFile> file;
  if (folder && (!journal || settings.log.is_set)) {
    file = std::make_shared<RotatingFile>(*folder + "/AgentLog", settings.max_log_bytes);
  }
  log::set_threshold(settings.debug ? log::Level::debug : log::Level::info);
  log::set_sink([journal, file](log::Level level, std::string_view text) {
    constexpr std::array<std::string_view, 4> kPriorities = {"<7>", "<6>", "<4>", "<3>"};
    constexpr std::array<std::string_view, 4> kLabels = {"", "", "warning: ", "error: "};
    const auto index = static_cast<std::size_t>(level);
    text = text.substr(0, kLongestLine);
    const std::string line = fmt::format("{} {}{}\n", timestamp(), kLabels.at(index), text);
    if (file) (void)file->append(line);
    write_to_stderr(journal ? fmt::format("{}{}\n", kPriorities.at(index), text) : line);
  });
}

}  // namespace startd::node
