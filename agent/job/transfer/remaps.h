// Renaming rules as in TransferOutputRemaps: `name = new name; folder = https://host/path`.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace startd::job {

class Remaps {
 public:
  static constexpr int kMaxSteps = 128;

  // A backslash keeps the `=` in a name, or the `;` in a target, from ending it.
  explicit Remaps(std::string_view rules);

  // A rule for a folder covers what is in it, and a result is looked up again. Nothing if no rule applies or
  // the rules go round in a circle.
  std::optional<std::string> find(std::string_view name) const;

 private:
  std::optional<std::string> find(std::string_view name, int& steps_left) const;

  std::map<std::string, std::string, std::less<>> targets_;
};

}  // namespace startd::job
