// Apptainer and Singularity, which run as the job's user.
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/guard/container_view.h"
#include "agent/guard/file_store.h"
#include "agent/guard/tree_walk.h"
#include "agent/root/container/runtime.h"
#include "agent/root/supervisor/job_network.h"
#include "probes/base/arguments.h"
#include "probes/base/files.h"
#include "probes/base/text.h"
#include "probes/host/privileges.h"

namespace startd::root {
namespace {

using Words = std::vector<std::string>;

// In the door's folder.
constexpr const char* kPulledImage = "image.sif";
constexpr const char* kRuntimeCache = "cache";
constexpr const char* kRuntimeHome = "home";
constexpr const char* kRuntimeWork = "work";
// The folders of the runtime's own cache that hold whole images, each under its digest.
constexpr std::array kImageKinds = {"oci-tmp", "oras", "library", "shub", "net"};

void append(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

bool is_folder(const std::string& path) {
  struct stat info {};
  return stat(path.c_str(), &info) == 0 && S_ISDIR(info.st_mode);
}

class Apptainer final : public ContainerRuntime {
 public:
  Apptainer(const ContainerJob& job, const Door& door)
      : job_(job), container_(*job.spec.container), own_(container_.apptainer), door_(door) {}

  std::string version() override {
    return prepare() ? run({own_.command.front(), "--version"}).value_or("") : "";
  }

  Result<pid_t> start(const Streams& streams, int errors) override {
    TRY(prepare());
    std::string image = container_.image;
    if (container_.trial != guard::TrialImage::none) {
      image = TRY(make_trial_image(container_.trial));
    } else if (!image.starts_with('/')) {
      image = TRY(pull());
    }
    const guard::Bind& sandbox = container_.view.sandbox;
    const std::string door = sandbox.inside + "/" + kDoorFolder;
    Words words = exec_command(image);
    if (!own_.wrapper.empty()) words.insert(words.begin(), own_.wrapper);
    for (const std::string& mount : TRY(present_scratch_mounts(job_)))
      append(words, {"--bind", fmt::format("{0}{1}:{1}", sandbox.outside, mount)});
    if (!container_.iwd.outside.empty())
      append(words, {"--bind", container_.iwd.outside + ":" + container_.iwd.inside});
    // Its /sys is ours, with what covers the list of CPUs there, but its /proc is new.
    if (job_.hides_other_cpus) append(words, {"--bind", "/proc/cpuinfo"});
    append(words, {"--home", sandbox.outside + ":" + sandbox.inside, "--bind",
                   sandbox.outside + ":" + sandbox.inside, "--pwd", sandbox.inside, image,
                   door + "/" + kInitName, door});
    return spawn(words, {streams[0].get(), streams[1].get(), errors}, true);
  }

  Result<> confine(pid_t /*job*/, const Streams& streams, Door::Admission& admission,
                   std::vector<guard::ServicePort>& /*ports*/) override {
    // The runtime has it open by now. Without root, the job could write to the cache through this name.
    unlinkat(door_.folder(), kPulledImage, 0);
    admission.arguments = job_.spec.arguments;
    if (job_.spec.executable.empty()) {
      admission.arguments.at(0) = "/.singularity.d/runscript";
      // That of a converted image would pass the arguments through the shell's eval.
      guard::set_variable(admission.environment, "SINGULARITY_NO_EVAL", "1");
    }
    admission.streams = {streams[2].get()};
    return {};
  }

  // What is left of the runtime ends with the job's other processes. Only a wrapper may have more to do.
  int finish(pid_t child, int wait_status) override {
    if (own_.wrapper.empty()) return wait_status;
    const int of_wrapper = guard::wait_for_child(child);
    const bool is_passed_on = WIFSIGNALED(wait_status) && WIFEXITED(of_wrapper) &&
                              WEXITSTATUS(of_wrapper) == 128 + WTERMSIG(wait_status);
    return is_passed_on ? wait_status : of_wrapper;
  }

  Result<> try_itself() override {
    TRY(prepare());
    if (const ActingAs user(job_.user.account);
        !own_.wrapper.empty() && faccessat(AT_FDCWD, own_.wrapper.c_str(), X_OK, AT_EACCESS) != 0)
      return fail_errno("cannot run {}", own_.wrapper);
    return enter_and_leave(TRY(
        make_trial_image(is_folder(container_.image) ? guard::TrialImage::folder : guard::TrialImage::file)));
  }

 private:
  std::string in_door(std::string_view name) const { return fmt::format("{}/{}", door_.path(), name); }

  // None of the job's files has a say in what the runtime does.
  Result<> prepare() {
    if (own_.command.empty()) return fail("SINGULARITY names no program");
    for (const char* name : {kRuntimeCache, kRuntimeHome, kRuntimeWork}) TRY(door_.make_users_folder(name));
    environment_ = guard::with_variables(own_.environment, job_.more_variables);
    guard::set_variable(environment_, "HOME", in_door(kRuntimeHome));
    for (const std::string prefix : {"APPTAINER_", "SINGULARITY_"}) {
      guard::set_variable(environment_, prefix + "CACHEDIR", in_door(kRuntimeCache));
      guard::set_variable(environment_, prefix + "CONFIGDIR", in_door(kRuntimeHome));
      guard::set_variable(environment_, prefix + "TMPDIR", in_door(kRuntimeWork));
    }
    return {};
  }

  Result<pid_t> spawn(const Words& words, std::array<int, 3> streams, bool is_job) const {
    const pid_t pid = TRY(is_job && job_.cgroup ? job_.cgroup->fork_inside({}) : guard::fork_into(0));
    if (pid != 0) return pid;
    if (is_job && !enter_network(job_.network)) _exit(EXIT_FAILURE);
    if (is_job) guard::cap_limits(job_.spec.guard, job_.cgroup);
    for (int stream = 0; stream < 3; ++stream) {
      if (streams.at(stream) >= 0) dup2(streams.at(stream), stream);
    }
    guard::close_all_except({STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO});
    if (!is_job && job_.spec.guard.pin) (void)guard::set_affinity(0, job_.spec.guard.cpus.own);
    Result<> ready = leave_supervisor(job_.user, kJobOomScore);
    if (ready && chdir(job_.sandbox.path().c_str()) == 0)
      execvpe(words.front().c_str(), exec_array(words).data(), exec_array(environment_).data());
    (void)write_all(STDERR_FILENO,
                    (ready ? fail_errno("cannot run {}", words.front()) : ready.error()).message);
    _exit(EXIT_FAILURE);
  }

  // Gives the end of its output.
  Result<std::string> run(const Words& words) const {
    const Fd output = TRY(make_output_file());
    const int status = guard::wait_for_child(TRY(spawn(words, {-1, output.get(), output.get()}, false)));
    std::string said = last_words(read_output_file(output.get()));
    if (status == 0) return said;
    return Error{said.empty() ? words.front() + " ended with " + guard::describe_exit(status) : said};
  }

  Words exec_command(const std::string& image) const {
    Words words = own_.command;
    append(words, {"exec", "--workdir", in_door(kRuntimeWork)});
    append(words, own_.options);
    const ActingAs user(job_.user.account);
    for (const std::string& text : own_.binds) {
      const guard::Bind bind = guard::parse_bind(text);
      if (faccessat(AT_FDCWD, bind.outside.c_str(), F_OK, AT_EACCESS) != 0) continue;
      if (own_.skips_missing_targets && is_folder(image) && !is_folder(image + bind.inside)) continue;
      append(words, {"--bind", text});
    }
    return words;
  }

  // This is outside the job's cgroup, so nothing of the image's may run: its start-up scripts are covered.
  Result<> enter_and_leave(const std::string& image) const {
    const std::string init = in_door(kInitName);
    TRY(door_.make_users_folder("empty"));
    Words words = exec_command(image);
    append(words, {"--bind", in_door("empty") + ":/.singularity.d/env:ro"});
    append(words, {"--home", in_door(kRuntimeHome), "--bind", init + ":" + init + ":ro", image, init});
    TRY(run(words));
    return {};
  }

  Result<std::string> make_trial_image(guard::TrialImage kind) const {
    const Fd top = TRY(door_.make_users_folder("trial"));
    {
      const ActingAs user(job_.user.account);
      for (const char* name :
           {"root", "root/dev", "root/etc", "root/proc", "root/sys", "root/tmp", "root/var", "root/var/tmp"})
        mkdirat(top.get(), name, 0755);
      for (const char* name : {"root/etc/passwd", "root/etc/group"})
        TRY(open_at(top.get(), name, O_WRONLY | O_CREAT, 0644));
    }
    if (kind == guard::TrialImage::folder) return in_door("trial/root");
    Words words = own_.command;
    append(words, {"build", in_door("trial/image.sif"), in_door("trial/root")});
    TRY(run(words));
    return in_door("trial/image.sif");
  }

  // The runtime finds the image of an earlier job in its own cache. So it asks the registry, with the job's
  // credentials, whether the tag still means that image, and pulls only if it does not.
  Result<std::string> pull() const {
    const std::string key =
        fmt::format("image\n{}\n{}\n{}", job_.user.account.uid, container_.owner, container_.image);
    const guard::FileStore::Limits limits{job_.policy.containers.image_cache_bytes, job_.promised_disk_bytes};
    std::optional<guard::FileStore> store;
    if (limits.most_bytes > 0) {
      if (auto opened = guard::FileStore::open(job_.sandbox.parent.get(), guard::kFileCacheFolder, true))
        store = *std::move(opened);
    }
    const Fd turn = store && !store->find(key) ? store->take_turn(key).value_or({}) : Fd();
    std::string offered = store ? store->find(key).value_or("") : "";
    if (!offered.empty() && !offer(*store, key, offered)) offered.clear();

    TRY(enter_and_leave(container_.image));
    const std::string pulled = find_pulled(offered);
    // The site may have turned the runtime's cache off.
    if (pulled.empty()) return container_.image;
    const Fd folder = TRY(open_cache_folder(pulled));
    const std::string name = pulled.substr(pulled.find('/') + 1);
    if (renameat(folder.get(), name.c_str(), door_.folder(), kPulledImage) != 0)
      return fail_errno("cannot take the image from {}", in_door(kRuntimeCache));
    TRY(door_.make_users_folder(kRuntimeCache));
    if (store && pulled != offered) {
      const Fd file = TRY(open_at(door_.folder(), kPulledImage, O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
      struct stat info {};
      if (fstat(file.get(), &info) == 0 && S_ISREG(info.st_mode) && info.st_uid == job_.user.account.uid)
        (void)store->put(key, pulled, file.get(), limits);
    }
    return in_door(kPulledImage);
  }

  // A version is KIND/DIGEST.
  Result<Fd> open_cache_folder(const std::string& version) const {
    return open_folder_below(door_.folder(),
                             fmt::format("{}/cache/{}", kRuntimeCache, version.substr(0, version.find('/'))));
  }

  Result<> offer(const guard::FileStore& store, const std::string& key, const std::string& version) const {
    const std::size_t slash = version.find('/');
    {
      const ActingAs user(job_.user.account);
      const std::string cache = fmt::format("{}/cache", kRuntimeCache);
      for (const std::string& path : {cache, cache + "/" + version.substr(0, slash)})
        mkdirat(door_.folder(), path.c_str(), 0700);
    }
    return store.link(key, version, TRY(open_cache_folder(version)).get(), version.substr(slash + 1));
  }

  std::string find_pulled(const std::string& offered) const {
    std::string found;
    for (const std::string kind : kImageKinds) {
      const Result<Fd> folder = open_cache_folder(kind);
      if (!folder) continue;
      for (const std::string& name : list_folder_at(folder->get(), ".").value_or({})) {
        // Old releases of Singularity keep a folder for each image.
        struct stat info {};
        if (fstatat(folder->get(), name.c_str(), &info, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(info.st_mode))
          continue;
        if (found.empty() || found == offered) found = fmt::format("{}/{}", kind, name);
      }
    }
    return found;
  }

  const ContainerJob& job_;
  const guard::ContainerSpec& container_;
  const guard::ApptainerSpec& own_;
  const Door& door_;
  guard::Environment environment_;
};

}  // namespace

std::unique_ptr<ContainerRuntime> make_apptainer(const ContainerJob& job, const Door& door) {
  return std::make_unique<Apptainer>(job, door);
}

}  // namespace startd::root
