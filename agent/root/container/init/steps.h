// What the first process of a container and its visitors both do: talk on a socket, and start a program.
#pragma once

#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstddef>

#include "agent/root/container/init/system_call.h"
#include "agent/root/container/init_protocol.h"

namespace startd::root::init {

inline constexpr int kOwnFailure = 125;
inline constexpr int kNoSuchProgram = 127;
inline constexpr int kStreams = 3;
inline constexpr long kLongestPath = 4096;

[[noreturn]] inline void leave(long code) {
  while (true) call(SYS_exit_group, code);
}

inline long length_of(const char* text, char end = '\0') {
  long length = 0;
  while (text[length] != '\0' && text[length] != end) ++length;
  return length;
}

inline long checked(long result) {
  constexpr char kComplaint[] = "the container cannot talk to the agent outside\n";
  if (result >= 0) return result;
  call(SYS_write, 2, &kComplaint[0], sizeof kComplaint - 1);
  leave(kOwnFailure);
}

inline long connect_to_driver() {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  memcpy(address.sun_path, kSocket, sizeof kSocket);
  const long driver = checked(call(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  checked(call(SYS_connect, driver, &address, sizeof address));
  return driver;
}

inline char* allocate(long bytes) {
  return reinterpret_cast<char*>(
      checked(call(SYS_mmap, 0, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}

inline char* read_bytes(long driver, long count) {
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

  long count() const { return length == 0 ? 0 : static_cast<long>((length - sizeof(cmsghdr)) / sizeof(int)); }
};

inline bool receive(long socket, void* bytes, std::size_t size, Descriptors& control) {
  iovec data{bytes, size};
  msghdr message{nullptr, 0, &data, 1, &control, sizeof control, 0};
  return call(SYS_recvmsg, socket, &message, MSG_WAITALL | MSG_CMSG_CLOEXEC) == static_cast<long>(size);
}

inline void send_with(long socket, void* bytes, std::size_t size, Descriptors control) {
  iovec data{bytes, size};
  const msghdr message{nullptr, 0, &data, 1, &control, CMSG_ALIGN(control.length), 0};
  checked(call(SYS_sendmsg, socket, &message, MSG_NOSIGNAL));
}

inline Order receive_order(long driver) {
  Order order{};
  Descriptors control{};
  if (!receive(driver, &order, sizeof order, control)) leave(kOwnFailure);
  const long count = control.count();
  checked(count > kStreams ? -EINVAL : 0);
  for (long i = 0; i < count; ++i) {
    checked(call(SYS_dup3, control.fds[i], kStreams - count + i, 0));
    call(SYS_close, control.fds[i]);
  }
  return order;
}

// `result` is a descriptor, or a negative errno.
inline void reply(long driver, Step step, long result) {
  Reply answer{step, static_cast<std::int32_t>(result < 0 ? -result : 0)};
  send_with(driver, &answer, sizeof answer,
            {result < 0 ? 0 : CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS, {static_cast<int>(result)}});
}

inline long fork_plainly() { return call(SYS_clone, SIGCHLD, 0, 0, 0, 0); }

inline long watch_signal(int number) {
  const std::uint64_t mask = std::uint64_t{1} << (number - 1);
  call(SYS_rt_sigprocmask, SIG_BLOCK, &mask, 0, sizeof mask);
  return checked(call(SYS_signalfd4, -1, &mask, sizeof mask, SFD_NONBLOCK));
}

inline bool take_signal(long signals) {
  signalfd_siginfo info;
  return call(SYS_read, signals, &info, sizeof info) > 0;
}

inline long exit_code_for(long status) {
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

// The value of the variable that `assignment` sets, or null.
inline const char* value_among(char* const* variables, const char* assignment) {
  const long name = length_of(assignment, '=');
  for (; *variables != nullptr; ++variables) {
    long same = 0;
    while (same < name && (*variables)[same] == assignment[same]) ++same;
    if (same == name && (*variables)[name] == '=') return *variables + name + 1;
  }
  return nullptr;
}

inline char** take_texts(char*& text, long count, long spare) {
  char** texts = reinterpret_cast<char**>(allocate((count + spare + 1) * static_cast<long>(sizeof(char*))));
  for (long i = 0; i < count; ++i, text += length_of(text) + 1) texts[i] = text;
  return texts;
}

// A bare name is looked for in PATH, and then in the working folder.
inline long exec_program(char** arguments, char** variables) {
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

inline void reset_signals() {
  constexpr long kDefaultAction[4] = {};
  for (int number = 1; number < NSIG; ++number) call(SYS_rt_sigaction, number, &kDefaultAction[0], 0, 8);
  const std::uint64_t none = 0;
  call(SYS_rt_sigprocmask, SIG_SETMASK, &none, 0, sizeof none);
}

}  // namespace startd::root::init
