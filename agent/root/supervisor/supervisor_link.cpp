#include "agent/root/supervisor/supervisor_link.h"

#include <algorithm>

#include "agent/root/supervisor/job_record.h"
#include "agent/root/supervisor/protocol.h"
#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/text.h"

namespace startd::root {

std::vector<std::string> list_supervisors(const std::string& jobs_folder) {
  const Result<Fd> folder = open_at(AT_FDCWD, jobs_folder, O_RDONLY | O_DIRECTORY);
  return folder ? recorded_jobs(folder->get()) : std::vector<std::string>();
}

ChannelMessage sweep_request() { return {Fields().add("launch", "sweep"), {}}; }

Result<std::pair<SupervisorLink, ChannelMessage>> SupervisorLink::create(const LaunchRequest& request) {
  auto [ours, theirs] = TRY(make_socket_pair());
  ChannelMessage message{encode(request).add("launch", "supervise"), {}};
  message.fds.push_back(std::move(theirs));
  SupervisorLink link(std::move(ours));
  link.later_commands_ = kLaterCommands;  // it is a fork of our own keeper
  return std::pair{std::move(link), std::move(message)};
}

Result<SupervisorLink> SupervisorLink::reconnect(const std::string& jobs_folder, const std::string& id) {
  if (!is_valid_job_id(id)) return fail("\"{}\" is not a job id", printable(id));
  const Fd folder = TRY(open_at(AT_FDCWD, jobs_folder, O_PATH | O_DIRECTORY));
  return SupervisorLink(TRY(connect_unix(folder.get(), socket_name(id))));
}

Result<bool> SupervisorLink::pump() {
  // If writing fails the supervisor is gone, but its last status may still wait to be read.
  (void)channel_.flush();
  for (bool arrived = false;; arrived = true) {
    Result<std::optional<ChannelMessage>> message = channel_.receive();
    if (!message && !arrived) return message.error();
    if (!message || !*message) return arrived;
    status_ = TRY(guard::decode_status((*message)->fields));
    std::vector<Fd>& fds = (*message)->fds;
    if (!fds.empty() && (*message)->fields.flag("kept_more")) {
      more_kept_ = std::move(fds.back());
      fds.pop_back();
    }
    if (!fds.empty()) kept_ = std::move(fds);
    later_commands_ = (*message)->fields.list("obeys");
    acknowledged_ = (*message)->fields.integer("acknowledged").value_or(0);
  }
}

bool SupervisorLink::obeys(std::string_view command) const {
  return std::ranges::count(kFirstCommands, command) + std::ranges::count(later_commands_, command) > 0;
}

void SupervisorLink::send(std::string_view command, Fields fields, std::vector<Fd> fds) {
  if (!obeys(command)) return log::error("a job's supervisor is too old for the command {}", command);
  (void)channel_.send(fields.add("command", std::string(command)).add_integer("sequence", ++sent_),
                      std::move(fds));
}

void SupervisorLink::start_worker(Fd socket, const std::optional<guard::Guard>& guard) {
  Fields fields = Fields().add("command", "start_worker");
  if (guard) fields.add("confined_like", encode(guard::JobSpec{.guard = *guard}).encode());
  std::vector<Fd> fds;
  fds.push_back(std::move(socket));
  // Without a sequence number it needs no answer. The worker's own socket tells how it went.
  (void)channel_.send(fields, std::move(fds));
}

// Without a sequence number it needs no answer.
void SupervisorLink::hand(std::string_view command, Fields fields, Fd fd) {
  if (!obeys(command)) return log::error("a job's supervisor is too old for the command {}", command);
  std::vector<Fd> fds;
  fds.push_back(std::move(fd));
  (void)channel_.send(fields.add("command", std::string(command)), std::move(fds));
}

void SupervisorLink::start_helper(Fd socket, HelperKind kind) {
  hand("start_helper",
       Fields().add_flag("guest", kind == HelperKind::guest).add_flag("last", kind == HelperKind::last),
       std::move(socket));
}

void SupervisorLink::serve_cache(Fd socket, const std::string& owner) {
  hand("serve_cache", Fields().add("owner", owner), std::move(socket));
}

void SupervisorLink::lend_stream(int number, Fd stream) {
  hand("lend_stream", Fields().add_integer("number", number), std::move(stream));
}

void SupervisorLink::keep_more(Fd fd) { hand("keep_more", {}, std::move(fd)); }

void SupervisorLink::start_job(const guard::JobSpec& spec) { send("start_job", encode(spec)); }

void SupervisorLink::signal(int number) { send("signal", Fields().add_integer("number", number)); }

void SupervisorLink::suspend() { send("suspend"); }

void SupervisorLink::resume() { send("resume"); }

void SupervisorLink::kill() { send("kill"); }

void SupervisorLink::set_cpus(const guard::CpuAssignment& cpus) { send("set_cpus", encode(cpus)); }

// Without a sequence number it needs no answer.
void SupervisorLink::keep(std::vector<Fd> fds) {
  (void)channel_.send(Fields().add("command", "keep"), std::move(fds));
}

void SupervisorLink::sample() { send("sample"); }

void SupervisorLink::survey_disk(std::int64_t number, std::int64_t keep_free_bytes) {
  send("survey_disk", Fields().add_integer("survey", number).add_integer("keep_free", keep_free_bytes));
}

void SupervisorLink::grant_disk(std::int64_t wish) { send("grant_disk", Fields().add_integer("wish", wish)); }

void SupervisorLink::set_paused(bool paused) { send("pause", Fields().add_flag("paused", paused)); }

void SupervisorLink::discard() { send("discard"); }

void SupervisorLink::lend_socket(Fd over) { hand("lend_socket", {}, std::move(over)); }

void SupervisorLink::finish() { send("finish"); }

}  // namespace startd::root
