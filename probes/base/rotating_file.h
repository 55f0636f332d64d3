// A file that lines are appended to. When it is full it becomes NAME.old, replacing the one before.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "probes/base/fd.h"
#include "probes/base/result.h"

namespace startd {

class RotatingFile {
 public:
  // Each new file starts with `header`. A limit of 0 is no limit.
  RotatingFile(std::string path, std::int64_t max_bytes, std::string header = {})
      : path_(std::move(path)), max_bytes_(max_bytes), header_(std::move(header)) {}

  Result<> append(std::string_view lines);

 private:
  Result<> open();

  std::string path_;
  std::int64_t max_bytes_;
  std::string header_;
  Fd file_;
  std::int64_t size_ = 0;
};

}  // namespace startd
