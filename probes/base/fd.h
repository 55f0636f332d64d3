// The one owner of a file descriptor, and whether one is ready.
#pragma once

#include <utility>

namespace startd {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  // Another descriptor for the same open file, closed on exec. Empty, with errno set, if there is no room.
  static Fd copy_of(int fd);

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  // Closes the descriptor held so far. Leaves errno alone.
  void reset(int fd = -1) noexcept;

 private:
  int fd_ = -1;
};

// Whether a read or a write would return at once, if only to fail. False for -1. Safe in a signal handler.
bool is_readable(int fd);
bool is_writable(int fd);

}  // namespace startd
