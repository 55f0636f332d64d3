// A supervisor's end of the connection to whichever daemon attends it, with the lease that runs without one.
#pragma once

#include <poll.h>

#include <optional>
#include <vector>

#include "agent/guard/job_status.h"
#include "agent/root/supervisor/pacing.h"
#include "probes/base/channel.h"

namespace startd::root {

class DaemonLink {
 public:
  DaemonLink(Fd socket, int lease_seconds);

  bool is_connected() const { return channel_.has_value(); }
  // In place of the present daemon. False if the caller is neither `daemon_uid` nor our own user.
  bool accept(int listener, uid_t daemon_uid);
  pollfd watched() const;

  // Nothing if none waits, or if the daemon has just gone.
  std::optional<ChannelMessage> receive();
  // The next status says that this command has been carried out.
  void acknowledge(const Fields& command);
  void status_changed() { is_stale_ = true; }
  // If it has changed. A daemon that does not read gets only the newest, once it does.
  void report(const guard::JobStatus& status);

  // Descriptors that go to each later daemon.
  void keep(std::vector<Fd> fds) { kept_ = std::move(fds); }
  void keep_more(Fd fd) { more_kept_ = std::move(fd); }

  void renew_lease();
  double next_look() const { return lease_.next_look(); }
  // Looks whether the daemon reads what we send, which is how it shows that it is well.
  bool lease_is_over(double now);

 private:
  void connect(Channel daemon);

  std::optional<Channel> channel_;
  DaemonLease lease_;
  std::int64_t acknowledged_ = 0;
  bool is_stale_ = true;
  std::vector<Fd> kept_;
  Fd more_kept_;
  bool owes_kept_ = false;
};

}  // namespace startd::root
