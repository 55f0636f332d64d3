// Finds the name that a misspelt one most likely stands for.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace startd::config {

class Speller {
 public:
  explicit Speller(std::string_view written);

  void consider(std::string_view candidate);
  // The closest candidate, the first among equals, if a slip of the hand explains the difference.
  const std::optional<std::string>& best() const { return best_; }
  // "; did you mean X?", or nothing.
  std::string hint() const;

 private:
  std::string written_;
  std::size_t tolerated_;
  std::optional<std::string> best_;
};

}  // namespace startd::config
