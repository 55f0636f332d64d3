// Hands libFuzzer's inputs to the target that the build names.
#include <sys/resource.h>

#include <csignal>
#include <cstdint>
#include <ctime>

#include "tests/fuzz/target.h"

// libFuzzer counts only wall-clock time. This lets `ulimit -t` end a run in good order.
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  static rlimit allowed;
  getrlimit(RLIMIT_CPU, &allowed);
  // The kernel estimates from its ticks, and may warn early. It warns again each second.
  std::signal(SIGXCPU, [](int) {
    timespec used{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    if (static_cast<rlim_t>(used.tv_sec) >= allowed.rlim_cur) std::raise(SIGUSR1);
  });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  startd::fuzz::FUZZ_TARGET({reinterpret_cast<const char*>(data), size});
  return 0;
}
