// Whole-file input and output. Every failure names the path. `dir` is an open folder, as for openat().
#pragma once

#include <fcntl.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/fd.h"
#include "probes/base/result.h"

namespace startd {

inline constexpr std::size_t kMaxFileBytes = std::size_t{64} << 20;

// openat() with O_CLOEXEC.
Result<Fd> open_at(int dir, const std::string& path, int flags, mode_t mode = 0);

// Reads to the end of the input. More than `limit` bytes is a failure.
Result<std::string> read_all(int fd, std::size_t limit = kMaxFileBytes);
Result<> write_all(int fd, std::string_view bytes);

Result<std::string> read_file_at(int dir, const std::string& path, std::size_t limit = kMaxFileBytes);
Result<std::string> read_file(const std::string& path, std::size_t limit = kMaxFileBytes);

// Writes to a file that exists, such as one of the kernel's.
Result<> write_file_at(int dir, const std::string& path, std::string_view content);

// Readers see the old content or the new, never a mixture. Not synced to the disk.
Result<> replace_file_at(int dir, const std::string& path, std::string_view content, mode_t mode);
Result<> replace_file(const std::string& path, std::string_view content, mode_t mode);

// Gives the file `draft` the name `name` in one step. A file that had this name may get the draft's. Unlike a
// plain rename, this does not make ext4 write the file to the disk first, which takes milliseconds.
Result<> swap_in_at(int dir, const std::string& draft, const std::string& name);

// The names in a folder, sorted.
Result<std::vector<std::string>> list_folder_at(int dir, const std::string& path);
Result<std::vector<std::string>> list_folder(const std::string& path);

// Creates a folder with exactly this mode, and any missing parents with 0755. False if it was there.
Result<bool> make_folder(const std::string& path, mode_t mode);

}  // namespace startd
