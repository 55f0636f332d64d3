// Replaces the macro calls in a text, within the limits of limits.h.
//
// One Expander has one budget of work, shared by all its calls. It must not outlive its Config.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"
#include "probes/base/text.h"
#include "slots/config/config.h"
#include "slots/config/limits.h"
#include "slots/config/macro_call.h"

namespace startd::config {

// What expansions have asked for.
struct Usage {
  NameSet macros;
  std::set<std::string, std::less<>> variables;
  // Names without a definition or a default, each with the first macro that used it.
  std::map<std::string, std::string, LessNocase> undefined;
};

class Expander {
 public:
  explicit Expander(const Config& config, Usage* usage = nullptr) : config_(config), usage_(usage) {}

  Result<std::string> expand(std::string_view text);
  // Trimmed. Nothing if the name is not defined.
  Result<std::optional<std::string>> value_of(std::string_view name);
  // The text of a new definition of `name`, with the calls of that same name replaced and no others.
  Result<std::string> expand_self(std::string_view name, std::string_view text);

  // Defines one more macro, for this Expander only.
  void bind(const std::string& name, std::string value) { bound_[name] = {name, std::move(value)}; }
  void note_use(std::string_view name);
  Result<> spend(std::size_t work);
  bool is_exhausted() const { return work_left_ == 0; }

  // For the macro functions. The same place in the same macro always draws the same number.
  std::uint64_t draw_random();
  std::optional<std::string> variable(std::string_view name);

 private:
  struct Frame {
    std::string name;
    std::uint64_t draws = 0;
  };

  // Joins the text between the calls and what `replace` gives for each call.
  template <typename Replace>
  Result<std::string> substitute(std::string_view text, Replace replace);
  std::optional<Macro> look_up(std::string_view name);
  Result<std::string> expand_macro(const Macro& macro);
  Result<std::string> expand_call(const MacroCall& call);
  Result<std::string> expand_reference(std::string_view body);
  Result<std::string> expand_self_call(std::string_view name, const MacroCall& call);
  Error circular(std::string_view name) const;

  const Config& config_;
  Usage* usage_;
  std::map<std::string, Macro, LessNocase> bound_;
  std::vector<Frame> frames_ = {Frame{}};
  int depth_ = 0;
  std::size_t work_left_ = kMaxExpansionWork;
};

}  // namespace startd::config
