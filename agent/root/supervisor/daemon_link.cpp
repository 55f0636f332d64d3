#include "agent/root/supervisor/daemon_link.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "agent/guard/process.h"
#include "agent/root/supervisor/protocol.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

// Holds all that exec() takes, even as arguments of one letter.
constexpr std::size_t kMaxCommandBytes = std::size_t{64} << 20;

}  // namespace

DaemonLink::DaemonLink(Fd socket, int lease_seconds) : lease_(std::max(lease_seconds, 1)) {
  connect(Channel(std::move(socket)));
}

void DaemonLink::connect(Channel daemon) {
  channel_ = std::move(daemon);
  channel_->limit_incoming(kMaxCommandBytes);
  acknowledged_ = 0;
  is_stale_ = owes_kept_ = true;
  renew_lease();
}

bool DaemonLink::accept(int listener, uid_t daemon_uid) {
  Channel caller(accept_unix(listener));
  const Result<PeerCredentials> peer = caller.peer();
  if (!peer || (peer->uid != daemon_uid && peer->uid != privileges().uid)) return false;
  connect(std::move(caller));
  return true;
}

pollfd DaemonLink::watched() const {
  if (!channel_) return {-1, 0, 0};
  return {channel_->fd(), static_cast<short>(channel_->has_unsent() ? POLLIN | POLLOUT : POLLIN), 0};
}

std::optional<ChannelMessage> DaemonLink::receive() {
  if (!channel_) return std::nullopt;
  if (Result<std::optional<ChannelMessage>> message = channel_->receive()) return *std::move(message);
  channel_.reset();
  lease_.disconnected(guard::monotonic_seconds());
  return std::nullopt;
}

void DaemonLink::acknowledge(const Fields& command) {
  const std::optional<std::int64_t> sequence = command.integer("sequence");
  if (!sequence) return;
  acknowledged_ = *sequence;
  is_stale_ = true;
}

void DaemonLink::report(const guard::JobStatus& status) {
  if (!channel_ || !channel_->flush() || channel_->has_unsent() || !std::exchange(is_stale_, false)) return;
  std::vector<Fd> copies;
  Fields fields = encode(status);
  if (std::exchange(owes_kept_, false)) {
    for (const Fd& fd : kept_) copies.push_back(Fd::copy_of(fd.get()));
    if (more_kept_) copies.push_back(Fd::copy_of(more_kept_.get()));
    fields.add_flag("kept_more", static_cast<bool>(more_kept_));
  }
  (void)channel_->send(fields.add_integer("acknowledged", acknowledged_).add_list("obeys", kLaterCommands),
                       std::move(copies));
}

void DaemonLink::renew_lease() { lease_.connected(guard::monotonic_seconds()); }

bool DaemonLink::lease_is_over(double now) {
  int unread = 0;
  if (channel_) ioctl(channel_->fd(), SIOCOUTQ, &unread);
  const bool was_read = channel_ && !channel_->has_unsent() && unread == 0;
  lease_.looked(now, was_read);
  if (was_read) is_stale_ = true;
  return lease_.is_over(now);
}

}  // namespace startd::root
