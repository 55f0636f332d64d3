// The value of a command's --svg.
#pragma once

#include <unistd.h>

#include <string>
#include <string_view>

#include "probes/base/files.h"

namespace startd::cli {

// "-" is standard output.
inline Result<> write_svg(const std::string& path, std::string_view picture) {
  if (path == "-") return write_all(STDOUT_FILENO, picture);
  const Fd file = TRY(open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, 0666));
  return in_context(path, write_all(file.get(), picture));
}

}  // namespace startd::cli
