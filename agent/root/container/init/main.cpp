// The first process of every container: `init FOLDER`. Without the folder it only exits, to show that it ran.
//
// It has to run in any image, so it uses no library. The job is its child, and starts only once the driver
// has confined it. So no text of the job's passes through the runtime, and the runtime's failures are never
// taken for the job's. When the driver goes, so does the container.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstddef>

#include "agent/root/container/init/system_call.h"
#include "agent/root/container/init_protocol.h"

namespace {

using namespace startd::root::init;

constexpr int kOwnFailure = 125;
constexpr int kStreams = 3;
constexpr long kLongestPath = 4096;

[[noreturn]] void leave(long code) {
  while (true) call(SYS_exit_group, code);
}

long length_of(const char* text, char end = '\0') {
  long length = 0;
  while (text[length] != '\0' && text[length] != end) ++length;
  return length;
}

long checked(long result) {
  constexpr char kComplaint[] = "the container cannot talk to the agent outside\n";
  if (result >= 0) return result;
  call(SYS_write, 2, &kComplaint[0], sizeof kComplaint - 1);
  leave(kOwnFailure);
}

long connect_to_driver() {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  memcpy(address.sun_path, kSocket, sizeof kSocket);
  const long driver = checked(call(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  checked(call(SYS_connect, driver, &address, sizeof address));
  return driver;
}

char* allocate(long bytes) {
  return reinterpret_cast<char*>(
      checked(call(SYS_mmap, 0, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}

char* read_bytes(long driver, long count) {
  char* bytes = allocate(count);
  for (long done = 0; done < count;) {
    const long got = call(SYS_read, driver, bytes + done, count - done);
    done += checked(got == 0 ? -EPIPE : got);
  }
  return bytes;
}

// A cmsghdr with its data.
struct Descriptors {
  std::size_t length;
  int level;
  int type;
  int fds[kStreams + 1];
};

Order receive_order(long driver) {
  Order order{};
  Descriptors control{};
  iovec data{&order, sizeof order};
  msghdr message{nullptr, 0, &data, 1, &control, sizeof control, 0};
  if (call(SYS_recvmsg, driver, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof order) leave(kOwnFailure);
  const long count = static_cast<long>((control.length - sizeof(cmsghdr)) / sizeof(int));
  checked(count > kStreams ? -EINVAL : 0);
  for (long i = 0; i < count; ++i) checked(call(SYS_dup3, control.fds[i], kStreams - count + i, 0));
  return order;
}

void reply(long driver, Step step, long result) {
  Reply answer{step, static_cast<std::int32_t>(result < 0 ? -result : 0)};
  Descriptors control{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS, {static_cast<int>(result)}};
  iovec data{&answer, sizeof answer};
  const msghdr message{nullptr, 0, &data, 1, &control, result < 0 ? 0 : CMSG_SPACE(sizeof(int)), 0};
  checked(call(SYS_sendmsg, driver, &message, MSG_NOSIGNAL));
}

// With the flags of affinity_filter.cpp.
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

// The value of the variable that `assignment` sets, or null.
const char* value_among(char* const* variables, const char* assignment) {
  const long name = length_of(assignment, '=');
  for (; *variables != nullptr; ++variables) {
    long same = 0;
    while (same < name && (*variables)[same] == assignment[same]) ++same;
    if (same == name && (*variables)[name] == '=') return *variables + name + 1;
  }
  return nullptr;
}

char** take_texts(char*& text, long count, long spare) {
  char** texts = reinterpret_cast<char**>(allocate((count + spare + 1) * static_cast<long>(sizeof(char*))));
  for (long i = 0; i < count; ++i, text += length_of(text) + 1) texts[i] = text;
  return texts;
}

// A bare name is looked for in PATH, and then in the working folder.
long exec_program(char** arguments, char** variables) {
  const char* name = arguments[0];
  const long size = length_of(name);
  const char* path = length_of(name, '/') < size ? nullptr : value_among(variables, "PATH=");
  long error = -ENOENT;
  for (long folder = 0; path != nullptr && *path != '\0'; path += folder + (path[folder] == ':' ? 1 : 0)) {
    char file[kLongestPath];
    folder = length_of(path, ':');
    if (folder == 0 || folder + size + 2 > kLongestPath) continue;
    memcpy(file, path, folder);
    file[folder] = '/';
    memcpy(file + folder + 1, name, size + 1);
    const long result = call(SYS_execve, &file[0], arguments, variables);
    if (result != -ENOENT && result != -ENOTDIR) error = result;
  }
  const long result = call(SYS_execve, name, arguments, variables);
  return result == -ENOENT ? error : result;
}

void reset_signals() {
  constexpr long kDefaultAction[4] = {};
  for (int number = 1; number < NSIG; ++number) call(SYS_rt_sigaction, number, &kDefaultAction[0], 0, 8);
  const std::uint64_t none = 0;
  call(SYS_rt_sigprocmask, SIG_SETMASK, &none, 0, sizeof none);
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

[[noreturn]] void become_job(const char* door, char** of_image) {
  const long driver = connect_to_driver();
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
  if (const long entered = call(SYS_chdir, folder); entered < 0) {
    reply(driver, Step::working_folder, entered);
  } else {
    reply(driver, Step::exec, exec_program(arguments, variables));
  }
  leave(kOwnFailure);
}

// Also reaps the job's orphans.
[[noreturn]] void attend(long job, long driver) {
  const std::uint64_t child_ended = std::uint64_t{1} << (SIGCHLD - 1);
  const long signals = checked(call(SYS_signalfd4, -1, &child_ended, sizeof child_ended, SFD_NONBLOCK));
  pollfd watched[2] = {{static_cast<int>(driver), POLLIN, 0}, {static_cast<int>(signals), POLLIN, 0}};
  while (watched[0].revents == 0) {
    int status = 0;
    rusage usage{};
    for (long pid = 0; (pid = call(SYS_wait4, -1, &status, WNOHANG | __WALL, &usage)) > 0;) {
      if (pid != job) continue;
      const End end{status, usage.ru_maxrss};
      call(SYS_sendto, driver, &end, sizeof end, MSG_NOSIGNAL, 0, 0);
      leave(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    }
    call(SYS_ppoll, &watched[0], 2, 0, 0, 0);
    signalfd_siginfo info;
    call(SYS_read, signals, &info, sizeof info);
  }
  call(SYS_kill, job, SIGKILL);
  leave(kOwnFailure);
}

}  // namespace

void run_init(long* stack) {
  const long count = stack[0];
  char** arguments = reinterpret_cast<char**>(stack + 1);
  if (count < 2) leave(0);
  const std::uint64_t all = ~std::uint64_t{0};
  call(SYS_rt_sigprocmask, SIG_SETMASK, &all, 0, sizeof all);
  checked(call(SYS_chdir, arguments[1]));
  const long driver = connect_to_driver();
  // Under Docker this process is outside the job's cgroup, so the job must not get hold of it.
  call(SYS_prctl, PR_SET_DUMPABLE, 0);
  const long job = checked(call(SYS_clone, SIGCHLD, 0, 0, 0, 0));
  if (job == 0) become_job(arguments[1], arguments + count + 1);
  attend(job, driver);
}
