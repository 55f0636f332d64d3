// The first process of every container: `init FOLDER`. Without the folder it only exits, to show that it ran.
//
// It has to run in any image, so it uses no library. The job is its child, and starts only once the driver
// has confined it. So no text of the job's passes through the runtime, and the runtime's failures are never
// taken for the job's. When the driver goes, so does the container. For `init --visit`, see visits.h.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "agent/root/container/init/steps.h"
#include "agent/root/container/init/visits.h"

namespace {

using namespace startd::root::init;

// With the flags of call_filter.cpp.
long install_filter(char* code, long bytes) {
  constexpr long kFlags = SECCOMP_FILTER_FLAG_SPEC_ALLOW | SECCOMP_FILTER_FLAG_NEW_LISTENER;
  constexpr long kWaitKillably = 1 << 5;
  if (bytes == 0) return -ENOENT;
  const sock_fprog program{static_cast<unsigned short>(bytes / sizeof(sock_filter)),
                           reinterpret_cast<sock_filter*>(code)};
  const long listener = call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kFlags | kWaitKillably, &program);
  return listener == -EINVAL ? call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kFlags, &program) : listener;
}

void lower_limit(int resource, std::int64_t bytes, bool also_hard) {
  std::uint64_t limit[2] = {};
  if (bytes == kKeepLimit || call(SYS_prlimit64, 0, resource, 0, &limit[0]) != 0) return;
  limit[0] = static_cast<std::uint64_t>(bytes) < limit[1] ? bytes : limit[1];
  if (also_hard) limit[1] = limit[0];
  call(SYS_prlimit64, 0, resource, &limit[0], 0);
}

// With the folder above `door` in place of its first `replaced` bytes.
char* below_sandbox(char* path, long replaced, const char* door) {
  if (replaced == 0) return path;
  long kept = length_of(door);
  while (kept > 0 && door[kept] != '/') --kept;
  const long rest = length_of(path) - replaced;
  char* whole = allocate(kept + rest);
  memcpy(whole, door, kept);
  memcpy(whole + kept, path + replaced, rest);
  return whole;
}

struct Start {
  const char* folder;
  char** arguments;
  char** variables;
};

// Takes on the streams and limits of the job.
Start obey_order(long driver, const char* door, char** of_image) {
  const Order order = receive_order(driver);
  char* filter = read_bytes(driver, order.filter_bytes);
  char* text = read_bytes(driver, order.text_bytes);
  const char* folder = below_sandbox(*take_texts(text, 1, 0), order.folder_in_sandbox, door);
  char** arguments = take_texts(text, order.arguments, 0);
  arguments[0] = below_sandbox(arguments[0], order.program_in_sandbox, door);
  long inherited = 0;
  while (of_image[inherited] != nullptr) ++inherited;
  char** variables = take_texts(text, order.variables, inherited);
  for (long count = order.variables; *of_image != nullptr; ++of_image) {
    if (value_among(variables, *of_image) == nullptr) variables[count++] = *of_image;
  }

  call(SYS_setsid);
  call(SYS_umask, 022);
  reset_signals();
  // The kernel gives 20 less the niceness.
  if (order.nice > 0)
    call(SYS_setpriority, PRIO_PROCESS, 0, 20 - call(SYS_getpriority, PRIO_PROCESS, 0) + order.nice);
  lower_limit(RLIMIT_CORE, order.core_bytes, false);
  lower_limit(RLIMIT_STACK, order.stack_bytes, false);
  lower_limit(RLIMIT_AS, order.address_space_bytes, true);
  reply(driver, Step::filter, install_filter(filter, order.filter_bytes));
  return {folder, arguments, variables};
}

[[noreturn]] void become_job(const char* door, char** of_image) {
  const long driver = connect_to_driver();
  const Start start = obey_order(driver, door, of_image);
  if (const long entered = call(SYS_chdir, start.folder); entered < 0) {
    reply(driver, Step::working_folder, entered);
  } else {
    reply(driver, Step::exec, exec_program(start.arguments, start.variables));
  }
  leave(kOwnFailure);
}

[[noreturn]] void become_usher(long driver, const char* door, char** of_image) {
  checked(call(SYS_write, driver, "", 1));
  const Start start = obey_order(driver, door, of_image);
  call(SYS_close, driver);
  if (call(SYS_chdir, start.folder) < 0) call(SYS_chdir, "..");
  usher_visitors(start.variables);
}

// Also reaps the job's orphans.
[[noreturn]] void attend(long job, long driver, const char* door, char** of_image) {
  const long signals = watch_signal(SIGCHLD);
  pollfd watched[2] = {{static_cast<int>(driver), POLLIN, 0}, {static_cast<int>(signals), POLLIN, 0}};
  while (true) {
    int status = 0;
    rusage usage{};
    for (long pid = 0; (pid = call(SYS_wait4, -1, &status, WNOHANG | __WALL, &usage)) > 0;) {
      if (pid != job) continue;
      const End end{status, usage.ru_maxrss};
      call(SYS_sendto, driver, &end, sizeof end, MSG_NOSIGNAL, 0, 0);
      leave(exit_code_for(status));
    }
    call(SYS_ppoll, &watched[0], 2, 0, 0, 0);
    take_signal(signals);
    if (watched[0].revents == 0) continue;
    Order empty;
    Descriptors control{};
    if (!receive(driver, &empty, sizeof empty, control)) break;
    if (control.count() != 1) continue;
    if (fork_plainly() == 0) {
      call(SYS_close, driver);
      call(SYS_close, signals);
      become_usher(control.fds[0], door, of_image);
    }
    call(SYS_close, control.fds[0]);
  }
  call(SYS_kill, job, SIGKILL);
  leave(kOwnFailure);
}

}  // namespace

void run_init(long* stack) {
  const long count = stack[0];
  char** arguments = reinterpret_cast<char**>(stack + 1);
  if (count < 2) leave(0);
  if (count > 3 && arguments[1][0] == '-') visit(arguments[2], arguments + 3, count - 3);
  const std::uint64_t all = ~std::uint64_t{0};
  call(SYS_rt_sigprocmask, SIG_SETMASK, &all, 0, sizeof all);
  checked(call(SYS_chdir, arguments[1]));
  const long driver = connect_to_driver();
  // Under Docker this process is outside the job's cgroup, so the job must not get hold of it.
  call(SYS_prctl, PR_SET_DUMPABLE, 0);
  const long job = checked(fork_plainly());
  if (job == 0) become_job(arguments[1], arguments + count + 1);
  attend(job, driver, arguments[1], arguments + count + 1);
}
