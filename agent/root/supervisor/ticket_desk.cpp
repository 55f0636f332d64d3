#include "agent/root/supervisor/ticket_desk.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>

#include "agent/guard/guarded_job.h"
#include "agent/guard/process.h"
#include "probes/base/arguments.h"
#include "probes/base/files.h"
#include "probes/base/text.h"
#include "probes/host/host.h"

namespace startd::root {
namespace {

constexpr std::size_t kMaxTicketBytes = std::size_t{1} << 20;
constexpr int kTicketRequestMs = 20'000;
constexpr double kWakeEverySeconds = 2;

class TicketFolder {
 public:
  TicketFolder(Fd folder, const TicketPolicy& policy) : folder_(std::move(folder)), policy_(policy) {}

  Result<Fields> answer(const Fields& request) const {
    const std::string act = request.text("act");
    if (act == "sweep") return sweep(request.list("user"), request.flag("is_first"));
    const std::string user = request.text("user");
    if (user.empty() || user.starts_with('.') || user.find('/') != std::string::npos ||
        printable(user) != user)
      return fail("\"{}\" is no name of a user", printable(user.substr(0, 100)));
    if (act == "release") {
      if (age_of(user + ".cred") || age_of(user + ".cc"))
        TRY(replace_file_at(folder_.get(), user + ".mark", "", 0600));
      return Fields();
    }
    remove(user + ".mark");
    if (act == "store") return store(user, request.text("credential"));
    const std::optional<std::int64_t> age = age_of(user + ".cc");
    if (!age || (request.flag("is_new") && policy_.fresh_seconds >= 0 && *age >= policy_.fresh_seconds))
      return Fields();
    return tickets_of(user);
  }

 private:
  std::optional<std::int64_t> age_of(const std::string& name) const {
    struct stat info {};
    if (fstatat(folder_.get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
    return std::time(nullptr) - info.st_mtime;
  }

  void remove(const std::string& name) const { unlinkat(folder_.get(), name.c_str(), 0); }

  Result<std::string> read(const std::string& name) const {
    const Fd file = TRY(open_at(folder_.get(), name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    return in_context(name, read_all(file.get(), kMaxTicketBytes));
  }

  Result<Fields> tickets_of(const std::string& user) const {
    return Fields().add("tickets", TRY(read(user + ".cc")));
  }

  // The signal would end a monitor that is still starting. Its id may by now be that of a user's process.
  bool wake_monitor(bool only_if_ready) const {
    const std::int64_t pid = parse_integer(read("pid").value_or("")).value_or(0);
    const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
    if (pid <= 1 || status.find("\nUid:\t0\t") == std::string::npos) return false;
    if (only_if_ready && !probes::lists_signal(status, "SigCgt:", SIGHUP)) return false;
    return kill(static_cast<pid_t>(pid), SIGHUP) == 0;
  }

  Result<Fields> store(const std::string& user, const std::string& credential) const {
    TRY(replace_file_at(folder_.get(), user + ".cred", credential, 0600));
    const double began = guard::monotonic_seconds();
    for (double next_wake = 0;; usleep(50'000)) {
      const double waited = guard::monotonic_seconds() - began;
      if (waited >= next_wake && wake_monitor(waited < kWakeEverySeconds))
        next_wake = waited + kWakeEverySeconds;
      if (Result<Fields> made = tickets_of(user); made && !made->text("tickets").empty()) return made;
      if (waited > static_cast<double>(policy_.monitor_seconds))
        return fail("the credential monitor has not made {}.cc within {} s; is it running?", user,
                    policy_.monitor_seconds);
    }
  }

  // Jobs that ended with a reboot, or could not be restored, have released nothing.
  Result<Fields> sweep(const std::vector<std::string>& users_with_jobs, bool is_first) const {
    for (const std::string& name : TRY(list_folder_at(folder_.get(), "."))) {
      const std::string user = name.substr(0, name.rfind('.'));
      if (std::ranges::count(users_with_jobs, user) > 0) continue;
      if (is_first && (name.ends_with(".cred") || name.ends_with(".cc")) && age_of(name) &&
          !age_of(user + ".mark"))
        TRY(replace_file_at(folder_.get(), user + ".mark", "", 0600));
      if (!name.ends_with(".mark") || age_of(name).value_or(-1) < policy_.sweep_delay) continue;
      for (const char* suffix : {".cred", ".cc", ".mark"}) remove(user + suffix);
    }
    return Fields();
  }

  Fd folder_;
  const TicketPolicy& policy_;
};

Result<Fields> answer_ticket_request(const Fields& request, const TicketPolicy& policy) {
  Fd folder = TRY(open_at(AT_FDCWD, policy.folder, O_RDONLY | O_DIRECTORY));
  struct stat info {};
  if (fstat(folder.get(), &info) != 0 || info.st_uid != 0 || (info.st_mode & S_IWOTH) != 0)
    return fail("{} is not root's, or anyone can write to it", policy.folder);
  return TicketFolder(std::move(folder), policy).answer(request);
}

}  // namespace

ChannelMessage ticket_request(Fd socket) {
  ChannelMessage message{Fields().add("launch", "tickets"), {}};
  message.fds.push_back(std::move(socket));
  return message;
}

void serve_tickets(Fd socket, const TicketPolicy& policy) {
  guard::leave_descriptors_behind({socket.get()});
  guard::reset_signals();
  guard::set_process_title("startd-tickets", "");
  Channel daemon(std::move(socket));
  daemon.limit_incoming(2 * kMaxTicketBytes);
  if (const Result<ChannelMessage> request = daemon.receive_blocking(kTicketRequestMs)) {
    const Result<Fields> answer = answer_ticket_request(request->fields, policy);
    (void)daemon.send_blocking(
        answer ? *answer : Fields().add("error", "SEC_CREDENTIAL_DIRECTORY_KRB: " + answer.error().message));
  }
  _exit(EXIT_SUCCESS);
}

Result<pid_t> start_monitor(const TicketPolicy& policy) {
  if (access(policy.monitor.front().c_str(), X_OK) != 0)
    return fail_errno("CREDMON_KRB: cannot run {}", policy.monitor.front());
  unlink((policy.folder + "/pid").c_str());
  const pid_t pid = TRY(guard::fork_into(0));
  if (pid != 0) return pid;
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  guard::leave_descriptors_behind({});
  guard::reset_signals();
  guard::set_oom_score(0);
  execv(policy.monitor.front().c_str(), exec_array(policy.monitor).data());
  _exit(EXIT_FAILURE);
}

}  // namespace startd::root
