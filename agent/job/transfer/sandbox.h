// A job's folder, used so that no name and no link leads outside it.
//
// Only resolve() follows links. Every other call takes a relative path without links or "..". A path that
// would leave the sandbox fails with EPERM.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/fd.h"
#include "probes/base/result.h"

namespace startd::job {

inline constexpr std::size_t kMaxPathBytes = 4096;
inline constexpr std::size_t kMaxFolderDepth = 256;
inline constexpr int kMaxLinksFollowed = 40;

class Sandbox {
 public:
  struct Entry {
    std::string path;  // relative, without links; empty for the sandbox itself
    struct stat status {};
    bool is_link = false;  // the last part of the name that was asked for
  };

  // `path` is absolute. The second form takes the working folder, and `path` as the name jobs know it by.
  static Result<Sandbox> open(const std::string& path);
  static Result<Sandbox> open_working_folder(const std::string& path);

  std::string absolute(std::string_view path) const;

  // The name may be absolute, and may hold ".." and links, as long as each step stays inside.
  Result<Entry> resolve(std::string_view name) const;
  Result<std::vector<std::string>> list(std::string_view folder) const;
  // Fails for anything but a regular file, and never waits for a named pipe.
  Result<Fd> open_file(std::string_view path) const;

  // Takes the place of any file or link of that name.
  Result<Fd> create_file(std::string_view path) const;
  // Readers see the old content or the new.
  Result<> replace_file(std::string_view name, std::string_view content) const;
  Result<> make_folder(std::string_view path, mode_t mode) const;
  // Succeeds if there is no such file, as long as its folder exists.
  Result<> remove_file(std::string_view path) const;
  Result<> set_mode(std::string_view path, mode_t mode) const;

  bool is_disk_full() const;
  int fd() const { return root_.get(); }

 private:
  struct Place;

  Sandbox(Fd root, std::string path) : root_(std::move(root)), path_(std::move(path)) {}
  Result<Place> place_of(std::string_view path) const;
  // The part of an absolute path below the sandbox.
  Result<std::string> relative_part(std::string_view path) const;

  Fd root_;
  std::string path_;
};

// Where replace_file() writes first.
inline constexpr std::string_view kReplacementFile = ".update.ad.tmp";

}  // namespace startd::job
