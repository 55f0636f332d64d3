// The named maps that `userMap()` consults.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"
#include "probes/base/text.h"

namespace startd::classad {

class Evaluator;

class UserMaps {
 public:
  // The process's own maps, for each evaluation that names none: any expression of a site may call for them.
  static void put_in_force(UserMaps maps);
  static std::shared_ptr<const UserMaps> in_force();  // null until then

  // Each line is `* KEY RESULT`. A key is a word, a "quoted string" or a /pattern/, perhaps followed by `i`;
  // the result of a pattern may use \1 to \9. A failure starts with "line N: ".
  // With `keys_are_patterns`, each is one, and has no slashes around it.
  Result<> add(std::string_view name, std::string_view text, bool keys_are_patterns = false);

  // The result of the first line that fits. "map.method" picks the lines that start with that method.
  std::optional<std::string> find(std::string_view name, std::string_view user, Evaluator& evaluator) const;

 private:
  struct Rule {
    std::string method;
    std::string key;
    std::optional<std::string> pattern_options;  // set if the key is a pattern
    std::string result;
  };

  static Result<Rule> parse_rule(std::string_view line, bool key_is_pattern);

  std::map<std::string, std::vector<Rule>, LessNocase> maps_;
};

}  // namespace startd::classad
