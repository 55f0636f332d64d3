// The named maps that `userMap()` consults: CLASSAD_USER_MAPFILE_<name> and CLASSAD_USER_MAPDATA_<name>.
#pragma once

#include <functional>
#include <map>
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
  using TextSource = std::function<Result<std::string>(const std::string& name)>;

  // The maps in CLASSAD_USER_MAP_NAMES. `knob` gives an expanded value, which is empty if it is not set, and
  // `file` the content at a path.
  static Result<UserMaps> load(const TextSource& knob, const TextSource& file);

  // Each line is `* KEY RESULT`. A key is a word, a "quoted string" or a /pattern/, perhaps followed by `i`;
  // the result of a pattern may use \1 to \9. A failure starts with "line N: ".
  Result<> add(std::string_view name, std::string_view text);

  // The result of the first line that fits. "map.method" picks the lines that start with that method.
  std::optional<std::string> find(std::string_view name, std::string_view user, Evaluator& evaluator) const;

 private:
  struct Rule {
    std::string method;
    std::string key;
    std::optional<std::string> pattern_options;  // set if the key is a pattern
    std::string result;
  };

  static Result<Rule> parse_rule(std::string_view line);

  std::map<std::string, std::vector<Rule>, LessNocase> maps_;
};

}  // namespace startd::classad
