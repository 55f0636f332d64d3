// A job for the guard's tests. Small and static, so that it starts quickly in an emulated machine too.
//
//   counts              how many CPUs the usual ways of asking find
//   spin N SECONDS      N busy threads, for longer if they get under a tenth of a CPU
//   rest N SECONDS      N sleeping threads
//   touch MIB SECONDS   uses that much memory, then sleeps
//   verify MIB FILE     rewrites and checks that much memory until the file exists, then says "intact"
//   map MIB FILE        writes that much to a shared mapping of the file
//   prefer NODE         takes a memory policy; this and `map` go on with the rest of the arguments
//   openmp FILE         says "ready", waits for the file, and only then starts its OpenMP threads
//   bind CPU...         binds one thread to each, from outside it, and prints where each then runs
//   listen              answers getppid() through a seccomp listener of its own, as container runtimes can
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/mempolicy.h>
#include <linux/seccomp.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <future>
#include <string_view>
#include <thread>
#include <vector>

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

std::size_t bytes_in(const char* mib) { return std::strtoul(mib, nullptr, 10) << 20; }

// Every pass finds what the one before wrote, so a write that is lost while its page is copied shows.
bool verify_until(const char* file, std::size_t bytes) {
  constexpr std::size_t kStride = 61;
  std::vector<std::size_t> memory(bytes / sizeof(std::size_t));
  volatile std::size_t* const words = memory.data();
  for (std::size_t pass = 0, last_passes = 2; last_passes > 0; ++pass) {
    for (std::size_t i = 0, end = memory.size(); i < end; i += kStride) {
      if (words[i] != pass * (i + 1)) return false;
      words[i] = (pass + 1) * (i + 1);
    }
    if (access(file, F_OK) == 0) --last_passes;
  }
  return std::puts("intact") >= 0;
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

bool bind_thread(int cpu) {
  std::promise<void> bound;
  std::thread thread([&] {
    bound.get_future().wait();
    std::printf("%d\n", sched_getcpu());
  });
  cpu_set_t mask;
  CPU_ZERO(&mask);
  CPU_SET(cpu, &mask);
  const int error = pthread_setaffinity_np(thread.native_handle(), sizeof mask, &mask);
  bound.set_value();
  thread.join();
  return error == 0;
}

bool listen_for_getppid() {
  constexpr long kAnswer = 4242;
  sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{4, code};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  const auto listener = static_cast<int>(
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program));
  if (listener < 0) return false;
  std::future<long> asked = std::async(std::launch::async, [] { return syscall(SYS_getppid); });
  seccomp_notif call{};
  ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call);
  seccomp_notif_resp response{.id = call.id, .val = kAnswer};
  ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
  return asked.get() == kAnswer;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 4 && std::string_view(argv[1]) == "map") {
    const std::size_t bytes = bytes_in(argv[2]);
    const int file = open(argv[3], O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, static_cast<off_t>(bytes)) != 0) return 1;
    std::memset(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), 1, bytes);
    argc -= 3;
    argv += 3;
  } else if (argc > 3 && std::string_view(argv[1]) == "prefer") {
    const unsigned long nodes = 1UL << std::atoi(argv[2]);
    if (syscall(SYS_set_mempolicy, MPOL_PREFERRED, &nodes, 64UL) != 0) return 1;
    argc -= 2;
    argv += 2;
  }
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "counts") {
    std::printf("sysconf=%ld hardware_concurrency=%u openmp=%d\n", sysconf(_SC_NPROCESSORS_ONLN),
                std::thread::hardware_concurrency(), omp_get_max_threads());
  } else if (mode == "spin" && argc == 4) {
    spin_for(std::atoi(argv[2]), argv[3]);
  } else if (mode == "rest" && argc == 4) {
    rest_for(std::atoi(argv[2]), argv[3]);
  } else if (mode == "touch" && argc == 4) {
    const std::size_t bytes = bytes_in(argv[2]);
    std::memset(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, bytes);
    sleep_for(argv[3]);
  } else if (mode == "verify" && argc == 4) {
    return verify_until(argv[3], bytes_in(argv[2])) ? 0 : 1;
  } else if (mode == "openmp" && argc == 3) {
    run_openmp(argv[2]);
  } else if (mode == "bind") {
    for (int index = 2; index < argc; ++index) {
      if (!bind_thread(std::atoi(argv[index]))) return 1;
    }
  } else if (mode == "listen") {
    return listen_for_getppid() ? 0 : 1;
  } else {
    return 2;
  }
}
