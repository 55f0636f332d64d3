// The fields of /proc/PID/stat, read once. All are 0 if the process is gone.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace startd::guard {

class ProcessStat {
 public:
  // Numbered as in proc(5).
  enum class Field {
    state = 3,
    user_ticks = 14,
    system_ticks,
    children_user_ticks,
    children_system_ticks,
    start_time = 22,
    arguments_start = 48,
    arguments_end,
  };

  static ProcessStat of_self();
  static ProcessStat of_process(pid_t pid);
  // of_process() would add up all threads of the process, for each of them.
  static ProcessStat of_thread(pid_t thread);
  explicit ProcessStat(std::string line) : line_(std::move(line)) {}

  // The letter that ps shows.
  char state() const;
  std::int64_t number(Field field) const;

 private:
  std::string_view text_of(Field field) const;

  std::string line_;
};

}  // namespace startd::guard
