#include "agent/guard/process_stat.h"

#include <unistd.h>

#include "tests/unit/support.h"

namespace startd::root {

TEST_CASE("a command's name cannot shift the fields of its stat line") {
  const guard::ProcessStat stat("7 (a) R 1 (b) S 1 7 7 0 -1 4194560 100 0 0 0 14 15 16 17 20 0 1 0 2222\n");
  CHECK(stat.state() == 'S');
  CHECK(stat.number(guard::ProcessStat::Field::user_ticks) == 14);
  CHECK(stat.number(guard::ProcessStat::Field::children_system_ticks) == 17);
  CHECK(stat.number(guard::ProcessStat::Field::start_time) == 2222);
  CHECK(stat.number(guard::ProcessStat::Field::arguments_end) == 0);
}

TEST_CASE("the stat line of this process is read, and that of none is empty") {
  CHECK(guard::ProcessStat::of_thread(gettid()).state() == 'R');
  const std::int64_t start = guard::ProcessStat::of_self().number(guard::ProcessStat::Field::start_time);
  CHECK(start > 0);
  CHECK(guard::ProcessStat::of_process(getpid()).number(guard::ProcessStat::Field::start_time) == start);
  CHECK(guard::ProcessStat::of_process(-1).state() == '\0');
}

}  // namespace startd::root
