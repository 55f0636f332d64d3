#include "agent/daemon/claims/parcel.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace startd::daemon {
namespace {

constexpr std::int64_t kParcelVersion = 1;
constexpr std::size_t kMaxParcelBytes = 200 << 10;
constexpr std::size_t kMaxParcelFds = 128;

struct ParcelMessage {
  explicit ParcelMessage(std::string& bytes) : data{bytes.data(), bytes.size()} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec data;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMaxParcelFds * sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

void Parcel::put(Fields& fields, std::string_view name, const Fd& fd) {
  if (!fd) return;
  fields.add_integer(name, std::ssize(packed_));
  packed_.push_back(fd.get());
}

Fd Parcel::take(const Fields& fields, std::string_view name) {
  const std::int64_t index = fields.integer(name).value_or(-1);
  return index >= 0 && index < std::ssize(unpacked_) ? std::move(unpacked_[index]) : Fd();
}

Result<Fd> Parcel::seal() const {
  if (packed_.size() > kMaxParcelFds) return fail("there are too many descriptors to keep");
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0)
    return fail_errno("cannot make a socket");
  const Fd entrance(ends[0]);
  Fd queue(ends[1]);
  std::string bytes = Fields(notes).add_integer("version", kParcelVersion).encode();
  ParcelMessage message(bytes);
  const std::size_t size = packed_.size() * sizeof(int);
  cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(size);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  if (size > 0) std::memcpy(CMSG_DATA(rights), packed_.data(), size);
  message.header.msg_controllen = size > 0 ? CMSG_SPACE(size) : 0;
  if (sendmsg(entrance.get(), &message.header, MSG_NOSIGNAL) < 0)
    return fail_errno("cannot keep descriptors");
  return queue;
}

Parcel Parcel::open(const Fd& sealed) {
  if (!sealed) return {};
  std::string bytes(kMaxParcelBytes, '\0');
  ParcelMessage message(bytes);
  const ssize_t size = recvmsg(sealed.get(), &message.header, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size <= 0) return {};
  Parcel parcel;
  const cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  for (std::size_t at = 0; rights != nullptr && CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
    parcel.unpacked_.emplace_back(fd);
  }
  parcel.notes = Fields::decode(std::string_view(bytes).substr(0, size)).value_or({});
  if (parcel.notes.integer("version") != kParcelVersion) return {};
  return parcel;
}

}  // namespace startd::daemon
