#include "agent/job/transfer/sandbox.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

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

Result<std::string> link_target(int folder, const std::string& name) {
  std::array<char, kMaxPathBytes> target;
  const ssize_t size = readlinkat(folder, name.c_str(), target.data(), target.size());
  if (size < 0) return path_error(name);
  return std::string(target.data(), size);
}

// What follows `folder` in `path`, if it starts that way.
std::optional<std::string> path_below(std::string_view folder, const std::vector<std::string>& path) {
  const std::vector<std::string> prefix = path_components(folder);
  const auto [missing, rest] = std::mismatch(prefix.begin(), prefix.end(), path.begin(), path.end());
  if (missing != prefix.end()) return std::nullopt;
  return join({rest, path.end()}, "/");
}

// The folders entered so far on the way down from the sandbox.
class Descent {
 public:
  explicit Descent(int root) : root_(root) {}

  int folder() const { return folders_.empty() ? root_ : folders_.back().get(); }
  std::string path() const { return join(names_, "/"); }
  bool is_at_root() const { return names_.empty(); }

  // Gives an errno.
  int enter(const std::string& name) {
    if (names_.size() == kMaxFolderDepth) return ENAMETOOLONG;
    Fd next = open_subfolder(folder(), name);
    if (!next) return errno;
    folders_.push_back(std::move(next));
    names_.push_back(name);
    return 0;
  }

  void leave() {
    folders_.pop_back();
    names_.pop_back();
  }

 private:
  int root_;
  std::vector<Fd> folders_;
  std::vector<std::string> names_;
};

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

Result<Sandbox> Sandbox::open_working_folder(const std::string& path) {
  return Sandbox(TRY(in_context(path, open_at(AT_FDCWD, ".", O_PATH | O_DIRECTORY))), path);
}

std::string Sandbox::absolute(std::string_view path) const { return join_path(path_, path); }

Result<std::string> Sandbox::relative_part(std::string_view path) const {
  if (!path.starts_with('/')) return std::string(path);
  const std::vector<std::string> components = path_components(path);
  if (auto rest = path_below(path_, components)) return *rest;
  // EXECUTE may itself be a link, which `pwd` in a job resolves.
  std::array<char, PATH_MAX> real;
  if (realpath(path_.c_str(), real.data()) != nullptr) {
    if (auto rest = path_below(real.data(), components)) return *rest;
  }
  return leaves_sandbox(path);
}

Result<Sandbox::Entry> Sandbox::resolve(std::string_view name) const {
  TRY(check_path_text(name));
  Descent descent(fd());
  std::vector<std::string> ahead;  // the next component is the last
  const auto go_along = [&](std::string_view path) -> Result<> {
    const Result<std::string> relative = relative_part(path);
    if (!relative) return leaves_sandbox(name);
    if (path.starts_with('/')) descent = Descent(fd());
    const std::vector<std::string> components = path_components(*relative);
    ahead.insert(ahead.end(), components.rbegin(), components.rend());
    return {};
  };
  TRY(go_along(name));

  Entry entry;
  for (int links = 0; !ahead.empty();) {
    const std::string component = std::move(ahead.back());
    ahead.pop_back();
    if (component == "..") {
      if (descent.is_at_root()) return leaves_sandbox(name);
      descent.leave();
    } else if (fstatat(descent.folder(), component.c_str(), &entry.status, AT_SYMLINK_NOFOLLOW) != 0) {
      return path_error(name);
    } else if (S_ISLNK(entry.status.st_mode)) {
      if (++links > kMaxLinksFollowed) return path_error(name, ELOOP);
      entry.is_link |= ahead.empty();
      TRY(go_along(TRY(link_target(descent.folder(), component))));
    } else if (ahead.empty()) {
      entry.path = join_path(descent.path(), component);
      return entry;
    } else if (const int error = descent.enter(component)) {
      return path_error(name, error);
    }
  }
  if (fstat(descent.folder(), &entry.status) != 0) return path_error(name);
  entry.path = descent.path();
  return entry;
}

Result<Sandbox::Place> Sandbox::place_of(std::string_view path) const {
  TRY(check_path_text(path));
  std::vector<std::string> components = path_components(path);
  if (path.starts_with('/') || std::count(components.begin(), components.end(), "..") != 0) {
    return leaves_sandbox(path);
  }
  if (components.size() > kMaxFolderDepth) return path_error(path, ENAMETOOLONG);
  if (components.empty()) return Place{Fd(), fd(), "."};

  Place place{Fd(), fd(), std::move(components.back())};
  components.pop_back();
  for (const std::string& component : components) {
    place.owned = open_subfolder(place.folder, component);
    if (!place.owned) return path_error(path);
    place.folder = place.owned.get();
  }
  return place;
}

Result<std::vector<std::string>> Sandbox::list(std::string_view folder) const {
  const Place place = TRY(place_of(folder));
  const Fd opened = open_subfolder(place.folder, place.name);
  if (!opened) return path_error(folder);
  Result<std::vector<std::string>> names = list_folder_at(opened.get(), ".");
  if (!names) return path_error(absolute(folder), names.error().code);
  return names;
}

Result<Fd> Sandbox::open_file(std::string_view path) const {
  const Place place = TRY(place_of(path));
  Fd file(
      openat(place.folder, place.name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) return path_error(path);
  if (S_ISDIR(status.st_mode)) return path_error(path, EISDIR);
  if (!S_ISREG(status.st_mode)) return Error{printable(path) + ": not a regular file", EINVAL};
  return file;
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

Result<> Sandbox::replace_file(std::string_view name, std::string_view content) const {
  const Place place = TRY(place_of(name));
  const Fd file = TRY(create_file(kReplacementFile));
  fchmod(file.get(), 0644);
  const std::string temporary(kReplacementFile);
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

bool Sandbox::is_disk_full() const {
  // A write can fail while a few blocks are left.
  constexpr std::uint64_t kLeastFreeBytes = kMiB;
  struct statvfs disk {};
  if (fstatvfs(fd(), &disk) != 0 || disk.f_blocks == 0) return false;
  return disk.f_bavail * disk.f_frsize < kLeastFreeBytes || (disk.f_files != 0 && disk.f_favail == 0);
}

}  // namespace startd::job
