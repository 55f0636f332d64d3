// A job's folder, used so that nothing is written outside it, and nothing read that the job could not read.
//
// Only resolve() follows links. The process must have the job's identity and mounts, for the kernel to judge
// what lies outside. Unless it says otherwise, a call takes a relative path without links or "..", and fails
// with EPERM for one that would leave the sandbox.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/guard/container_spec.h"
#include "probes/base/fd.h"
#include "probes/base/result.h"

namespace startd::job {

inline constexpr std::size_t kMaxPathBytes = 4096;
inline constexpr std::size_t kMaxFolderDepth = 256;
inline constexpr std::string_view kReplacementFile = ".update.ad.tmp";

class Sandbox {
 public:
  struct Entry {
    std::string path;  // without links: absolute if outside, and empty for the sandbox itself
    struct stat status {};
    bool is_link = false;  // the last part of the name that was asked for
  };

  // `path` is absolute.
  static Result<Sandbox> open(const std::string& path);
  // Also makes it the working folder. With `unlock`, first undoes a chmod by which the job has shut itself
  // out.
  static Result<Sandbox> enter(const std::string& path, bool unlock);

  std::string absolute(std::string_view path) const;
  // The same without any link that EXECUTE's own path may have.
  std::string real(std::string_view path) const;

  // The name may be absolute, and may hold ".." and links.
  Result<Entry> resolve(std::string_view name) const;
  // Whatever container the job has.
  Result<Entry> resolve_on_host(std::string_view name) const { return resolve_in(std::nullopt, name); }
  // These two take an Entry's path.
  Result<std::vector<std::string>> list(std::string_view folder) const;
  Result<Fd> open_resolved(std::string_view path) const;
  // 0 if there is no such file. Takes what resolve() takes.
  std::int64_t size_of(std::string_view name) const;
  // Everything inside that can be seen, each folder before its contents. Follows no link.
  void walk(const std::function<void(const std::string& path, const struct stat&)>& visit) const;
  // Fails for anything but a regular file, and never waits for a named pipe.
  Result<Fd> open_file(std::string_view path) const;

  // Takes the place of any file or link of that name.
  Result<Fd> create_file(std::string_view path) const;
  // Readers see the old content or the new. Writers that may run at once need different drafts.
  Result<> replace_file(std::string_view name, std::string_view content, mode_t mode = 0644,
                        std::string_view draft = kReplacementFile) const;
  Result<> make_folder(std::string_view path, mode_t mode) const;
  // Succeeds if there is no such file, as long as its folder exists.
  Result<> remove_file(std::string_view path) const;
  Result<> set_mode(std::string_view path, mode_t mode) const;

  struct Disk {
    std::int64_t bytes = 0;  // 0 if unknown
    std::int64_t free_bytes = INT64_MAX;
    bool is_full = false;
  };
  Disk disk() const;
  int fd() const { return root_.get(); }

 private:
  struct Place;

  Sandbox(Fd root, std::string path) : root_(std::move(root)), path_(std::move(path)) {}
  Result<Entry> resolve_in(const std::optional<guard::ContainerView>& view, std::string_view name) const;
  Result<Place> place_of(std::string_view path) const;
  Result<Place> place_of_resolved(std::string_view path) const;
  static Result<Place> descend(Place from, std::string_view path);
  static Result<Fd> open_regular(const Place& place, std::string_view path);

  Fd root_;
  std::string path_;
  mutable std::string real_path_;  // found when first needed
};

}  // namespace startd::job
