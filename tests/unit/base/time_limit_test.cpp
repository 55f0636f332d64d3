#include "probes/base/time_limit.h"

#include "tests/unit/support.h"

namespace startd {

TEST_CASE("a call that hangs makes later ones late, until it returns") {
  using namespace std::chrono_literals;
  OneCallAtATime calls;
  std::promise<void> release;
  const Error late{"late", ETIMEDOUT};
  const auto hang = [released = release.get_future().share()] {
    released.wait();
    return 1;
  };
  const auto answer = [] { return 2; };
  CHECK(calls.call_within(60s, answer, late).value_or(0) == 2);
  CHECK(calls.call_within(0s, hang, late).error().code == ETIMEDOUT);
  CHECK(calls.call_within(60s, answer, late).error().code == ETIMEDOUT);
  release.set_value();
  int answered = 0;
  for (int tries = 0; tries < 6000 && answered == 0; ++tries) {
    std::this_thread::sleep_for(10ms);
    answered = calls.call_within(60s, answer, late).value_or(0);
  }
  CHECK(answered == 2);
}

}  // namespace startd
