#include "probes/base/files.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "probes/base/text.h"

namespace startd {

Result<Fd> open_at(int dir, const std::string& path, int flags, mode_t mode) {
  Fd fd(openat(dir, path.c_str(), flags | O_CLOEXEC, mode));
  if (!fd) return fail_errno("cannot open {}", path);
  return fd;
}

Result<std::string> read_all(int fd, std::size_t limit) {
  std::string content;
  std::size_t size = 0;
  while (true) {
    if (size == content.size()) content.resize(std::min(std::max<std::size_t>(size * 2, 2048), limit) + 1);
    const ssize_t count = read(fd, content.data() + size, content.size() - size);
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fail_errno("cannot read");
    size += static_cast<std::size_t>(count);
    if (size > limit) return Error{"larger than " + format_size(static_cast<std::int64_t>(limit)), EFBIG};
  }
  content.resize(size);
  return content;
}

Result<> write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fail_errno("cannot write");
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  return {};
}

Result<std::string> read_file_at(int dir, const std::string& path, std::size_t limit) {
  const Fd fd = TRY(open_at(dir, path, O_RDONLY));
  return in_context(path, read_all(fd.get(), limit));
}

Result<std::string> read_file(const std::string& path, std::size_t limit) {
  return read_file_at(AT_FDCWD, path, limit);
}

Result<> write_file_at(int dir, const std::string& path, std::string_view content) {
  const Fd fd = TRY(open_at(dir, path, O_WRONLY | O_TRUNC));
  return in_context(path, write_all(fd.get(), content));
}

Result<> replace_file_at(int dir, const std::string& path, std::string_view content, mode_t mode) {
  const std::string draft = fmt::format("{}.{}.tmp", path, getpid());
  unlinkat(dir, draft.c_str(), 0);
  const Fd fd(openat(dir, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!fd) return fail_errno("cannot write {}", path);
  Result<> written = in_context(path, write_all(fd.get(), content));
  if (written && renameat(dir, draft.c_str(), dir, path.c_str()) != 0) {
    written = fail_errno("cannot replace {}", path);
  }
  if (!written) unlinkat(dir, draft.c_str(), 0);
  return written;
}

Result<> replace_file(const std::string& path, std::string_view content, mode_t mode) {
  return replace_file_at(AT_FDCWD, path, content, mode);
}

Result<> swap_in_at(int dir, const std::string& draft, const std::string& name) {
  if (renameat2(dir, draft.c_str(), dir, name.c_str(), RENAME_EXCHANGE) != 0 &&
      renameat(dir, draft.c_str(), dir, name.c_str()) != 0) {
    return fail_errno("cannot replace {}", name);
  }
  return {};
}

Result<std::vector<std::string>> list_folder_at(int dir, const std::string& path) {
  Fd fd = TRY(open_at(dir, path, O_RDONLY | O_DIRECTORY));
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(fdopendir(fd.get()), closedir);
  if (!folder) return fail_errno("cannot list {}", path);
  fd.release();
  std::vector<std::string> names;
  while (const dirent* entry = readdir(folder.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

Result<std::vector<std::string>> list_folder(const std::string& path) {
  return list_folder_at(AT_FDCWD, path);
}

Result<bool> make_folder(const std::string& path, mode_t mode) {
  int outcome = mkdir(path.c_str(), mode);
  const std::size_t slash = path.find_last_of('/', path.find_last_not_of('/'));
  if (outcome != 0 && errno == ENOENT && slash != std::string::npos && slash > 0) {
    TRY(make_folder(path.substr(0, slash), 0755));
    outcome = mkdir(path.c_str(), mode);
  }
  if (outcome != 0 && errno == EEXIST) return false;
  if (outcome != 0) return fail_errno("cannot create the folder {}", path);
  const Fd folder = TRY(open_at(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  if (fchmod(folder.get(), mode) != 0) return fail_errno("cannot set the mode of {}", path);
  return true;
}

}  // namespace startd
