#include "agent/pool/auth/identity_map.h"

#include <algorithm>
#include <utility>

#include "probes/base/text.h"
#include "slots/classad/evaluator.h"

namespace startd::wire {

std::vector<std::string> IdentityMap::read(std::string_view text, bool has_plain_keys,
                                           const Include& include) {
  keys_are_patterns_ = !has_plain_keys;
  take_file(text, "CERTIFICATE_MAPFILE", include);
  return std::exchange(problems_, {});
}

void IdentityMap::take_file(std::string_view text, const std::string& name, const Include& include) {
  int number = 0;
  for (const std::string_view line : split_lines(without_byte_order_mark(text))) {
    ++number;
    if (const Result<> taken = take_line(trim(line), include); !taken)
      problems_.push_back(fmt::format("{}, line {}: {}", name, number, taken.error().message));
  }
}

Result<> IdentityMap::take_line(std::string_view text, const Include& include) {
  if (text.empty() || text.starts_with('#')) return {};
  const auto unquoted = [](std::string_view word) {
    return word.size() > 1 && word.starts_with('"') && word.ends_with('"') ? word.substr(1, word.size() - 2)
                                                                           : word;
  };
  const std::string_view first = text.substr(0, text.find_first_of(kWhitespace));
  if (first == "@include") {
    if (!include) return fail("an included file cannot include another");
    const std::string path(unquoted(trim(text.substr(first.size()))));
    if (path.empty()) return fail("@include names no file");
    take_file(TRY(include(path)), printable(path), {});
    return {};
  }
  Line line{to_upper(unquoted(first))};
  if (const Result<> parsed = line.rule.add("", text, keys_are_patterns_); !parsed)
    return Error{parsed.error().message.substr(std::string_view("line 1: ").size())};
  lines_.push_back(std::move(line));
  return {};
}

bool IdentityMap::has_lines_for(std::string_view method) const {
  return std::ranges::find(lines_, method, &Line::method) != lines_.end();
}

std::optional<std::string> IdentityMap::user_for(std::string_view method, std::string_view name,
                                                 std::string_view uid_domain) const {
  // To a pattern, a name that ends in a line break is as good as the one without.
  if (name.empty() || name.size() > kMaxProvedNameBytes || name.find('\n') != std::string_view::npos)
    return std::nullopt;
  const std::string of_method = fmt::format(".{}", method);
  std::optional<std::string> user;
  for (auto line = lines_.begin(); line != lines_.end() && !user; ++line) {
    if (line->method != method) continue;
    classad::Evaluator evaluator(nullptr, nullptr, {});
    user = line->rule.find(of_method, name, evaluator);
  }
  // Such a line leaves the decision to a program, which we do not run.
  if (!user || user->empty() || user->starts_with("PLUGIN:")) return std::nullopt;
  if (user->find('@') == std::string::npos) *user += fmt::format("@{}", uid_domain);
  return user;
}

std::vector<std::string> KerberosNames::read_realms(std::string_view text) {
  std::vector<std::string> problems;
  domains.emplace();
  int number = 0;
  for (const std::string_view line : split_lines(without_byte_order_mark(text))) {
    ++number;
    const std::vector<std::string> words = split(line, "= \t\r");
    if (words.empty() || words[0].starts_with('#')) continue;
    if (words.size() < 2) {
      problems.push_back(fmt::format("KERBEROS_MAP_FILE, line {}: expected REALM = domain", number));
    } else {
      (*domains)[words[0]] = words[1];
    }
  }
  return problems;
}

Result<std::string> KerberosNames::user_for(std::string_view principal) const {
  const std::size_t at = principal.rfind('@');
  // A realm has no need of escapes, and with one that '@' may not be where the realm starts.
  if (principal.size() > kMaxProvedNameBytes || at == std::string_view::npos || at == 0 ||
      principal[at - 1] == '\\' || principal.starts_with("WELLKNOWN/")) {
    return fail("'{}' is no user's principal", printable(principal.substr(0, kMaxProvedNameBytes)));
  }
  std::string user(principal.substr(0, std::min(at, principal.find('/'))));
  if (user == service || (principal == own_principal && !daemon_user.empty()))
    user = daemon_user.empty() ? "condor" : daemon_user;
  const std::string_view realm = principal.substr(at + 1);
  if (!domains) return fmt::format("{}@{}", user, realm);
  const auto known = domains->find(realm);
  if (known == domains->end())
    return fail("KERBEROS_MAP_FILE has no line for the realm {}", printable(realm));
  return fmt::format("{}@{}", user, known->second);
}

}  // namespace startd::wire
