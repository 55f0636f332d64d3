#include "probes/base/rotating_file.h"

#include <unistd.h>

#include <cstdio>

#include "probes/base/files.h"

namespace startd {

Result<> RotatingFile::open() {
  file_ = TRY(open_at(AT_FDCWD, path_, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW, 0644));
  size_ = lseek(file_.get(), 0, SEEK_END);
  char last = '\n';
  // A full disk may have cut the last line short.
  const bool is_cut = size_ > 0 && pread(file_.get(), &last, 1, size_ - 1) == 1 && last != '\n';
  return write_all(file_.get(), size_ == 0 ? header_ : is_cut ? "\n" : "");
}

Result<> RotatingFile::append(std::string_view lines) {
  if (!file_) TRY(open());
  if (max_bytes_ > 0 && size_ > 0 && size_ + std::ssize(lines) > max_bytes_) {
    (void)std::rename(path_.c_str(), (path_ + ".old").c_str());
    TRY(open());
  }
  size_ += std::ssize(lines);
  Result<> written = in_context(path_, write_all(file_.get(), lines));
  if (!written) file_.reset();
  return written;
}

}  // namespace startd
