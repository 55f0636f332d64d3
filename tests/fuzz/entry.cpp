// Hands libFuzzer's inputs to the target that the build names.
#include <csignal>
#include <cstdint>

#include "tests/fuzz/target.h"

// libFuzzer counts only wall-clock time. This lets `ulimit -t` end a run in good order.
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); });
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  startd::fuzz::FUZZ_TARGET({reinterpret_cast<const char*>(data), size});
  return 0;
}
