// What every unit test includes: Catch2 in version 2 or 3, and helpers for results and files.
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "probes/base/result.h"

namespace startd::test {

// The value of a result; a failure ends the test case with its message.
template <typename T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

// The message of a result that has to be a failure.
template <typename T>
std::string error_of(const Result<T>& result) {
  if (result) throw std::runtime_error("expected a failure");
  return result.error().message;
}

// A path below the project's root.
std::string source_path(std::string_view relative);

// A path in the optional `shared` folder beside the project. If it is absent, reports the test as skipped.
std::optional<std::string> shared_path(std::string_view relative);

// A temporary folder, removed with its contents.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::string& path() const { return path_; }
  // Writes a file and any folders above it, and returns its full path.
  std::string write(std::string_view relative, std::string_view content) const;

 private:
  std::string path_;
};

}  // namespace startd::test
