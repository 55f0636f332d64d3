#include "agent/root/supervisor/standby.h"

#include <sys/socket.h>

#include "agent/guard/process.h"

namespace startd::root {
namespace {

// Well within the 1,024 descriptors that the keeper may have.
constexpr std::size_t kMostIdle = 512;

}  // namespace

std::optional<ChannelMessage> await_more_work(Channel& employer, double seconds) {
  Result<ChannelMessage> work = employer.receive_blocking(static_cast<int>(seconds * 1000));
  if (work) return *std::move(work);
  if (work.error().code != ETIMEDOUT) return std::nullopt;
  shutdown(employer.fd(), SHUT_RD);
  return employer.receive().value_or(std::nullopt);
}

bool hand_over_work(Channel& idle, const Fields& work, std::initializer_list<int> fds) {
  std::vector<Fd> copies;
  for (const int fd : fds) {
    if (!copies.emplace_back(Fd::copy_of(fd))) return false;
  }
  return idle.send(work, std::move(copies)) && !idle.has_unsent();
}

Result<IdleSupervisors> IdleSupervisors::create() {
  auto [entrance, reports] = TRY(make_socket_pair());
  return IdleSupervisors(std::move(entrance), std::move(reports));
}

void IdleSupervisors::read_reports() {
  while (std::optional<ChannelMessage> report = reports_.receive().value_or(std::nullopt)) {
    if (report->fds.size() == 1 && idle_.size() < kMostIdle)
      idle_.insert_or_assign(report->fields.text("key"), Channel(std::move(report->fds[0])));
  }
}

std::optional<Channel> IdleSupervisors::take(const std::string& key) {
  read_reports();
  auto entry = idle_.extract(key);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

void IdleSupervisors::forget_if_gone(const std::string& key) {
  read_reports();
  // An idle supervisor never writes, so only its end makes the socket readable.
  if (const auto entry = idle_.find(key); entry != idle_.end() && is_readable(entry->second.fd()))
    idle_.erase(entry);
}

// All supervisors write to one stream. The kernel takes so short a message whole, or not at all.
Result<Channel> report_idle(int entrance, const std::string& key) {
  auto [ours, theirs] = TRY(make_socket_pair());
  Channel keeper(Fd::copy_of(entrance));
  if (!hand_over_work(keeper, Fields().add("key", key), {theirs.get()}))
    return fail("the keeper has no room");
  return Channel(std::move(ours));
}

}  // namespace startd::root
