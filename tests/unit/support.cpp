#include "tests/unit/support.h"

#include <cstdlib>
#include <filesystem>

#include "probes/base/files.h"

namespace startd::test {

std::string source_path(std::string_view relative) {
  return fmt::format("{}/{}", STARTD_SOURCE_DIR, relative);
}

std::optional<std::string> shared_path(std::string_view relative) {
  std::string path = source_path(fmt::format("../shared/{}", relative));
  if (std::filesystem::exists(path)) return path;
  WARN("SKIPPED: the optional test data " << path << " is absent");
  return std::nullopt;
}

TempDir::TempDir() : path_(std::filesystem::temp_directory_path() / "startd-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot create " + path_);
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::write(std::string_view relative, std::string_view content) const {
  const std::filesystem::path file = std::filesystem::path(path_) / relative;
  std::filesystem::create_directories(file.parent_path());
  must(replace_file(file, content, 0644));
  return file;
}

}  // namespace startd::test
