#include "probes/base/descriptors.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace startd {
namespace {

struct alignas(cmsghdr) DescriptorBuffer {
  std::array<char, CMSG_SPACE(sizeof(int) * kMostPassedDescriptors)> bytes{};
};

ssize_t fail_with(int code) {
  errno = code;
  return -1;
}

}  // namespace

ssize_t send_with_descriptors(int socket, const void* bytes, std::size_t size, std::span<const int> fds,
                              int flags) {
  if (fds.size() > kMostPassedDescriptors) return fail_with(ETOOMANYREFS);
  iovec data{const_cast<void*>(bytes), size};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  DescriptorBuffer buffer;
  if (!fds.empty()) {
    header.msg_control = buffer.bytes.data();
    header.msg_controllen = CMSG_SPACE(fds.size_bytes());
    cmsghdr* control = CMSG_FIRSTHDR(&header);
    control->cmsg_len = CMSG_LEN(fds.size_bytes());
    control->cmsg_level = SOL_SOCKET;
    control->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(control), fds.data(), fds.size_bytes());
  }
  return sendmsg(socket, &header, flags | MSG_NOSIGNAL);
}

ssize_t receive_with_descriptors(int socket, void* bytes, std::size_t size, std::vector<Fd>& fds, int flags) {
  iovec data{bytes, size};
  DescriptorBuffer buffer;
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = buffer.bytes.data(),
                .msg_controllen = buffer.bytes.size()};
  const ssize_t count = recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC);
  if (count < 0) return count;
  const cmsghdr* control = CMSG_FIRSTHDR(&header);
  if (control != nullptr && control->cmsg_level == SOL_SOCKET && control->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = 0; CMSG_LEN(at) < control->cmsg_len; at += sizeof(int)) {
      int descriptor = -1;
      std::memcpy(&descriptor, CMSG_DATA(control) + at, sizeof(int));
      fds.emplace_back(descriptor);
    }
  }
  return (header.msg_flags & MSG_CTRUNC) != 0 ? fail_with(EMFILE) : count;
}

}  // namespace startd
