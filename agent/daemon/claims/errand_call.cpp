#include "agent/daemon/claims/errand_call.h"

#include "agent/job/running/errand.h"

namespace startd::daemon {

ErrandCall::ErrandCall(loop::EventLoop& loop, Supervision& supervision, const Fields& errand, Terms terms,
                       Done done)
    : done_(std::move(done)) {
  Result<std::pair<Fd, Fd>> ends = supervision.command().obeys("start_helper")
                                       ? make_socket_pair()
                                       : fail("the job was started by a release that cannot do this");
  if (!ends) {
    limit_ = loop::Timer(loop, {}, [this, error = ends.error()] { complete(error); });
    return;
  }
  Channel channel(std::move(ends->first));
  channel.limit_incoming(2 * job::Tail::kMaxBytes);
  channel.refuse_descriptors();
  channel_ = std::make_unique<loop::AsyncChannel>(
      loop, std::move(channel),
      [this](ChannelMessage message) { complete(job::errand_outcome(std::move(message.fields))); },
      [this](const Error&) { complete(fail("the process for it ended without an answer")); });
  channel_->send(errand);
  supervision.command().start_helper(std::move(ends->second), terms.helper);
  limit_ =
      loop::Timer(loop, terms.patience, [this] { complete(fail("the process for it does not answer")); });
}

void ErrandCall::hand_over(Fd connection) {
  std::vector<Fd> fds;
  fds.push_back(std::move(connection));
  channel_->send(Fields().add_flag("connection", true), std::move(fds));
}

void ErrandCall::complete(Result<Fields> answer) {
  limit_.cancel();
  if (const Done done = std::exchange(done_, nullptr)) done(std::move(answer));
}

}  // namespace startd::daemon
