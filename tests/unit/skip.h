// For tests that need more than every host has.
#pragma once

#include <cstdlib>

#include "tests/unit/support.h"

namespace startd::test {

// Reports a test as skipped unless the condition holds. Under CI that is a failure.
inline bool runs_if(bool condition, const char* need) {
  if (condition) return true;
  const char* ci = std::getenv("CI");
  if (ci != nullptr && *ci != '\0') {
    FAIL_CHECK("may not be skipped under CI: needs " << need);
  } else {
    WARN("skipped: needs " << need);
  }
  return false;
}

}  // namespace startd::test
