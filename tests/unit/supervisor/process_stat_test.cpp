#include "agent/guard/process_stat.h"

#include <unistd.h>

#include "tests/unit/support.h"

namespace startd::launch {

TEST_CASE("a command's name cannot shift the fields of its stat line") {
  const ProcessStat stat("7 (a) R 1 (b) S 1 7 7 0 -1 4194560 100 0 0 0 14 15 16 17 20 0 1 0 2222\n");
  CHECK(stat.state() == 'S');
  CHECK(stat.number(ProcessStat::Field::user_ticks) == 14);
  CHECK(stat.number(ProcessStat::Field::children_system_ticks) == 17);
  CHECK(stat.number(ProcessStat::Field::start_time) == 2222);
  CHECK(stat.number(ProcessStat::Field::arguments_end) == 0);
}

TEST_CASE("the stat line of this process is read, and that of none is empty") {
  CHECK(ProcessStat::of_thread(gettid()).state() == 'R');
  const std::int64_t start = ProcessStat::of_self().number(ProcessStat::Field::start_time);
  CHECK(start > 0);
  CHECK(ProcessStat::of_process(getpid()).number(ProcessStat::Field::start_time) == start);
  CHECK(ProcessStat::of_process(-1).state() == '\0');
}

}  // namespace startd::launch
