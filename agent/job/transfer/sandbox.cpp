#include "agent/job/transfer/sandbox.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "agent/guard/container_view.h"
#include "agent/job/names.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

Error leaves_sandbox(std::string_view path) {
  return {fmt::format("{}: leads out of the job's sandbox", printable(path)), EPERM};
}

Error path_error(std::string_view path, int code = errno) { return system_error(code, printable(path)); }

Result<> check_path_text(std::string_view path) {
  if (path.size() > kMaxPathBytes) return path_error(std::string(path.substr(0, 100)) + "...", ENAMETOOLONG);
  if (path.find('\0') != std::string_view::npos) return path_error(path, EINVAL);
  return {};
}

Fd open_subfolder(int folder, const std::string& name) {
  return Fd(openat(folder, name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

// Links are read as text. The kernel would follow /proc/self/fd/N to what only the worker has open.
Result<std::string> without_links(const std::string& path) {
  std::array<char, PATH_MAX> real;
  if (realpath(path.c_str(), real.data()) == nullptr) return system_error(errno, "");
  return std::string(real.data());
}

// Such as /proc/self, which here would be the worker: a copy of the agent, and no process of the job's.
bool is_in_a_process_folder(std::string_view real_path) {
  constexpr std::string_view kProc = "/proc/";
  return real_path.starts_with(kProc) && real_path.size() > kProc.size() && is_digit(real_path[kProc.size()]);
}

}  // namespace

// A name in an open folder.
struct Sandbox::Place {
  Fd owned;
  int folder;
  std::string name;
};

Result<Sandbox> Sandbox::open(const std::string& path) {
  return Sandbox(TRY(open_at(AT_FDCWD, path, O_PATH | O_DIRECTORY)), path);
}

Result<Sandbox> Sandbox::enter(const std::string& path, bool unlock) {
  if (struct stat status{}; unlock && stat(path.c_str(), &status) == 0 && (~status.st_mode & S_IRWXU) != 0)
    chmod(path.c_str(), (status.st_mode & 07777) | S_IRWXU);
  if (chdir(path.c_str()) != 0) return fail_errno("cannot enter the job's sandbox {}", path);
  return open(path);
}

std::string Sandbox::absolute(std::string_view path) const { return join_path(path_, path); }

std::string Sandbox::real(std::string_view path) const {
  if (real_path_.empty()) real_path_ = without_links(path_).value_or(path_);
  return join_path(real_path_, path);
}

Result<Sandbox::Entry> Sandbox::resolve(std::string_view name) const {
  return resolve_in(guard::view_of_this_job(), name);
}

Result<Sandbox::Entry> Sandbox::resolve_in(const std::optional<guard::ContainerView>& view,
                                           std::string_view name) const {
  TRY(check_path_text(name));
  Entry entry{name.empty() ? "." : std::string(name)};
  // In a container, only a name without a folder is sure to mean what it means here.
  if (fstatat(fd(), entry.path.c_str(), &entry.status, AT_SYMLINK_NOFOLLOW) != 0 &&
      (!view || name.find('/') == std::string_view::npos))
    return path_error(name);
  entry.is_link = S_ISLNK(entry.status.st_mode);
  if (!entry.is_link && !S_ISDIR(entry.status.st_mode) && name.find('/') == std::string_view::npos)
    return entry;

  const Result<std::string> target =
      view ? TRY(guard::resolve_in_view(*view, name)) : without_links(absolute(name));
  if (!target) return path_error(name, target.error().code);
  if (is_in_a_process_folder(*target)) return path_error(name, EACCES);
  if (lstat(target->c_str(), &entry.status) != 0) return path_error(name);
  const std::string inside = real("");
  entry.path =
      (*target + "/").starts_with(inside) ? target->substr(std::min(inside.size(), target->size())) : *target;
  return entry;
}

std::int64_t Sandbox::size_of(std::string_view name) const {
  const Result<Entry> entry = resolve(name);
  return entry && S_ISREG(entry->status.st_mode) ? entry->status.st_size : 0;
}

Result<Sandbox::Place> Sandbox::descend(Place from, std::string_view path) {
  TRY(check_path_text(path));
  std::vector<std::string> components = path_components(path);
  if (std::count(components.begin(), components.end(), "..") != 0) return leaves_sandbox(path);
  if (components.size() > kMaxFolderDepth) return path_error(path, ENAMETOOLONG);
  if (components.empty()) return from;

  from.name = std::move(components.back());
  components.pop_back();
  for (const std::string& component : components) {
    from.owned = open_subfolder(from.folder, component);
    if (!from.owned) return path_error(path);
    from.folder = from.owned.get();
  }
  return from;
}

Result<Sandbox::Place> Sandbox::place_of(std::string_view path) const {
  if (!path.starts_with('/')) return descend({Fd(), fd(), "."}, path);
  TRY(check_path_text(path));
  return leaves_sandbox(path);
}

Result<Sandbox::Place> Sandbox::place_of_resolved(std::string_view path) const {
  if (!path.starts_with('/')) return place_of(path);
  Fd root = open_subfolder(AT_FDCWD, "/");
  const int folder = root.get();
  return descend({std::move(root), folder, "."}, path);
}

Result<std::vector<std::string>> Sandbox::list(std::string_view folder) const {
  const Place place = TRY(place_of_resolved(folder));
  const Fd opened = open_subfolder(place.folder, place.name);
  if (!opened) return path_error(folder);
  Result<std::vector<std::string>> names = list_folder_at(opened.get(), ".");
  if (!names) return path_error(absolute(folder), names.error().code);
  return names;
}

void Sandbox::walk(const std::function<void(const std::string&, const struct stat&)>& visit) const {
  std::vector<std::string> ahead;  // the next is the last
  const auto enter_folder = [&](const std::string& folder) {
    std::vector<std::string> names = list(folder).value_or({});
    std::ranges::reverse(names);
    for (const std::string& name : names) ahead.push_back(join_path(folder, name));
  };
  for (enter_folder(""); !ahead.empty();) {
    const std::string path = std::move(ahead.back());
    ahead.pop_back();
    struct stat status {};
    if (fstatat(fd(), path.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    visit(path, status);
    if (S_ISDIR(status.st_mode)) enter_folder(path);
  }
}

Result<Fd> Sandbox::open_regular(const Place& place, std::string_view path) {
  Fd file(
      openat(place.folder, place.name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) return path_error(path);
  if (S_ISDIR(status.st_mode)) return path_error(path, EISDIR);
  if (!S_ISREG(status.st_mode)) return Error{printable(path) + ": not a regular file", EINVAL};
  return file;
}

Result<Fd> Sandbox::open_file(std::string_view path) const { return open_regular(TRY(place_of(path)), path); }

Result<Fd> Sandbox::open_resolved(std::string_view path) const {
  return open_regular(TRY(place_of_resolved(path)), path);
}

Result<Fd> Sandbox::create_file(std::string_view path) const {
  const Place place = TRY(place_of(path));
  const auto create = [&] {
    return Fd(openat(place.folder, place.name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  };
  Fd file = create();
  if (!file && errno == EEXIST && unlinkat(place.folder, place.name.c_str(), 0) == 0) file = create();
  if (!file) return path_error(path);
  return file;
}

Result<> Sandbox::replace_file(std::string_view name, std::string_view content, mode_t mode,
                               std::string_view draft) const {
  const Place place = TRY(place_of(name));
  const Fd file = TRY(create_file(draft));
  fchmod(file.get(), mode);
  const std::string temporary(draft);
  const Result<> written = write_all(file.get(), content);
  if (written && renameat(fd(), temporary.c_str(), place.folder, place.name.c_str()) == 0) return {};
  const int error = written ? errno : written.error().code;
  unlinkat(fd(), temporary.c_str(), 0);
  return path_error(name, error);
}

Result<> Sandbox::make_folder(std::string_view path, mode_t mode) const {
  const Place place = TRY(place_of(path));
  const char* name = place.name.c_str();
  if (mkdirat(place.folder, name, 0700) != 0) {
    if (errno != EEXIST) return path_error(path);
    // A folder that is there keeps its mode: it may be the sandbox itself.
    if (open_subfolder(place.folder, place.name)) return {};
    if (unlinkat(place.folder, name, 0) != 0 || mkdirat(place.folder, name, 0700) != 0)
      return path_error(path);
  }
  const Fd folder(openat(place.folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!folder || fchmod(folder.get(), mode) != 0) return path_error(path);
  return {};
}

Result<> Sandbox::remove_file(std::string_view path) const {
  const Place place = TRY(place_of(path));
  if (unlinkat(place.folder, place.name.c_str(), 0) != 0 && errno != ENOENT) return path_error(path);
  return {};
}

Result<> Sandbox::set_mode(std::string_view path, mode_t mode) const {
  const Fd file = TRY(open_file(path));
  if (fchmod(file.get(), mode) != 0) return path_error(path);
  return {};
}

Sandbox::Disk Sandbox::disk() const {
  // A write can fail while a few blocks are left.
  constexpr std::int64_t kLeastFreeBytes = kMiB;
  struct statvfs disk {};
  if (fstatvfs(fd(), &disk) != 0 || disk.f_blocks == 0) return {};
  const auto free_bytes = static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize);
  return {static_cast<std::int64_t>(disk.f_blocks * disk.f_frsize), free_bytes,
          free_bytes < kLeastFreeBytes || (disk.f_files != 0 && disk.f_favail == 0)};
}

}  // namespace startd::job
