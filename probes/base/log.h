// One line per event. Lines go to standard error until another sink is set.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <string_view>

namespace startd::log {

enum class Level { debug, info, warning, error };

// Receives each line with its control characters escaped and without a line end.
using Sink = std::function<void(Level, std::string_view)>;

void set_sink(Sink sink);
void set_threshold(Level lowest);
void write(Level level, fmt::string_view format, fmt::format_args args);

template <typename... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::debug, format, fmt::make_format_args(args...));
}

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, format, fmt::make_format_args(args...));
}

template <typename... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, format, fmt::make_format_args(args...));
}

template <typename... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::error, format, fmt::make_format_args(args...));
}

}  // namespace startd::log
