// A job for the guard's tests. Small and static, so that it starts quickly in an emulated machine too.
//
//   counts              how many CPUs the usual ways of asking find
//   spin N SECONDS      N busy threads, for longer if they get under a tenth of a CPU
//   rest N SECONDS      N sleeping threads
//   touch MIB SECONDS   uses that much memory, then sleeps
//   openmp FILE         says "ready", waits for the file, and only then starts its OpenMP threads
#include <omp.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string_view>
#include <thread>

namespace {

void sleep_for(const char* seconds) { usleep(static_cast<useconds_t>(std::atof(seconds) * 1e6)); }

void spin() {
  for (std::atomic<unsigned> turns = 0;;) ++turns;
}

// Never more than `threads` are runnable, and a busy machine stretches the work as it does the start.
void spin_for(int threads, const char* seconds) {
  const std::chrono::duration<double> wanted(std::atof(seconds));
  const auto end = std::chrono::steady_clock::now() + wanted;
  while (--threads > 0) std::thread(spin).detach();
  while (std::chrono::steady_clock::now() < end || std::clock() < wanted.count() * CLOCKS_PER_SEC / 10) {
  }
}

// One after another: threads that start or end together are runnable together, on a busy machine for long.
void rest_for(int threads, const char* seconds) {
  threads > 0 ? std::thread(rest_for, threads - 1, seconds).join() : sleep_for(seconds);
}

void run_openmp(const char* file) {
  std::puts("ready");
  std::fflush(stdout);
  while (access(file, F_OK) != 0) usleep(20'000);
  std::atomic<int> threads = 0;
#pragma omp parallel num_threads(4)
  ++threads;
  std::printf("%d threads ran\n", threads.load());
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "counts") {
    std::printf("sysconf=%ld hardware_concurrency=%u openmp=%d\n", sysconf(_SC_NPROCESSORS_ONLN),
                std::thread::hardware_concurrency(), omp_get_max_threads());
  } else if (mode == "spin" && argc == 4) {
    spin_for(std::atoi(argv[2]), argv[3]);
  } else if (mode == "rest" && argc == 4) {
    rest_for(std::atoi(argv[2]), argv[3]);
  } else if (mode == "touch" && argc == 4) {
    const std::size_t bytes = std::strtoul(argv[2], nullptr, 10) << 20;
    std::memset(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, bytes);
    sleep_for(argv[3]);
  } else if (mode == "openmp" && argc == 3) {
    run_openmp(argv[2]);
  } else {
    return 2;
  }
}
