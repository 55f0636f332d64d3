#include "agent/daemon/claims/worker_call.h"

#include <algorithm>

#include "probes/base/log.h"
#include "probes/base/text.h"

namespace startd::daemon {
namespace {

constexpr std::chrono::seconds kFirstProgressAfter{10};
constexpr std::chrono::seconds kLongestProgressInterval{300};

}  // namespace

WorkerCall::WorkerCall(loop::EventLoop& loop, Supervision& supervision, const job::WorkerTask& task,
                       const std::optional<guard::Guard>& guard, std::string label, Done done)
    : label_(std::move(label)), done_(std::move(done)) {
  Result<std::pair<Fd, Fd>> ends = make_socket_pair();
  if (!ends) {
    failed_to_start_ = loop::Timer(loop, {}, [this, error = ends.error()] { give_up(error); });
    return;
  }
  channel_ = std::make_unique<loop::AsyncChannel>(
      loop, Channel(std::move(ends->first)),
      [this](ChannelMessage message) { on_message(std::move(message)); },
      [this](const Error& why) { give_up(why); });
  std::vector<Fd> attached;
  if (task.pack) attached.push_back(Fd::copy_of(task.pack->get()));
  if (!task.cache_owner.empty()) {
    if (Result<std::pair<Fd, Fd>> clerk = make_socket_pair()) {
      supervision.command().serve_cache(std::move(clerk->first), task.cache_owner);
      attached.push_back(std::move(clerk->second));
    }
  }
  channel_->send(task.to_fields(), std::move(attached));
  supervision.command().start_worker(std::move(ends->second), guard);
  progress_due_ = loop::Timer(loop, kFirstProgressAfter, [this] { log_progress(); });
}

void WorkerCall::on_message(ChannelMessage sent) {
  Result<job::WorkerMessage> message = job::parse_worker_message(sent.fields);
  if (!message) return give_up(message.error());
  if (auto* report = std::get_if<job::WorkerReport>(&*message)) {
    if (!sent.fds.empty()) report->pack = std::make_shared<const Fd>(std::move(sent.fds[0]));
    return complete(std::move(*report));
  }

  progress_ = std::get<job::WorkerProgress>(*message);
}

// By the clock, since a transfer that is queued, stalled or left to a plugin sends no messages.
void WorkerCall::log_progress() {
  const auto taken = std::chrono::floor<std::chrono::seconds>(loop::Clock::now() - began_);
  log::info("{}: still {} after {} s; {} in {} so far", label_,
            progress_.queued ? "in the submit host's transfer queue" : "transferring", taken.count(),
            format_size(progress_.bytes), count_of(progress_.files, "file"));
  progress_due_.restart(std::clamp(taken, kFirstProgressAfter, kLongestProgressInterval));
}

void WorkerCall::give_up(const Error& why) {
  complete({.outcome = job::WorkerReport::Outcome::try_again,
            .failure = {.reason = "the file transfer ended without a result: " + why.message},
            .is_missing = true});
}

void WorkerCall::complete(job::WorkerReport report) {
  for (const std::string& note : report.notes) log::info("{}: {}", label_, note);
  channel_.reset();
  progress_due_.cancel();
  std::exchange(done_, nullptr)(std::move(report));
}

}  // namespace startd::daemon
