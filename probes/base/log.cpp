#include "probes/base/log.h"

#include <unistd.h>

#include <atomic>
#include <mutex>

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::log {
namespace {

Sink current_sink;
std::atomic<Level> threshold = Level::info;
// Background work logs too.
std::mutex sink_mutex;

}  // namespace

void set_sink(Sink sink) {
  const std::lock_guard lock(sink_mutex);
  current_sink = std::move(sink);
}

void set_threshold(Level lowest) { threshold = lowest; }

void write(Level level, fmt::string_view format, fmt::format_args args) {
  if (level < threshold) return;
  const std::string line = printable(fmt::vformat(format, args));
  const std::lock_guard lock(sink_mutex);
  if (current_sink) return current_sink(level, line);
  (void)write_all(STDERR_FILENO,
                  fmt::format("agent: {}{}\n", level == Level::warning ? "warning: " : "", line));
}

}  // namespace startd::log
