// The job of the guard's benchmark: guard-job START_FILE PHASE...
//
// It waits until the file holds a time, in seconds since 1970, so that several jobs keep one timetable. Then
// it gives each phase a second, and prints a line: threads, usable CPUs, steps done. A phase is a number of
// independent busy threads, or "sized": one thread for each CPU that it counts, working in lock step.
#include <sched.h>

#include <atomic>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <functional>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::system_clock;

constexpr auto kPhase = 1s;
constexpr auto kPause = 100ms;

// Tens of microseconds of arithmetic in registers: it feels a loss of CPU time, but not of cache.
void step() {
  std::uint64_t state = 1;
  for (int i = 0; i < 20'000; ++i) {
    state = state * 6364136223846793005U + 1;
    asm volatile("" : "+r"(state));
  }
}

long count_steps(int threads, const std::function<bool()>& goes_on) {
  std::atomic<long> total = 0;
  std::vector<std::thread> pool(threads);
  for (std::thread& thread : pool) {
    thread = std::thread([&] {
      long steps = 0;
      for (; goes_on(); ++steps) step();
      total += steps;
    });
  }
  for (std::thread& thread : pool) thread.join();
  return total;
}

long count_steps_in_lock_step(int threads, Clock::time_point end) {
  bool is_over = false;
  std::barrier barrier(threads, [&]() noexcept { is_over = Clock::now() >= end; });
  return count_steps(threads, [&] {
    barrier.arrive_and_wait();
    return !is_over;
  });
}

Clock::time_point wait_for_timetable(const char* file) {
  double seconds = 0;
  while (!(std::ifstream(file) >> seconds)) std::this_thread::sleep_for(20ms);
  return Clock::time_point(std::chrono::duration_cast<Clock::duration>(seconds * 1s));
}

int usable_cpus() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  Clock::time_point start = wait_for_timetable(argv[1]);
  for (int i = 2; i < argc; ++i, start += kPhase + kPause) {
    std::this_thread::sleep_until(start);
    const Clock::time_point end = start + kPhase;
    const bool sized = std::string(argv[i]) == "sized";
    const int threads = sized ? static_cast<int>(std::thread::hardware_concurrency()) : std::stoi(argv[i]);
    const long steps = sized ? count_steps_in_lock_step(threads, end)
                             : count_steps(threads, [end] { return Clock::now() < end; });
    std::printf("%d %d %ld\n", threads, usable_cpus(), steps);
  }
}
