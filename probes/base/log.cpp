#include "probes/base/log.h"

#include <unistd.h>

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::log {
namespace {

Sink current_sink;
Level threshold = Level::info;

}  // namespace

void set_sink(Sink sink) { current_sink = std::move(sink); }

void set_threshold(Level lowest) { threshold = lowest; }

void write(Level level, fmt::string_view format, fmt::format_args args) {
  if (level < threshold) return;
  const std::string line = printable(fmt::vformat(format, args));
  if (current_sink) return current_sink(level, line);
  (void)write_all(STDERR_FILENO,
                  fmt::format("agent: {}{}\n", level == Level::warning ? "warning: " : "", line));
}

}  // namespace startd::log
