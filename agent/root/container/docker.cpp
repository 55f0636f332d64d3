// Docker and Podman. Their client runs as root, and only here.
//
// The engine starts the container's first process. That one's child is moved into the job's cgroup before it
// becomes the job, so the guard holds it like any other.
#include "agent/root/container/docker.h"

#include <poll.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <filesystem>

#include "agent/guard/container_view.h"
#include "agent/guard/docker_image_name.h"
#include "agent/guard/file_store.h"
#include "agent/root/container/docker_command.h"
#include "agent/root/container/runtime.h"
#include "probes/base/files.h"
#include "probes/base/paths.h"
#include "probes/base/program.h"
#include "probes/base/random_name.h"
#include "probes/base/text.h"

namespace startd::root {
namespace {

using namespace std::chrono_literals;

constexpr const char* kDockerTrialImage = "localhost/startd-agent-trial:1";
constexpr const char* kPulledImagesFolder = ".startd-docker";
constexpr std::chrono::seconds kEngineAnswerLimit = 120s;
constexpr std::chrono::seconds kPullLimit = 24h;
constexpr int kClientExitMilliseconds = 10'000;
// <linux/mount.h> has these, but clashes with <sys/mount.h>.
constexpr unsigned kCloneTree = 1;
constexpr unsigned kMoveFromDescriptor = 4;

std::string container_name(const std::string& tag) { return "startd-" + tag; }

// Not root's home, whose passwords for registries are not the jobs' to use.
Program client_program(const guard::EnginePolicy& policy, std::vector<std::string> arguments) {
  Program program{.arguments = std::move(arguments),
                  .search_path = true,
                  .working_folder = "/",
                  .time_limit = kEngineAnswerLimit};
  program.arguments.insert(program.arguments.begin(), policy.client);
  program.environment = {{"HOME", "/"},
                         {"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}};
  for (const auto& [name, value] : current_environment()) {
    if (name.starts_with("DOCKER_") || name.starts_with("CONTAINER") || ends_with_nocase(name, "_proxy"))
      program.environment[name] = value;
  }
  return program;
}

Result<std::string> run_client(const Program& program) {
  ProgramEnd end = TRY(run_program(program));
  if (end.succeeded()) return std::move(end.output);
  const std::string words = last_words(end.output);
  return Error{words.empty() ? program.arguments.front() + " " + end.describe() : words};
}

Result<std::string> path_of(int fd) {
  std::string path(PATH_MAX, '\0');
  const ssize_t size = readlink(fmt::format("/proc/self/fd/{}", fd).c_str(), path.data(), path.size());
  if (size < 0) return fail_errno("cannot name a folder");
  return path.substr(0, size);
}

// The daemon names them, so they must be a GPU driver's and no way to any other.
std::vector<std::string> gpu_nodes(std::vector<std::string> paths) {
  std::erase_if(paths, [](const std::string& path) {
    const bool is_gpu =
        path.starts_with("/dev/nvidia") || path.starts_with("/dev/dri/") || path == "/dev/kfd";
    struct stat info {};
    return !is_gpu || path.find_first_of(".:") != std::string::npos || lstat(path.c_str(), &info) != 0 ||
           !S_ISCHR(info.st_mode);
  });
  return paths;
}

// Like `mkdir -p`, but the last name may be a file.
bool make_mount_point(int below, const std::string& path, bool is_file) {
  for (std::size_t slash = 0; (slash = path.find('/', slash + 1)) != std::string::npos;)
    mkdirat(below, path.substr(0, slash).c_str(), 0755);
  is_file ? mknodat(below, path.c_str(), S_IFREG | 0644, 0) : mkdirat(below, path.c_str(), 0755);
  return faccessat(below, path.c_str(), F_OK, AT_EACCESS) == 0;
}

class Docker final : public ContainerRuntime {
 public:
  explicit Docker(const ContainerJob& job)
      : job_(job), container_(*job.spec.container), policy_(job.policy.containers.engine) {}

  std::string version() override { return last_words(client({"--version"}).value_or("")); }

  Result<pid_t> start(const Streams& /*streams*/, int errors) override {
    if (!placed_) placed_ = find_place();
    TRY(leave_job_mounts());
    TRY(*placed_);
    for (std::size_t index = 0; index < sources_.size(); ++index)
      place_.mounts[index].outside = TRY(path_of(sources_[index].get()));
    const bool is_trial = container_.trial != guard::TrialImage::none;
    const DockerImage image = TRY(is_trial ? find_trial_image() : find_image());
    if (!is_trial) arguments_ = TRY(docker_arguments(job_.spec, image));
    if (!container_.iwd.outside.empty() && !prepare_iwd(image)) place_.read_only = container_.iwd.inside;
    std::vector<std::string> words = TRY(docker_run_options(job_.spec, job_.user.account, policy_, place_));
    words.insert(words.end(), {image.id, container_.view.sandbox.inside + "/" + kDoorFolder});
    if (job_.spec.attempt > 1) remove_docker_container(policy_, job_.tag);
    return spawn_program(client_program(policy_, std::move(words)), STDIN_FILENO, errors);
  }

  Result<> confine(pid_t job, const Streams& streams, Door::Admission& admission,
                   std::vector<guard::ServicePort>& ports) override {
    TRY(job_.cgroup->attach(job));
    (void)guard::set_affinity(job, {});
    TRY(furnish(job));
    for (const auto& [service, port] : container_.docker.ports) {
      if (container_.docker.network == "none") break;
      ports.push_back({service, container_.docker.network == "host" ? port : TRY(host_port(port))});
    }
    admission.arguments = arguments_;
    for (const Fd& stream : streams) admission.streams.push_back(stream.get());
    return {};
  }

  Result<> confine_guest(pid_t guest) override {
    TRY(job_.cgroup->attach_guest(guest));
    (void)guard::set_affinity(guest, {});
    return {};
  }

  // The engine refuses to remove an image that a container uses.
  void tidy_up() override {
    if (!pulled_ || !has_pulled_) return;
    const std::vector<std::string> images = pulled_->keys();
    std::int64_t excess = std::ssize(images) - policy_.most_images;
    for (const std::string& image : images) {
      if (excess <= 0) break;
      if (image == container_.image || (!client({"rmi", image}) && inspect(image))) continue;
      pulled_->remove(image);
      --excess;
    }
  }

  // Podman removes the container in processes that would otherwise be killed with the job's.
  int finish(pid_t child, int wait_status) override {
    const Fd process = guard::open_pidfd(child).value_or({});
    pollfd end{process.get(), POLLIN, 0};
    if (process) poll(&end, 1, kClientExitMilliseconds);
    return wait_status;
  }

  Result<> try_itself() override {
    if (job_.cgroup == nullptr) return no_cgroup();
    remove_docker_container(policy_, job_.tag);
    guard::JobSpec plain{.container = guard::ContainerSpec{.docker = {.volumes = container_.docker.volumes}}};
    if (container_.docker.network == "none") plain.container->docker.network = "none";
    const std::string sandbox = TRY(path_of(job_.sandbox.folder.get()));
    std::vector<std::string> words =
        TRY(docker_run_options(plain, job_.user.account, policy_,
                               {.name = place_.name,
                                .mounts = {{sandbox, "/sandbox"}},
                                .first_process = fmt::format("/sandbox/{}/{}", kDoorFolder, kInitName)}));
    words.push_back(TRY(find_trial_image()).id);
    TRY(client(std::move(words)));
    return {};
  }

 private:
  static Error no_cgroup() {
    return fail("the agent has no cgroups, without which it cannot guard a Docker job");
  }

  Result<std::string> client(std::vector<std::string> words) const {
    return run_client(client_program(policy_, std::move(words)));
  }

  void add_mount(Fd source, const std::string& inside) {
    place_.mounts.push_back({"", inside});
    sources_.push_back(std::move(source));
  }

  // With the job's own rights and mounts, which the engine knows nothing of.
  Result<> find_place() {
    place_ = {container_name(job_.tag), {}, gpu_nodes(container_.docker.gpu_nodes)};
    if (job_.cgroup == nullptr) return no_cgroup();
    add_mount(Fd::copy_of(job_.sandbox.folder.get()), container_.view.sandbox.inside);
    for (const std::string& mount : TRY(present_scratch_mounts(job_)))
      add_mount(TRY(open_folder_below(job_.sandbox.folder.get(), mount)), mount);
    // Under a name that no volume or link of the image can cover, since the guard does not hold this process.
    place_.first_process = "/.startd-" + random_name();
    const Fd door = TRY(open_folder_below(job_.sandbox.folder.get(), kDoorFolder));
    add_mount(TRY(open_at(door.get(), kInitName, O_PATH | O_NOFOLLOW)), place_.first_process);
    if (job_.hides_other_cpus) {
      for (const char* path : {"/proc/cpuinfo", "/sys/devices/system/cpu/online"})
        covers_.emplace_back(
            path, Fd(static_cast<int>(syscall(SYS_open_tree, AT_FDCWD, path, kCloneTree | O_CLOEXEC))));
    }
    if (container_.iwd.outside.empty()) return {};

    Fd iwd = TRY([&] {
      const ActingAs user(job_.user.account);
      return open_at(AT_FDCWD, container_.iwd.outside + "/.", O_PATH | O_DIRECTORY);
    }());
    const std::string real = TRY(path_of(iwd.get()));
    std::vector<std::string> closed = job_.policy.execute_folders;
    closed.insert(closed.end(), job_.policy.elder_folders.begin(), job_.policy.elder_folders.end());
    closed.insert(closed.end(), {"/dev", "/proc", "/run", "/sys"});
    for (const std::string& name : closed) {
      const std::string folder = path_of(open_at(AT_FDCWD, name, O_PATH).value_or({}).get()).value_or(name);
      if (is_at_or_below(folder, real) || is_at_or_below(real, folder))
        return fail("its initial folder {} would show it {}", printable(real), folder);
    }
    add_mount(std::move(iwd), container_.iwd.inside);
    return {};
  }

  // The engine would make the mount points inside the initial folder as root. False if the job's user cannot
  // be ahead of it.
  bool prepare_iwd(const DockerImage& image) const {
    const std::string& inside = container_.iwd.inside;
    if (inside == "/etc" || inside == "/run") return false;  // each engine has files of its own there
    std::vector<guard::Bind> mounts = place_.mounts;
    for (const std::string& path : image.volumes) mounts.push_back({"", "/" + path});
    for (const std::string& name : container_.docker.volumes) {
      if (policy_.volumes.contains(name)) mounts.push_back(guard::parse_bind(policy_.volumes.at(name)));
    }
    std::vector<std::pair<std::string, bool>> points;
    for (const guard::Bind& mount : mounts) {
      const std::string path = std::filesystem::path(mount.inside).lexically_normal();
      struct stat source {};
      const bool is_file = stat(mount.outside.c_str(), &source) == 0 && !S_ISDIR(source.st_mode);
      if (path.starts_with(inside + "/")) points.emplace_back("." + path.substr(inside.size()), is_file);
    }
    const int iwd = sources_.back().get();
    const ActingAs user(job_.user.account);
    return faccessat(iwd, ".", W_OK, AT_EACCESS) == 0 && std::ranges::all_of(points, [&](const auto& point) {
             return make_mount_point(iwd, point.first, point.second);
           });
  }

  // Podman keeps its state and locks where the job has folders of its own.
  Result<> leave_job_mounts() const {
    if (job_.host_mounts >= 0 && setns(job_.host_mounts, CLONE_NEWNS) != 0)
      return fail_errno("cannot return to the machine's mounts");
    return {};
  }

  Result<DockerImage> inspect(const std::string& image) const {
    Program program = client_program(policy_, {"image", "inspect", "--format", kDockerImageFormat, image});
    program.errors = Program::Errors::dropped;
    return parse_docker_image(TRY(run_client(program)));
  }

  Result<DockerImage> find_image() {
    const std::string& name = container_.image;
    if (!guard::is_docker_image_name(name)) return fail("this is no name of an image");
    if (auto store = guard::FileStore::open(job_.sandbox.parent.get(), kPulledImagesFolder, true))
      pulled_ = *std::move(store);
    Result<DockerImage> image = inspect(name);
    const std::string old_id = image ? image->id : "";
    // An image that the site has put there is not ours to remove.
    const bool is_ours = pulled_ && (!image || pulled_->find(name));
    const bool must_pull = !image || container_.docker.always_pulls;
    if (must_pull || (is_ours && container_.docker.follows_tag)) {
      Program pull = client_program(policy_, {"pull", "--quiet", name});
      pull.time_limit = kPullLimit;
      if (const Result<std::string> pulled = run_client(pull); !pulled && must_pull) return pulled.error();
      image = inspect(name);
      has_pulled_ = true;
    }
    // A tag that has moved leaves its old image without a name.
    if (is_ours && image && !old_id.empty() && old_id != image->id) (void)pulled_->put(old_id, "", -1, {});
    if (is_ours) (void)pulled_->put(name, "", -1, {});
    return image;
  }

  Result<DockerImage> find_trial_image() const {
    if (Result<DockerImage> image = inspect(kDockerTrialImage)) return image;
    Program import = client_program(policy_, {"import", "-", kDockerTrialImage});
    import.input.assign(1024, '\0');  // an empty archive
    TRY(run_client(import));
    return inspect(kDockerTrialImage);
  }

  // Among the container's mounts: sees that a path was not changed under the engine, and hides other CPUs.
  Result<> furnish(pid_t job) const {
    const Fd mounts = TRY(open_at(AT_FDCWD, fmt::format("/proc/{}/ns/mnt", job), O_RDONLY));
    const pid_t child = TRY(guard::fork_into(0));
    if (child != 0) {
      if (guard::wait_for_child(child) == 0) return {};
      return fail("the engine has mounted other folders than the job's");
    }
    if (setns(mounts.get(), CLONE_NEWNS) != 0) _exit(EXIT_FAILURE);
    for (std::size_t index = 0; index < sources_.size(); ++index) {
      struct stat seen {};
      struct stat meant {};
      if (stat(place_.mounts[index].inside.c_str(), &seen) != 0 ||
          fstat(sources_[index].get(), &meant) != 0 || seen.st_dev != meant.st_dev ||
          seen.st_ino != meant.st_ino)
        _exit(EXIT_FAILURE);
    }
    for (const auto& [path, cover] : covers_)
      syscall(SYS_move_mount, cover.get(), "", AT_FDCWD, path, kMoveFromDescriptor);
    _exit(EXIT_SUCCESS);
  }

  // The answer is "0.0.0.0:32768", perhaps with more such lines. The engine may not know it yet.
  Result<int> host_port(int port) const {
    constexpr int kTries = 20;
    for (int tries = 1;; ++tries) {
      const Result<std::string> answer = client({"port", place_.name, fmt::format("{}/tcp", port)});
      const std::string line = answer ? answer->substr(0, answer->find('\n')) : "";
      if (const std::optional<std::int64_t> number = parse_integer(line.substr(line.rfind(':') + 1)))
        return static_cast<int>(*number);
      if (tries == kTries)
        return fail("its port {} was not published. {}", port, answer ? "" : answer.error().message);
      poll(nullptr, 0, 20 * tries);
    }
  }

  const ContainerJob& job_;
  const guard::ContainerSpec& container_;
  const guard::EnginePolicy& policy_;
  DockerPlace place_;
  std::optional<Result<>> placed_;
  std::vector<Fd> sources_;  // of its mounts; any initial folder is the last
  std::vector<std::pair<const char*, Fd>> covers_;
  std::vector<std::string> arguments_;
  std::optional<guard::FileStore> pulled_;  // has only their names
  bool has_pulled_ = false;
};

}  // namespace

std::unique_ptr<ContainerRuntime> make_docker(const ContainerJob& job) {
  return std::make_unique<Docker>(job);
}

void remove_docker_container(const guard::EnginePolicy& policy, const std::string& tag, int host_mounts) {
  const Result<pid_t> child = guard::fork_into(0);
  if (!child) return;
  if (*child != 0) return (void)guard::wait_for_child(*child);
  // With the lock on the supervisor's record, it would keep the sweep away from one that has been killed.
  guard::leave_descriptors_behind({host_mounts});
  if (host_mounts < 0 || setns(host_mounts, CLONE_NEWNS) == 0)
    (void)run_client(client_program(policy, {"rm", "--force", "--volumes", container_name(tag)}));
  _exit(EXIT_SUCCESS);
}

}  // namespace startd::root
