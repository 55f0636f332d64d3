// The macro table that HTCondor's configuration language produces: every name with its text and origin.
//
// A Config is a plain value. It remembers the environment variables and the random seed that its macros
// need, so a look-up gives the same answer every time, also in another process after decode(encode()).
// Names ignore letter case, and STARTD.NAME hides NAME.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "probes/base/arguments.h"
#include "probes/base/result.h"
#include "probes/base/text.h"

namespace startd::config {

struct Origin {
  enum class Kind { built_in, detected, file, environment, command_line, remote };

  Kind kind = Kind::built_in;
  std::string file;
  int line = 0;
  std::string used_template;  // such as "FEATURE:GPUs", where a `use` line made the definition

  // By an administrator, rather than by a default or by detection.
  bool is_set() const { return kind != Kind::built_in && kind != Kind::detected; }
  // "/etc/condor/condor_config:12", "-D option", "default"
  std::string describe() const;
};

struct Macro {
  std::string name;  // as first spelled, with any prefix
  std::string raw;   // before expansion
  Origin origin;
};

// Something to tell the administrator.
struct Finding {
  enum class Severity { note, warning, error };
  enum class Kind {
    other,
    typo,
    old_name,
    not_honoured,
    turns_away,  // a restriction on jobs that we cannot honour: those jobs do not start here
    unsafe,      // a security or isolation setting that we cannot honour: the daemon must not start
  };

  Severity severity = Severity::error;
  Kind kind = Kind::other;
  Origin origin;
  std::string message;

  // "file:12: warning: message". Without the place if the origin is not set.
  std::string describe() const;
  // The same without the severity: "file:12: message".
  std::string placed_message() const;
};

using NameSet = std::set<std::string, LessNocase>;

// A detected macro whose text is slow to find, and so is asked for only once it is used.
class LateMacro {
 public:
  LateMacro(std::string name, std::function<std::string()> find_text)
      : macro_{std::move(name), {}, {Origin::Kind::detected}}, find_text_(std::move(find_text)) {}

  const std::string& name() const { return macro_.name; }
  // Null if the text is empty.
  const Macro* get() const;

 private:
  mutable Macro macro_;
  mutable std::function<std::string()> find_text_;  // empty once it has answered
};

// What a name stands for when nothing defines it. The language has no such names of its own.
struct Defaults {
  std::optional<Macro> (*find)(std::string_view name) = [](std::string_view) {
    return std::optional<Macro>();
  };
  std::vector<std::string_view> (*names)() = [] { return std::vector<std::string_view>(); };
};

class Config {
 public:
  // The definition in force, which may be a default.
  std::optional<Macro> find(std::string_view name) const;
  // The same without the defaults; null if there is none.
  const Macro* find_defined(std::string_view name) const;
  // The same without the late macros either.
  const Macro* find_stored(std::string_view name) const;
  Origin origin_of(std::string_view name) const;
  // The expanded, trimmed value; empty if the name is not defined.
  Result<std::string> value(std::string_view name) const;
  // Expands the macros in any text.
  Result<std::string> expand(std::string_view text) const;
  // Whether an administrator gave the name a value that is not empty.
  bool is_set(std::string_view name) const;
  // Every name that find() knows, sorted.
  std::vector<std::string> names() const;

  // What files, the environment and detection defined; no defaults and no late macros.
  const std::map<std::string, Macro, LessNocase>& macros() const { return macros_; }
  const std::vector<LateMacro>& late_macros() const { return late_macros_; }
  // The files and commands that were read, in order.
  const std::vector<std::string>& files() const { return files_; }
  // Whether a macro, a condition or an include refers to the name.
  bool is_referenced(std::string_view name) const { return referenced_.contains(name); }
  // From `warning :` lines and from doubtful syntax.
  const std::vector<Finding>& warnings() const { return warnings_; }

  // As a daemon with this name sees it: <daemon>.NAME is in force, and <hidden>.NAME is not.
  Config seen_by(std::string_view daemon, std::string_view hidden = {}) const;

  std::string encode() const;
  static Result<Config> decode(std::string_view bytes, const Defaults& defaults);

 private:
  friend class Expander;
  friend class Reader;

  const Macro* find_late(std::string_view name) const;

  Defaults defaults_;
  std::map<std::string, Macro, LessNocase> macros_;
  std::vector<LateMacro> late_macros_;
  std::vector<std::string> files_;
  NameSet referenced_;
  std::vector<Finding> warnings_;
  Environment environment_;
  std::uint64_t random_seed_ = 0;
};

}  // namespace startd::config
