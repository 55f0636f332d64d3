#include "agent/root/container/door.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "agent/guard/call_filter.h"
#include "agent/guard/container_view.h"
#include "agent/guard/tree_walk.h"
#include "probes/base/descriptors.h"
#include "probes/base/files.h"
#include "probes/base/paths.h"
#include "probes/base/text.h"
#include "probes/host/privileges.h"

namespace startd::root {

namespace {

constexpr int kOwnFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
// Kernels before 5.3 have no event for a process's end.
constexpr int kRuntimeLookMilliseconds = 500;
constexpr timeval kUsherPatience{20, 0};

Result<> send_order(int socket, init::Order order, const std::vector<int>& streams, int flags = 0) {
  if (send_with_descriptors(socket, &order, sizeof order, streams, flags) < 0)
    return fail_errno("cannot talk to the container");
  return {};
}

std::optional<init::Reply> receive_reply(int socket, Fd& attached) {
  init::Reply reply{};
  std::vector<Fd> fds;
  if (receive_with_descriptors(socket, &reply, sizeof reply, fds, MSG_WAITALL) != sizeof reply)
    return std::nullopt;
  if (!fds.empty()) attached = std::move(fds.front());
  return reply;
}

}  // namespace

Result<Fd> open_folder_below(int folder, const std::string& path) {
  Fd reached = TRY(open_at(folder, ".", kOwnFolderFlags));
  for (const std::string& name : split(path, "/")) {
    if (name == "..") return fail("{} leaves its folder", printable(path));
    reached = TRY(open_at(reached.get(), name, kOwnFolderFlags));
  }
  return reached;
}

bool has_exited(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

Result<Door> Door::make(const Sandbox& sandbox, const Account& account) {
  if (init_program().empty()) return fail("the agent starts no containers on this kind of processor");
  const int parent = sandbox.folder.get();
  unlinkat(parent, kDoorFolder, 0);
  TRY(guard::remove_tree(parent, kDoorFolder));
  if (mkdirat(parent, kDoorFolder, 0755) != 0) return fail_errno("cannot create {}", kDoorFolder);
  Door door(TRY(open_at(parent, kDoorFolder, kOwnFolderFlags)), sandbox.path() + "/" + kDoorFolder, account);
  struct stat info {};
  if (fstat(door.folder(), &info) != 0 || info.st_uid != privileges().uid)
    return fail("{} is not the folder that we made", door.path());
  TRY(write_all(TRY(open_at(door.folder(), kInitName, O_WRONLY | O_CREAT | O_EXCL, 0555)).get(),
                init_program()));
  door.listener_ = TRY(listen_unix(door.folder(), init::kSocket, 0666));
  return door;
}

Result<Fd> Door::make_users_folder(const std::string& name) const {
  TRY(guard::remove_tree(folder(), name));
  if (mkdirat(folder(), name.c_str(), 0700) != 0) return fail_errno("cannot create {}/{}", path_, name);
  Fd made = TRY(open_at(folder(), name, kOwnFolderFlags));
  if (privileges().switches_users && fchown(made.get(), account_.uid, account_.gid) != 0)
    return fail_errno("cannot give {}/{} to {}", path_, name, account_.name);
  return made;
}

Fd Door::accept_from_user(pid_t runtime, pid_t& peer) const {
  const Fd process = guard::open_pidfd(runtime).value_or({});
  while (true) {
    const bool is_over = has_exited(runtime);
    Fd caller(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    ucred who{};
    socklen_t size = sizeof who;
    if (caller && getsockopt(caller.get(), SOL_SOCKET, SO_PEERCRED, &who, &size) == 0 &&
        who.uid == account_.uid && who.pid > 0) {
      peer = who.pid;
      return caller;
    }
    if (is_over) return {};
    std::array<pollfd, 2> watched{{{listener_.get(), POLLIN, 0}, {process.get(), POLLIN, 0}}};
    poll(watched.data(), watched.size(), process ? -1 : kRuntimeLookMilliseconds);
  }
}

std::optional<pid_t> Door::await_job(pid_t runtime) {
  pid_t peer = 0;
  init_ = accept_from_user(runtime, peer);
  if (init_) job_ = accept_from_user(runtime, peer);
  if (!job_) return std::nullopt;
  listener_.reset();
  unlinkat(folder(), init::kSocket, 0);
  return peer;
}

// The job can stop the usher, and must not hold up the driver for ever by that.
Result<pid_t> Door::call_usher() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return fail_errno("cannot make a socket");
  job_.reset(ends[0]);
  Fd theirs(ends[1]);
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(job_.get(), SOL_SOCKET, option, &kUsherPatience, sizeof kUsherPatience);
  const int on = 1;
  setsockopt(job_.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
  TRY(send_order(init_.get(), {}, {theirs.get()}, MSG_DONTWAIT));
  theirs.reset();

  char byte = 0;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> space{};
  iovec data{&byte, 1};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = space.data(), .msg_controllen = space.size()};
  const cmsghdr* header = recvmsg(job_.get(), &message, 0) == 1 ? CMSG_FIRSTHDR(&message) : nullptr;
  ucred who{};
  if (header != nullptr && header->cmsg_type == SCM_CREDENTIALS)
    std::memcpy(&who, CMSG_DATA(header), sizeof who);
  if (who.uid != account_.uid || who.pid <= 0) return fail("the container does not answer");
  return who.pid;
}

Result<Fd> Door::admit(const guard::JobSpec& spec, const Admission& admission) {
  const std::string filter = admission.filters_affinity ? guard::call_filter_code() : "";
  std::string texts = spec.container->working_folder + '\0';
  for (const auto* list : {&admission.arguments, &admission.environment}) {
    for (const std::string& text : *list) texts.append(text, 0, text.find('\0')).push_back('\0');
  }
  const std::string& sandbox = spec.container->view.sandbox.inside;
  const auto in_sandbox = [&](std::string_view path) {
    return is_at_or_below(path, sandbox) ? std::ssize(sandbox) : 0;
  };
  TRY(send_order(
      job_.get(),
      {spec.core_limit_bytes.value_or(init::kKeepLimit), spec.stack_limit_bytes.value_or(init::kKeepLimit),
       spec.address_space_bytes.value_or(init::kKeepLimit), spec.nice, std::ssize(filter), std::ssize(texts),
       std::ssize(admission.arguments), std::ssize(admission.environment),
       in_sandbox(spec.container->working_folder), in_sandbox(admission.arguments.at(0))},
      admission.streams));
  TRY(write_all(job_.get(), filter + texts));
  Fd listener;
  const std::optional<init::Reply> reply = receive_reply(job_.get(), listener);
  if (!reply) return Error{"the container has ended", EPIPE};
  if (!listener) return system_error(reply->error, "cannot install a seccomp filter in the container");
  return listener;
}

std::optional<guard::StartFailure> Door::await_exec(const guard::JobSpec& spec, const std::string& program) {
  Fd unused;
  const std::optional<init::Reply> reply = receive_reply(job_.get(), unused);
  if (!reply) return std::nullopt;
  const std::string what = reply->step == init::Step::exec
                               ? fmt::format("Failed to execute '{}'", printable(program))
                               : fmt::format("Cannot access initial working directory '{}'",
                                             printable(spec.container->working_folder));
  return guard::StartFailure{guard::StartStep::inside_container,
                             system_error(reply->error, what + " in the container")};
}

std::optional<init::End> Door::await_end() {
  init::End end{};
  if (recv(init_.get(), &end, sizeof end, MSG_WAITALL) != sizeof end) return std::nullopt;
  return end;
}

}  // namespace startd::root
