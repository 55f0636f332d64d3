#include "agent/root/container/driver.h"

#include <sys/stat.h>
#include <unistd.h>

#include "agent/guard/call_filter.h"
#include "agent/guard/container_view.h"
#include "agent/root/container/exposure.h"
#include "probes/base/files.h"
#include "probes/base/paths.h"
#include "probes/base/text.h"

namespace startd::root {
namespace {

using guard::StartFailure;
using guard::StartStep;

class Driver {
 public:
  Driver(const ContainerJob& job, Channel& supervisor, Door door)
      : job_(job), spec_(job.spec), supervisor_(supervisor), door_(std::move(door)) {
    runtime_ = is_docker() ? make_docker(job) : make_apptainer(job, door_);
  }

  StartFailure run() {
    admission_.environment = guard::with_variables(spec_.environment, job_.more_variables);
    if (std::optional<StartFailure> failure = open_streams()) return *std::move(failure);
    if (is_trial()) started_.add("version", runtime_->version());

    // A failure counts against the image only if it comes again after the runtime has shown that it works.
    Result<> started = start_runtime();
    if (!started && !is_trial()) {
      if (StartFailure failure = blame(started.error()); failure.step != image_step()) return failure;
      started = start_runtime();
    }
    std::optional<StartFailure> refusal = started ? let_in() : blame(started.error());
    runtime_->tidy_up();
    if (refusal) return *std::move(refusal);
    serve_visits();
    if (const std::optional<init::End> end = door_.await_end())
      end_with(runtime_->finish(child_, static_cast<int>(end->wait_status)), end->largest_process_kib);
    const std::string words = last_words(runtime_output());
    return {runtime_step(), fail("the job's container has vanished{}{}", words.empty() ? "" : ": ", words)};
  }

 private:
  Result<> start_runtime() {
    errors_ = TRY(make_output_file());
    child_ = TRY(runtime_->start(streams_, errors_.get()));
    (void)supervisor_.send_blocking(Fields().add_flag("launched", true));
    process_ = door_.await_job(child_).value_or(0);
    if (process_ != 0) return {};
    const int status = guard::wait_for_child(child_);
    if (wrapper_has_refused()) end_with(status);
    const std::string words = last_words(runtime_output());
    return Error{words.empty() ? "the runtime ended with " + guard::describe_exit(status) : words};
  }

  StartStep image_step() const { return is_docker() ? StartStep::docker_image : StartStep::apptainer_image; }
  bool is_docker() const { return spec_.container->runtime == guard::Runtime::docker; }
  StartStep runtime_step() const { return is_docker() ? StartStep::docker : StartStep::apptainer; }
  bool is_trial() const { return spec_.container->trial != guard::TrialImage::none; }
  std::string runtime_output() const { return read_output_file(errors_.get()); }

  // A link that the job has left in its sandbox could lead out of the container.
  std::optional<StartFailure> open_streams() {
    const ActingAs user(job_.user.account);
    const int writing = O_WRONLY | O_CREAT | O_APPEND | (spec_.append ? 0 : O_TRUNC);
    std::size_t index = 0;
    for (const auto& [path, flags, step] : {std::tuple(spec_.input, O_RDONLY, StartStep::input),
                                            std::tuple(spec_.output, writing, StartStep::output),
                                            std::tuple(spec_.error, writing, StartStep::error_output)}) {
      const int links = is_at_or_below(path, job_.sandbox.path()) ? O_NOFOLLOW : 0;
      // One without a path is ours: /dev/null, or what the daemon streams.
      Result<Fd> file = path.empty() ? Fd::copy_of(static_cast<int>(index))
                                     : open_at(AT_FDCWD, path, flags | links | O_NOCTTY, 0666);
      if (!file) return StartFailure{step, file.error()};
      // Its descriptor would lead to all that is below it.
      if (struct stat info{}; fstat(file->get(), &info) == 0 && S_ISDIR(info.st_mode))
        return StartFailure{step, system_error(EISDIR, printable(path))};
      streams_.at(index++) = *std::move(file);
    }
    const Fd null = open_at(AT_FDCWD, "/dev/null", O_RDWR).value_or({});
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), stream);
    if (!spec_.environment_file.empty()) record_environment(spec_.environment_file, admission_.environment);
    return std::nullopt;
  }

  bool wrapper_has_refused() const {
    struct stat info {};
    return lstat(spec_.container->apptainer.wrapper_failure_file.c_str(), &info) == 0;
  }

  StartFailure blame(const Error& why) {
    if (is_trial()) return {runtime_step(), why};
    if (why.code == ENOSPC || why.message.find("o space left on device") != std::string::npos)
      return {StartStep::confine, {why.message, ENOSPC}};
    if (const Result<> works = runtime_->try_itself(); !works)
      return {runtime_step(), fail("the container runtime is broken: {}", works.error().message)};
    return {image_step(),
            fail("Cannot start the container {}: {}", printable(spec_.container->image), why.message)};
  }

  std::optional<StartFailure> let_in() {
    std::vector<Fd> handle;
    if (Result<Fd> pidfd = guard::open_pidfd(process_)) handle.push_back(*std::move(pidfd));
    std::vector<guard::ServicePort> ports;
    if (const Result<> confined = runtime_->confine(process_, streams_, admission_, ports); !confined)
      return blame(confined.error());
    if (is_trial())
      admission_.arguments = {spec_.container->view.sandbox.inside + "/" + kDoorFolder + "/" + kInitName};
    publish(ports);
    if (const Result<> room = check_room_for_logins(process_, job_.sandbox, job_.has_mounts); !room)
      started_.add("no_logins", room.error().message);
    admission_.filters_affinity = spec_.guard.pin && !guard::affinity_calls_are_filtered();
    Result<Fd> listener = door_.admit(spec_, admission_);
    if (!listener && listener.error().code == EPIPE) return StartFailure{runtime_step(), listener.error()};
    if (listener) {
      std::vector<Fd> fds;
      fds.push_back(*std::move(listener));
      (void)supervisor_.send_blocking(Fields().add_flag("listener", true), std::move(fds));
    } else if (spec_.guard.pin && spec_.guard.movable && job_.cgroup != nullptr) {
      (void)supervisor_.send_blocking(Fields().add("unfiltered", listener.error().message));
      (void)supervisor_.receive_blocking();
    }
    if (std::optional<StartFailure> failure = door_.await_exec(spec_, admission_.arguments.front()))
      return failure;
    unlinkat(door_.folder(), kInitName, 0);
    (void)supervisor_.send_blocking(started_.add_integer("started", process_), std::move(handle));
    return std::nullopt;
  }

  // Until the job has ended. After a failure the helper finds its socket closed.
  void serve_visits() {
    std::array<pollfd, 2> watched{{{door_.end_fd(), POLLIN, 0}, {supervisor_.fd(), POLLIN, 0}}};
    while (poll(watched.data(), watched.size(), -1) < 0 || watched[0].revents == 0) {
      const Result<std::optional<ChannelMessage>> request = supervisor_.receive();
      if (!request) return;
      if (*request && (*request)->fds.size() == 1) (void)let_usher_in((*request)->fds.front());
      door_.dismiss();
    }
  }

  Result<> let_usher_in(const Fd& helper) {
    TRY(runtime_->confine_guest(TRY(door_.call_usher())));
    fcntl(helper.get(), F_SETFL, 0);
    Door::Admission admission = admission_;
    admission.streams = {helper.get(), STDOUT_FILENO, STDERR_FILENO};
    admission.filters_affinity = false;  // like any other guest
    (void)door_.admit(spec_, admission);
    return {};
  }

  // A job finds its ports in its own ad.
  void publish(const std::vector<guard::ServicePort>& ports) {
    if (ports.empty()) return;
    const ActingAs user(job_.user.account);
    const Result<Fd> ad =
        open_at(job_.sandbox.folder.get(), ".job.ad", O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK);
    for (const auto& [service, port] : ports) {
      started_.add("service", service).add_integer("port", port);
      if (ad) (void)write_all(ad->get(), fmt::format("{}_HostPort = {}\n", service, port));
    }
  }

  [[noreturn]] void end_with(int wait_status, std::int64_t largest_process_kib = 0) {
    // What the wrapper and the image's scripts have said is the job's to see.
    if (!is_docker()) {
      const ActingAs user(job_.user.account);
      (void)write_all(streams_.back().get(), runtime_output());
    }
    (void)supervisor_.send_blocking(
        Fields().add_integer("ended", wait_status).add_integer("largest_kib", largest_process_kib));
    _exit(EXIT_SUCCESS);
  }

  const ContainerJob& job_;
  const guard::JobSpec& spec_;
  Channel& supervisor_;
  Door door_;
  std::unique_ptr<ContainerRuntime> runtime_;
  Streams streams_;
  Fd errors_;
  pid_t child_ = 0;    // the runtime
  pid_t process_ = 0;  // the job
  Door::Admission admission_;
  Fields started_;
};

}  // namespace

StartFailure drive_container(const ContainerJob& job, Channel& supervisor) {
  guard::set_process_title("startd-container", "");
  Result<Door> door = Door::make(job.sandbox, job.user.account);
  if (!door) return {StartStep::sandbox, door.error()};
  return Driver(job, supervisor, *std::move(door)).run();
}

}  // namespace startd::root
