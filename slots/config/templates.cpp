#include "slots/config/templates.h"

#include <algorithm>

#include "probes/base/text.h"
#include "slots/config/macro_call.h"
#include "slots/config/spelling.h"
#include "slots/config/template_table.h"
#include "slots/config/values.h"

namespace startd::config {
namespace {

// The arguments from the given one on, counted from 1. As in HTCondor, empty ones do not count.
std::string_view arguments_from(std::string_view arguments, int position) {
  while (true) {
    arguments.remove_prefix(std::min(arguments.find_first_not_of(kListSeparators), arguments.size()));
    if (--position <= 0) return trim(arguments);
    arguments = split_outside_brackets(arguments, ',').rest.value_or("");
  }
}

// Replaces $(1), $(1:default), $(1?) for "is given", and $(1+) for "this one and the rest".
std::string with_arguments(std::string_view text, std::string_view arguments) {
  std::string result;
  std::size_t done = 0;
  for (const MacroCall& call : find_macro_calls(text)) {
    result.append(text, done, call.begin - done);
    done = call.end;
    if (!call.function.empty() || !is_digit(call.body.front())) {
      result += fmt::format("${}({})", call.function, with_arguments(call.body, arguments));
      continue;
    }
    const auto [selector, fallback] = split_outside_brackets(call.body, ':');
    std::string_view value = arguments_from(arguments, selector.front() - '0');
    if (!selector.ends_with('+')) value = trim(split_outside_brackets(value, ',').first);
    if (selector.ends_with('?')) value = value.empty() ? "0" : "1";
    result += value.empty() ? fallback.value_or("") : value;
  }
  return result.append(text, done);
}

const Template* find_template(std::string_view full_name) {
  for (const Template& known : template_table()) {
    if (equals_nocase(known.name, full_name)) return &known;
  }
  return nullptr;
}

Result<TemplateUse> instantiate(const std::string& full_name, std::string_view arguments) {
  const Template* found = find_template(full_name);
  if (!found) {
    Speller speller(full_name);
    for (const Template& known : template_table()) speller.consider(known.name);
    return fail("there is no template {}{}", excerpt(full_name), speller.hint());
  }
  if (found->required_arguments > 0 && arguments_from(arguments, found->required_arguments).empty()) {
    return fail("{} needs at least {}", found->name, count_of(found->required_arguments, "argument"));
  }
  return TemplateUse{std::string(found->name), with_arguments(found->text, arguments)};
}

}  // namespace

Result<std::vector<TemplateUse>> instantiate_templates(std::string_view category, std::string_view list) {
  std::vector<TemplateUse> uses;
  for (list = arguments_from(list, 1); !list.empty(); list = arguments_from(list, 1)) {
    if (list.starts_with('#')) return fail("a comment must have a line of its own");
    const std::string_view name = list.substr(0, list.find_first_of(" \t,("));
    list = trim(list.substr(name.size()));
    SplitText arguments = {"", list};
    if (list.starts_with('(')) arguments = split_outside_brackets(list.substr(1), ')');
    if (!arguments.rest) return fail("the arguments of {} have no closing parenthesis", excerpt(name));
    uses.push_back(TRY(instantiate(fmt::format("{}:{}", category, name), arguments.first)));
    list = *arguments.rest;
  }
  if (uses.empty()) return fail("'use' needs a template, as in 'use ROLE : Execute'");
  return uses;
}

bool is_template(std::string_view category, std::string_view name) {
  const std::string full_name = fmt::format("{}:{}", category, name);
  if (!name.empty()) return find_template(full_name) != nullptr;
  const auto all = template_table();
  return std::any_of(all.begin(), all.end(),
                     [&](const Template& t) { return starts_with_nocase(t.name, full_name); });
}

}  // namespace startd::config
