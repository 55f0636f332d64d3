// Facts about users, which the site has to provide or permit; see EvalOptions.
#include <pwd.h>

#include "slots/classad/functions.h"
#include "slots/classad/user_maps.h"

namespace startd::classad {
namespace {

std::optional<std::string> home_of(const std::string& user, Evaluator& evaluator) {
  // The answer may come over the network, so an evaluation gets few of them.
  if (!evaluator.options().enable_user_home || !evaluator.spend(kMaxEvaluationSteps / 20))
    return std::nullopt;
  std::vector<char> buffer(16 * kKiB);
  passwd entry{};
  passwd* found = nullptr;
  getpwnam_r(user.c_str(), &entry, buffer.data(), buffer.size(), &found);
  return found && found->pw_dir ? std::optional<std::string>(found->pw_dir) : std::nullopt;
}

Value user_home(const Call& call) {
  if (auto home = call[0].text() ? home_of(*call[0].text(), call.evaluator) : std::nullopt)
    return *std::move(home);
  if (!call.text_or(1, "").empty()) return call[1];
  return call[0].text() || call[0].is_undefined() ? Value() : Value::error();
}

// userMap(map, user [, preferred [, fallback]])
Value map_user(const Call& call) {
  if (call[0].is_error() || call[1].is_error()) return Value::error();
  const std::shared_ptr<const UserMaps> in_force = UserMaps::in_force();
  const UserMaps* given = call.evaluator.options().user_maps;
  const UserMaps* maps = given ? given : in_force.get();
  const auto mapped = maps && call[0].text() && call[1].text()
                          ? maps->find(*call[0].text(), *call[1].text(), call.evaluator)
                          : std::nullopt;
  if (mapped && call.size() == 2) return *mapped;
  const std::vector<std::string> groups = call.split(mapped.value_or(""), ",");
  if (groups.empty()) return call.size() == 4 ? call[3] : Value();
  for (const std::string& group : groups) {
    if (equals_nocase(group, call.text_or(2, ""))) return group;
  }
  return groups[0];
}

constexpr Function kUserFunctions[] = {
    {"userHome", 1, 2, Arguments::evaluated, user_home},
    {"userMap", 2, 4, Arguments::evaluated, map_user},
};

}  // namespace

std::span<const Function> user_functions() { return kUserFunctions; }

}  // namespace startd::classad
