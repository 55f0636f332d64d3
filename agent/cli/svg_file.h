// The value of a command's --svg.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <string>
#include <string_view>

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::cli {

inline bool holds_other_than_svg(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const Result<Fd> file = open_at(AT_FDCWD, path, O_RDONLY);
  std::array<char, 4096> buffer{};
  const ssize_t count = file ? read(file->get(), buffer.data(), buffer.size()) : 0;
  if (count <= 0) return false;
  const std::string_view start =
      trim(without_byte_order_mark({buffer.data(), static_cast<std::size_t>(count)}));
  return !start.empty() && (!start.starts_with('<') || start.find("<svg") == std::string_view::npos);
}

// "-" is standard output. Replaces only a picture: anything else may be the input, also through a pipe.
inline Result<> write_svg(const std::string& path, std::string_view picture) {
  if (path == "-") return write_all(STDOUT_FILENO, picture);
  if (holds_other_than_svg(path))
    return fail("--svg would overwrite {}, which is no SVG picture; name another file", path);
  const Fd file = TRY(open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, 0666));
  return in_context(path, write_all(file.get(), picture));
}

}  // namespace startd::cli
