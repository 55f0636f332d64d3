#include "slots/classad/user_maps.h"

#include <mutex>

#include "slots/classad/evaluator.h"
#include "slots/classad/regex.h"

namespace startd::classad {
namespace {

std::string take_word(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find_first_of(kWhitespace));
  line.remove_prefix(word.size());
  return std::string(word);
}

// Takes the text between the first character and its next unescaped occurrence.
Result<std::string> take_enclosed(std::string_view& line) {
  const char mark = line[0];
  std::string text;
  for (std::size_t i = 1; i < line.size(); ++i) {
    if (line[i] == mark) {
      line.remove_prefix(i + 1);
      return text;
    }
    if (line[i] == '\\' && i + 1 < line.size() && line[++i] != mark && line[i] != '\\') text += '\\';
    text += line[i];
  }
  return fail("a {} is not closed", mark);
}

Result<std::string> take_map_field(std::string_view& line) {
  line = trim(line);
  if (line.empty()) return fail("expected a method, a key and a result, as in: * alice physics");
  if (line[0] == '"') return take_enclosed(line);
  return take_word(line);
}

// A reconfiguration evaluates knobs on another thread.
std::mutex in_force_mutex;
std::shared_ptr<const UserMaps> maps_in_force;

}  // namespace

void UserMaps::put_in_force(UserMaps maps) {
  const std::scoped_lock lock(in_force_mutex);
  maps_in_force = std::make_shared<const UserMaps>(std::move(maps));
}

std::shared_ptr<const UserMaps> UserMaps::in_force() {
  const std::scoped_lock lock(in_force_mutex);
  return maps_in_force;
}

Result<UserMaps::Rule> UserMaps::parse_rule(std::string_view line, bool key_is_pattern) {
  Rule rule;
  rule.method = TRY(take_map_field(line));
  if (rule.method == "@include") return fail("@include is not supported; put its lines here");
  line = trim(line);
  if (key_is_pattern || line.starts_with('/')) {
    rule.key = TRY(key_is_pattern ? take_map_field(line) : take_enclosed(line));
    rule.pattern_options = key_is_pattern ? "" : take_word(line);
    Evaluator evaluator(nullptr, nullptr, {});
    if (!Regex::compile(rule.key, *rule.pattern_options, evaluator)) {
      return fail("/{}/ is not a regular expression", printable(rule.key));
    }
  } else {
    rule.key = TRY(take_map_field(line));
  }
  rule.result = TRY(take_map_field(line));
  return rule;
}

Result<> UserMaps::add(std::string_view name, std::string_view text, bool keys_are_patterns) {
  std::vector<Rule> rules;
  int number = 0;
  for (const std::string_view line : split_lines(without_byte_order_mark(text))) {
    ++number;
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    rules.push_back(TRY(in_context(fmt::format("line {}", number), parse_rule(line, keys_are_patterns))));
  }
  maps_[std::string(name)] = std::move(rules);
  return {};
}

std::optional<std::string> UserMaps::find(std::string_view name, std::string_view user,
                                          Evaluator& evaluator) const {
  const std::size_t dot = name.find('.');
  const std::string_view method = dot == std::string_view::npos ? "*" : name.substr(dot + 1);
  const auto map = maps_.find(name.substr(0, dot));
  if (map == maps_.end() || !evaluator.spend(map->second.size())) return std::nullopt;
  for (const Rule& rule : map->second) {
    if (!equals_nocase(rule.method, method)) continue;
    if (!rule.pattern_options) {
      if (rule.key == user) return rule.result;
      continue;
    }
    auto regex = Regex::compile(rule.key, *rule.pattern_options, evaluator);
    std::string result;
    if (regex && regex->search(user) == Regex::Outcome::found && regex->expand(rule.result, result))
      return result;
  }
  return std::nullopt;
}

}  // namespace startd::classad
