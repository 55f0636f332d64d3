#include "agent/daemon/claims/parcel.h"

#include <sys/socket.h>

#include <array>

#include "probes/base/descriptors.h"

namespace startd::daemon {
namespace {

constexpr std::int64_t kParcelVersion = 1;
constexpr std::size_t kMaxParcelBytes = 200 << 10;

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
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0)
    return fail_errno("cannot make a socket");
  const Fd entrance(ends[0]);
  Fd queue(ends[1]);
  const std::string bytes = Fields(notes).add_integer("version", kParcelVersion).encode();
  if (send_with_descriptors(entrance.get(), bytes.data(), bytes.size(), packed_, 0) < 0)
    return fail_errno("cannot keep descriptors");
  return queue;
}

Parcel Parcel::open(const Fd& sealed) {
  if (!sealed) return {};
  std::string bytes(kMaxParcelBytes, '\0');
  Parcel parcel;
  const ssize_t size = receive_with_descriptors(sealed.get(), bytes.data(), bytes.size(), parcel.unpacked_,
                                                MSG_PEEK | MSG_DONTWAIT);
  if (size <= 0) return {};
  parcel.notes = Fields::decode(std::string_view(bytes).substr(0, size)).value_or({});
  if (parcel.notes.integer("version") != kParcelVersion) return {};
  return parcel;
}

}  // namespace startd::daemon
