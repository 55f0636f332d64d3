#include "agent/pool/links/bookmark.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace startd::pool {
namespace {

constexpr std::int64_t kBookmarkVersion = 1;
// Within one page, which a signal cannot leave half written.
constexpr std::size_t kBookmarkBytes = 1024;
constexpr std::size_t kBookmarkKeyBytes = 32;

// The start of the kernel's tcp_info. The C library's ends before these, and the two headers clash.
struct TcpByteCounts {
  std::array<char, 120> earlier_fields;
  std::int64_t acknowledged;
  std::int64_t received;
};
constexpr int kTcpInfo = 11;

Result<TcpByteCounts> tcp_byte_counts(int socket) {
  TcpByteCounts counts{};
  socklen_t size = sizeof counts;
  if (getsockopt(socket, IPPROTO_TCP, kTcpInfo, &counts, &size) != 0 || size != sizeof counts)
    return fail("the kernel does not count the connection's bytes");
  return counts;
}

// What all processes together have written to the socket and read from it.
Result<Traffic> traffic_of(int socket) {
  constexpr int kAttempts = 10;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const TcpByteCounts before = TRY(tcp_byte_counts(socket));
    int unacknowledged = 0;
    int unread = 0;
    if (ioctl(socket, SIOCOUTQ, &unacknowledged) != 0 || ioctl(socket, SIOCINQ, &unread) != 0) break;
    const TcpByteCounts after = TRY(tcp_byte_counts(socket));
    if (before.acknowledged == after.acknowledged && before.received == after.received)
      return Traffic{after.acknowledged + unacknowledged, after.received - unread};
  }
  return fail("cannot count the connection's bytes");
}

Result<Fields> bookmark_fields(const Fd& bookmark) {
  std::string bytes(kBookmarkBytes, '\0');
  if (pread(bookmark.get(), bytes.data(), bytes.size(), 0) <= 0)
    return fail("the connection has no bookmark");
  // The last field ends in a line break.
  Fields fields = TRY(Fields::decode(std::string_view(bytes).substr(0, bytes.find_last_not_of('\0') + 1)));
  if (fields.integer("version") != kBookmarkVersion)
    return fail("the connection's bookmark is of another release");
  return fields;
}

void write_bookmark(const Bookmark& bookmark) {
  std::string page = bookmark.fields.encode();
  page.resize(kBookmarkBytes);
  [[maybe_unused]] const ssize_t written = pwrite(bookmark.file.get(), page.data(), page.size(), 0);
}

}  // namespace

Result<Bookmark> make_bookmark() {
  Fd file(memfd_create("bookmark", MFD_CLOEXEC));
  if (!file) return fail_errno("cannot make a memory file");
  return Bookmark{std::move(file)};
}

void place_bookmark(Bookmark& bookmark, Connection& connection, int call, std::size_t bytes) {
  const std::optional<wire::CipherState> cipher = connection.framer().cipher_state();
  if (!cipher) return;
  const Traffic& own = connection.traffic();
  if (!bookmark.earlier) {
    const Result<Traffic> all = traffic_of(connection.fd());
    if (!all) return;
    bookmark.earlier = {all->written - own.written, all->read - own.read};
  }
  const std::size_t on_wire =
      bytes == 0 ? 0 : wire::kPacketHeaderBytes + bytes + wire::PacketCipher::kTagBytes;
  Fields& fields = bookmark.fields = {};
  fields.add_integer("version", kBookmarkVersion).add("key", cipher->key);
  fields.add("sending_iv", cipher->sending.base_iv).add_integer("sent_packets", cipher->sending.packets);
  fields.add("receiving_iv", cipher->receiving.base_iv)
      .add_integer("received_packets", cipher->receiving.packets);
  fields.add_integer("written", bookmark.earlier->written + own.written)
      .add_integer("read", bookmark.earlier->read + own.read);
  fields.add_integer("call", call).add_integer("call_bytes", static_cast<std::int64_t>(on_wire));
  write_bookmark(bookmark);
}

void note_answer(Bookmark& bookmark, wire::MessageExtent answer) {
  if (bookmark.fields.has("answer_packets")) return;  // an earlier process got this far
  bookmark.fields.add_integer("answer_packets", answer.packets);
  write_bookmark(bookmark);
}

Result<Resumption> read_bookmark(Bookmark& bookmark, const Fd& socket) {
  const Fields& fields = bookmark.fields = TRY(bookmark_fields(bookmark.file));
  const auto number = [&](std::string_view name) { return fields.integer(name).value_or(0); };
  const Traffic traffic = TRY(traffic_of(socket.get()));
  const bool was_sent = traffic.written != number("written");
  if (was_sent && traffic.written != number("written") + number("call_bytes"))
    return fail("the connection was left in the middle of a call");
  const bool was_answered = was_sent && traffic.read != number("read");
  const std::optional<std::int64_t> answer_packets = fields.integer("answer_packets");

  const auto position = [&](std::string_view iv, std::string_view packets, std::int64_t more) {
    return wire::PacketCipher::Position{fields.text(iv), static_cast<std::uint32_t>(number(packets) + more)};
  };
  wire::CipherState cipher{
      fields.text("key"), position("sending_iv", "sent_packets", was_sent ? 1 : 0),
      position("receiving_iv", "received_packets", was_answered ? answer_packets.value_or(1) : 0)};
  if (cipher.key.size() != kBookmarkKeyBytes ||
      cipher.sending.base_iv.size() != wire::PacketCipher::kIvBytes ||
      cipher.receiving.base_iv.size() != wire::PacketCipher::kIvBytes) {
    return fail("the connection's bookmark is damaged");
  }
  return Resumption{std::move(cipher), was_sent ? static_cast<int>(number("call")) : 0,
                    was_sent && !was_answered, was_answered && !answer_packets};
}

}  // namespace startd::pool
