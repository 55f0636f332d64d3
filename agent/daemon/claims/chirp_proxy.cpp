#include "agent/daemon/claims/chirp_proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

#include "agent/daemon/claims/chirp_client.h"
#include "agent/pool/wire/crypto.h"
#include "agent/pool/wire/socket.h"
#include "probes/base/log.h"
#include "slots/classad/ad_text.h"

namespace startd::daemon {

ChirpProxy::ChirpProxy(loop::EventLoop& loop, Job job) : loop_(loop), job_(std::move(job)) {}

ChirpProxy::~ChirpProxy() = default;

Result<> ChirpProxy::listen_on(Fd listener, std::uint16_t port) {
  // A connection waits in the port's queue, which outlives us, until it has sent its cookie.
  constexpr int kCookieSeconds = 10;
  const sockaddr_in loopback{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (!listener || bind(listener.get(), reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0)
    return fail_errno("cannot open a port for Chirp on 127.0.0.1");
  setsockopt(listener.get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, &kCookieSeconds, sizeof kCookieSeconds);
  io_ = {};
  listener_ = std::move(listener);
  watch();
  return {};
}

Result<std::string> ChirpProxy::listen() {
  constexpr std::size_t kCookieBytes = 16;
  TRY(listen_on(Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)), 0));
  cookie_ = wire::to_hex(wire::random_bytes(kCookieBytes));
  return fmt::format("127.0.0.1 {} {}\n", wire::local_end(listener_.get()).value_or(wire::IpPort()).port,
                     cookie_);
}

Result<> ChirpProxy::move_to(Fd listener) {
  return listen_on(std::move(listener), wire::local_end(listener_.get()).value_or(wire::IpPort()).port);
}

void ChirpProxy::watch() {
  io_ = loop::IoWatch(loop_, listener_.get(), {.readable = true},
                      [this](loop::IoWatch::Events) { accept_client(); });
}

void ChirpProxy::warn(const std::string& text) {
  if (!std::exchange(has_warned_, true)) log::warning("{}: {}", job_.label, text);
}

void ChirpProxy::accept_client() {
  const auto is_stranger = [](const std::unique_ptr<ChirpClient>& client) { return !client->is_known(); };
  const auto strangers = static_cast<std::size_t>(std::ranges::count_if(clients_, is_stranger));
  const bool is_full = clients_.size() - strangers >= kMaxClients;
  Fd socket(is_full ? -1 : accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket) {
    // The caller waits in the queue until there is room.
    io_.want({});
    pause_ = loop::Timer(loop_, std::chrono::milliseconds(100), [this] { io_.want({.readable = true}); });
    return;
  }
  if (strangers >= kMaxStrangers) clients_.erase(std::ranges::find_if(clients_, is_stranger));
  wire::tune_connection(socket.get());
  clients_.emplace_back(std::make_unique<ChirpClient>(*this, std::move(socket)))->read_request();
}

void ChirpProxy::remove(const ChirpClient& client) {
  const bool was_kept = client.is_known();
  std::erase_if(clients_, [&](const auto& each) { return each.get() == &client; });
  if (was_kept) job_.changed();
}

void ChirpProxy::pack(Parcel& parcel) const {
  parcel.put(parcel.notes, "chirp_port", listener_);
  parcel.notes.add("chirp_cookie", cookie_);
  if (!delayed_.empty()) parcel.notes.add("chirp_delayed", classad::to_new_syntax(delayed_));
  for (const auto& client : clients_) {
    if (client->is_known()) parcel.notes.add("chirp_client", client->pack(parcel).encode());
  }
}

void ChirpProxy::unpack(Parcel& parcel) {
  listener_ = parcel.take(parcel.notes, "chirp_port");
  if (!listener_) return;
  cookie_ = parcel.notes.text("chirp_cookie");
  delayed_ = classad::parse_ad(parcel.notes.text("chirp_delayed")).value_or({});
  watch();
  for (const std::string& bytes : parcel.notes.list("chirp_client")) {
    if (auto client = ChirpClient::unpack(*this, parcel, Fields::decode(bytes).value_or({})))
      clients_.push_back(std::move(client));
  }
}

void ChirpProxy::set_shadow(pool::ShadowLink* shadow) {
  shadow_ = shadow;
  for (auto next = clients_.begin(); next != clients_.end();) (*next++)->change_shadow();
}

void ChirpProxy::forget_files() {
  for (const auto& client : clients_) client->forget_files();
}

}  // namespace startd::daemon
