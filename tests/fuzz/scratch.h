// A temporary folder for one input.
#pragma once

#include <filesystem>

#include "tests/fuzz/target.h"

namespace startd::fuzz {

class Scratch {
 public:
  Scratch() { require(mkdtemp(path_.data()) != nullptr, "there is a temporary folder"); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::absolute(std::filesystem::temp_directory_path() / "fuzz-XXXXXX");
};

}  // namespace startd::fuzz
