#include "agent/guard/open_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <set>

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::guard {
namespace {

// Unlike stat(), this does not ask the file's file system, which may hang.
bool leads_to_deleted_file(const std::string& link) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = readlink(link.c_str(), target.data(), target.size());
  return size < 0 ? errno == ENAMETOOLONG : std::string_view(target.data(), size).ends_with(" (deleted)");
}

}  // namespace

Room deleted_files_of(const std::vector<pid_t>& processes, dev_t device) {
  Room room;
  std::set<ino_t> seen;
  for (const pid_t pid : processes) {
    for (const char* kind : {"fd", "map_files"}) {
      const std::string folder = fmt::format("/proc/{}/{}/", pid, kind);
      for (const std::string& name : list_folder(folder).value_or({})) {
        const std::string link = folder + name;
        struct stat info {};
        if (!leads_to_deleted_file(link) || stat(link.c_str(), &info) != 0) continue;
        if (info.st_nlink > 0 || info.st_dev != device || !seen.insert(info.st_ino).second) continue;
        room.bytes += info.st_blocks * S_BLKSIZE;
        ++room.inodes;
      }
    }
  }
  return room;
}

bool open_files_run_short() {
  const Result<std::string> text = read_file("/proc/sys/fs/file-nr");
  const std::vector<std::string> words = split(text.value_or(""), kWhitespace);
  return words.size() == 3 && parse_integer(words[0]).value_or(0) > parse_integer(words[2]).value_or(0) / 2;
}

std::int64_t count_descriptors(const std::vector<pid_t>& processes) {
  std::int64_t count = 0;
  for (const pid_t pid : processes)
    count += std::ssize(list_folder(fmt::format("/proc/{}/fd", pid)).value_or({}));
  return count;
}

}  // namespace startd::guard
