#include "agent/daemon/claims/proxy_renewal.h"

#include "agent/job/transfer/transfer_link.h"

namespace startd::daemon {
namespace {

// The shadow's own.
constexpr std::chrono::seconds kRenewalPatience{60};

}  // namespace

ProxyRenewal::ProxyRenewal(loop::EventLoop& loop, const pool::ProxyOffer& offer,
                           std::unique_ptr<pool::Connection> shadow, Received received)
    : shadow_(std::move(shadow)), received_(std::move(received)) {
  pool::Connection::OnMessage on_message;
  if (offer.copy_bytes) {
    on_message = [this, size = *offer.copy_bytes](wire::MessageReader piece) {
      on_piece(std::move(piece), size);
    };
  } else {
    key_ = loop::in_background(loop, wire::Delegation::begin,
                               [this](Result<wire::Delegation> made) { on_key(std::move(made)); });
  }
  shadow_->handle(std::move(on_message), [this](const Error& why) { deliver(why); });
  shadow_->set_deadline(kRenewalPatience);
}

void ProxyRenewal::on_key(Result<wire::Delegation> made) {
  if (!is_under_way()) return;
  if (!made) return deliver(made.error());
  shadow_->send(made->request());
  shadow_->handle(
      [this, delegation = *std::move(made)](wire::MessageReader chain) {
        deliver(delegation.finish(chain.integer().value_or(0), chain));
      },
      [this](const Error& why) { deliver(why); });
  shadow_->set_deadline(kRenewalPatience);
}

void ProxyRenewal::on_piece(wire::MessageReader piece, std::int64_t size) {
  const Result<std::string_view> bytes =
      piece.bytes(std::min<std::size_t>(size - copy_.size(), job::transfer::kChunkBytes));
  if (!bytes) return deliver(bytes.error());
  if (std::ssize(copy_.append(*bytes)) == size) deliver(std::move(copy_));
}

void ProxyRenewal::deliver(Result<std::string> proxy) {
  if (const Received received = std::exchange(received_, nullptr)) received(std::move(proxy));
}

void ProxyRenewal::answer(bool is_installed) {
  shadow_->send(wire::MessageWriter().integer(is_installed ? 1 : 0));
}

}  // namespace startd::daemon
