// Runs a program in a container that is running already: `init --visit FOLDER PROGRAM ARGUMENT...`.
//
// That is the visitor, outside. It connects to the socket in FOLDER, at which an usher inside listens. The
// usher starts the program with the visitor's streams, or on a terminal of the container's own, which the
// visitor relays.
#pragma once

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <fcntl.h>
#include <poll.h>

#include "agent/root/container/init/steps.h"

namespace startd::root::init {

inline constexpr long kRelayBytes = 4096;

inline void write_whole(long fd, const char* bytes, long count) {
  for (long done = 0; done < count;) done += checked(call(SYS_write, fd, bytes + done, count - done));
}

[[noreturn]] inline void serve_visitor(long visitor, char** variables) {
  reset_signals();
  const long terminal = call(SYS_openat, AT_FDCWD, "/dev/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
  reply(visitor, Step::terminal, terminal);
  call(SYS_close, terminal);
  const Order order = receive_order(visitor);
  char* text = read_bytes(visitor, order.text_bytes);
  const long program = checked(fork_plainly());
  if (program == 0) {
    call(SYS_setsid);
    call(SYS_ioctl, 0, TIOCSCTTY, 0);
    exec_program(take_texts(text, order.arguments, 0), variables);
    leave(kNoSuchProgram);
  }
  for (int stream = 0; stream < kStreams; ++stream) call(SYS_close, stream);
  int status = 0;
  checked(call(SYS_wait4, program, &status, 0, 0));
  const End end{status, 0};
  call(SYS_sendto, visitor, &end, sizeof end, MSG_NOSIGNAL, 0, 0);
  leave(0);
}

// Standard input is a socket that brings the listener. The usher ends when that closes.
[[noreturn]] inline void usher_visitors(char** variables) {
  constexpr long kIgnore[4] = {1};  // SIG_IGN, so that children need no reaping
  call(SYS_rt_sigaction, SIGCHLD, &kIgnore[0], 0, 8);
  char first = 0;
  Descriptors control{};
  if (!receive(0, &first, 1, control) || control.count() != 1) leave(kOwnFailure);
  const int listener = control.fds[0];
  pollfd watched[2] = {{0, 0, 0}, {listener, POLLIN, 0}};
  while (call(SYS_ppoll, &watched[0], 2, 0, 0, 0) >= 0 && watched[0].revents == 0) {
    const long visitor = call(SYS_accept4, listener, 0, 0, SOCK_CLOEXEC);
    if (visitor >= 0 && fork_plainly() == 0) {
      call(SYS_close, listener);
      serve_visitor(visitor, variables);
    }
    call(SYS_close, visitor);
  }
  leave(0);
}

inline void copy_window_size(long terminal) {
  std::uint16_t size[4];
  if (call(SYS_ioctl, 0, TIOCGWINSZ, &size[0]) == 0) call(SYS_ioctl, terminal, TIOCSWINSZ, &size[0]);
}

// If standard input is a terminal, the container's takes over its modes. Gives the program's end of that.
inline long take_terminal(long terminal) {
  termios modes{};
  constexpr int kUnlocked = 0;
  if (call(SYS_ioctl, 0, TCGETS, &modes) != 0 || call(SYS_ioctl, terminal, TIOCSPTLCK, &kUnlocked) != 0)
    return -ENOTTY;
  const long inner = call(SYS_ioctl, terminal, TIOCGPTPEER, O_RDWR | O_NOCTTY);
  if (inner < 0) return inner;
  call(SYS_ioctl, inner, TCSETS, &modes);
  copy_window_size(terminal);
  modes.c_iflag = modes.c_oflag = modes.c_lflag = 0;
  modes.c_cc[VMIN] = 1;
  call(SYS_ioctl, 0, TCSETS, &modes);
  return inner;
}

inline long show_output(long terminal) {
  char bytes[kRelayBytes];
  const long count = call(SYS_read, terminal, &bytes[0], sizeof bytes);
  write_whole(1, bytes, count);
  return count;
}

// Until the usher speaks. Input that the program is not reading must not hold up its output.
inline void relay(long terminal, long usher, long resizes) {
  char input[kRelayBytes];
  long given = 0;
  long count = 0;
  pollfd watched[4] = {{static_cast<int>(usher), POLLIN, 0},
                       {static_cast<int>(resizes), POLLIN, 0},
                       {static_cast<int>(terminal), 0, 0},
                       {0, 0, 0}};
  while (watched[0].revents == 0) {
    watched[2].events = given < count ? POLLIN | POLLOUT : POLLIN;
    watched[3].events = given < count ? 0 : POLLIN;
    call(SYS_ppoll, &watched[0], 4, 0, 0, 0);
    if (take_signal(resizes)) copy_window_size(terminal);
    if (watched[2].revents != 0 && show_output(terminal) == -EIO) watched[2].fd = -1;
    if (watched[3].revents != 0) {
      given = 0;
      count = call(SYS_read, 0, &input[0], sizeof input);
      if (count <= 0) leave(kOwnFailure);  // which hangs up the program's terminal
    }
    if (given == count) continue;
    if (const long wrote = call(SYS_write, terminal, input + given, count - given); wrote > 0) given += wrote;
  }
  // More than a terminal holds. A program in the background may write for ever.
  for (int reads = 0; reads < 256 && show_output(terminal) > 0; ++reads) continue;
}

[[noreturn]] inline void visit(const char* folder, char** arguments, long count) {
  const long resizes = watch_signal(SIGWINCH);
  checked(call(SYS_chdir, folder));
  const long usher = connect_to_driver();
  Reply offer{};
  Descriptors control{};
  checked(receive(usher, &offer, sizeof offer, control) ? 0 : -EPIPE);
  const long terminal = control.count() == 1 ? control.fds[0] : -1;
  const auto inner = static_cast<int>(take_terminal(terminal));
  if (inner < 0) call(SYS_close, terminal);

  Descriptors streams{CMSG_LEN(kStreams * sizeof(int)), SOL_SOCKET, SCM_RIGHTS, {}};
  for (int stream = 0; stream < kStreams; ++stream) streams.fds[stream] = inner < 0 ? stream : inner;
  Order order{};
  order.arguments = count;
  // The kernel has put them one after the other.
  order.text_bytes = arguments[count - 1] + length_of(arguments[count - 1]) + 1 - arguments[0];
  send_with(usher, &order, sizeof order, streams);
  write_whole(usher, arguments[0], order.text_bytes);
  // Or a writer and a reader would not learn that the program has closed its streams.
  for (int stream = 0; stream < kStreams; ++stream) call(SYS_close, streams.fds[stream]);
  if (inner >= 0) relay(terminal, usher, resizes);

  constexpr long kConnectionLost = 255;  // as ssh has it
  End end{};
  leave(receive(usher, &end, sizeof end, control) ? exit_code_for(end.wait_status) : kConnectionLost);
}

}  // namespace startd::root::init
