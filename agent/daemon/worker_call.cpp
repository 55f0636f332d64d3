#include "agent/daemon/worker_call.h"

#include "probes/base/log.h"
#include "probes/base/text.h"

namespace startd::daemon {
namespace {

constexpr std::chrono::seconds kProgressInterval{10};

}  // namespace

WorkerCall::WorkerCall(loop::EventLoop& loop, Supervision& supervision, const job::WorkerTask& task,
                       std::string label, Done done)
    : label_(std::move(label)), done_(std::move(done)) {
  Result<std::pair<Fd, Fd>> ends = make_socket_pair();
  if (!ends) {
    failed_to_start_ = loop::Timer(loop, {}, [this, error = ends.error()] { give_up(error); });
    return;
  }
  channel_ = std::make_unique<loop::AsyncChannel>(
      loop, Channel(std::move(ends->first)),
      [this](const ChannelMessage& message) { on_message(message.fields); },
      [this](const Error& why) { give_up(why); });
  channel_->send(task.to_fields());
  supervision.command().start_worker(std::move(ends->second));
}

void WorkerCall::on_message(const Fields& fields) {
  Result<job::WorkerMessage> message = job::parse_worker_message(fields);
  if (!message) return give_up(message.error());
  if (auto* report = std::get_if<job::WorkerReport>(&*message)) return complete(std::move(*report));

  const auto& progress = std::get<job::WorkerProgress>(*message);
  if (progress.queued) {
    if (!std::exchange(logged_queue_, true))
      log::info("{}: waiting in the submit host's transfer queue", label_);
  } else if (loop::Clock::now() - last_logged_ >= kProgressInterval) {
    last_logged_ = loop::Clock::now();
    log::info("{}: {} in {} so far", label_, format_size(progress.bytes), count_of(progress.files, "file"));
  }
}

void WorkerCall::give_up(const Error& why) {
  complete({.outcome = job::WorkerReport::Outcome::try_again,
            .failure = {.reason = "the file transfer ended without a result: " + why.message}});
}

void WorkerCall::complete(job::WorkerReport report) {
  for (const std::string& note : report.notes) log::info("{}: {}", label_, note);
  channel_.reset();
  std::exchange(done_, nullptr)(std::move(report));
}

}  // namespace startd::daemon
