#include "slots/config/macro_functions.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "slots/classad/evaluate.h"
#include "slots/config/expander.h"
#include "slots/config/values.h"

namespace startd::config {
namespace {

constexpr std::string_view kPathOptions = "fpduwnxbqa";
constexpr std::size_t kMaxFormatDigits = 3;

Result<std::string> operand(std::string_view argument, Expander& expander) {
  const std::string_view text = trim(argument);
  if (!is_macro_name(text)) return std::string(text);
  return TRY(expander.value_of(text)).value_or(std::string(text));
}

Result<std::int64_t> integer_operand(std::string_view argument, Expander& expander) {
  const std::string text = TRY(operand(argument, expander));
  if (const auto number = to_integer(text)) return *number;
  return fail("{} is not an integer", excerpt(text));
}

// A format with one conversion, taken apart so that only checked text reaches snprintf().
struct Format {
  std::string before;
  std::string modifiers;
  char conversion = 0;
  std::string after;

  template <typename T>
  std::string apply(std::string_view length, T value) const {
    const std::string pattern = fmt::format("%{}{}{}", modifiers, length, conversion);
    std::string text(std::max(0, std::snprintf(nullptr, 0, pattern.c_str(), value)), '\0');
    std::snprintf(text.data(), text.size() + 1, pattern.c_str(), value);
    return before + text + after;
  }
};

// Removes and returns the leading characters that are among `allowed`, at most `limit` of them.
std::string_view take_leading(std::string_view& text, std::string_view allowed, std::size_t limit) {
  const std::string_view taken = text.substr(0, std::min(text.find_first_not_of(allowed), limit));
  text.remove_prefix(taken.size());
  return taken;
}

Result<Format> parse_format(std::string_view whole, std::string_view conversions) {
  constexpr std::string_view kDigits = "0123456789";
  const auto invalid = [&] {
    return fail("the format {} needs exactly one of %[{}]", excerpt(whole), conversions);
  };
  Format format;
  for (std::string_view rest = whole; !rest.empty();) {
    const char c = rest.front();
    rest.remove_prefix(1);
    if (c != '%' || !take_leading(rest, "%", 1).empty()) {
      (format.conversion ? format.after : format.before) += c;
      continue;
    }
    if (format.conversion) return invalid();
    format.modifiers = take_leading(rest, "-+ #0", 5);
    format.modifiers += take_leading(rest, kDigits, kMaxFormatDigits);
    format.modifiers += take_leading(rest, ".", 1);
    if (format.modifiers.ends_with('.')) format.modifiers += take_leading(rest, kDigits, kMaxFormatDigits);
    take_leading(rest, "l", 2);
    const std::string_view conversion = take_leading(rest, conversions, 1);
    if (conversion.empty()) return invalid();
    format.conversion = conversion.front();
  }
  if (!format.conversion) return invalid();
  return format;
}

Result<std::string> int_function(std::string_view arguments, Expander& expander) {
  const auto [item, format] = split_outside_brackets(arguments, ',');
  const long long number = TRY(integer_operand(item, expander));
  return TRY(parse_format(format.value_or("%d"), "diouxX")).apply("ll", number);
}

Result<std::string> real_function(std::string_view arguments, Expander& expander) {
  const auto [item, format] = split_outside_brackets(arguments, ',');
  const std::string text = TRY(operand(item, expander));
  const std::optional<double> number = to_real(text);
  if (!number) return fail("{} is not a number", excerpt(text));
  std::string result = TRY(parse_format(format.value_or("%.16G"), "eEfFgG")).apply("", *number);
  if (format && result.find('.') == std::string::npos) result += ".0";
  return result;
}

Result<std::string> string_function(std::string_view arguments, Expander& expander) {
  const auto [item, format] = split_outside_brackets(arguments, ',');
  std::string text = TRY(operand(item, expander));
  if (const auto value = constant_value(text)) text = value->string().value_or(text);
  return TRY(parse_format(format.value_or("%s"), "s")).apply("", text.c_str());
}

Result<std::string> eval_function(std::string_view arguments, Expander& expander) {
  std::string text = TRY(operand(arguments, expander));
  const std::optional<classad::Value> value = constant_value(text);
  if (!value) return text;
  return value->text() ? *value->text() : value->to_string(classad::Syntax::new_style);
}

Result<std::string> env_function(std::string_view arguments, Expander& expander) {
  const auto [name, fallback] = split_outside_brackets(arguments, ':');
  const std::optional<std::string> value = expander.variable(trim(name));
  if (!value) return std::string(fallback.value_or("UNDEFINED"));
  return expander.expand(*value);
}

// A single item may be the name of a macro that holds the list.
Result<std::vector<std::string>> choices(std::string_view list, std::string_view separators,
                                         Expander& expander) {
  std::vector<std::string> items = split(list, ",");
  if (items.size() == 1) {
    if (const auto value = TRY(expander.value_of(items.front()))) items = split(*value, separators);
  }
  if (items.empty()) return fail("there is nothing to choose from");
  return items;
}

Result<std::string> choice_function(std::string_view arguments, Expander& expander) {
  const auto [position, list] = split_outside_brackets(arguments, ',');
  const std::int64_t index = TRY(integer_operand(position, expander));
  std::vector<std::string> items = TRY(choices(list.value_or(""), ",", expander));
  if (index < 0 || index >= std::ssize(items)) {
    return fail("the index {} is not between 0 and {}", index, items.size() - 1);
  }
  return std::move(items[index]);
}

Result<std::string> random_choice_function(std::string_view arguments, Expander& expander) {
  std::vector<std::string> items = TRY(choices(arguments, kListSeparators, expander));
  return std::move(items[expander.draw_random() % items.size()]);
}

Result<std::string> random_integer_function(std::string_view arguments, Expander& expander) {
  const std::vector<std::string> items = split(arguments, ",");
  if (items.size() < 2 || items.size() > 3) return fail("it takes a minimum, a maximum and perhaps a step");
  const std::int64_t low = TRY(integer_operand(items[0], expander));
  const std::int64_t high = TRY(integer_operand(items[1], expander));
  const std::int64_t step = items.size() == 3 ? TRY(integer_operand(items[2], expander)) : 1;
  if (low > high) return fail("the minimum is above the maximum");
  if (step < 1) return fail("the step must be at least 1");
  // Unsigned, because the distance between two integers may not fit in one. The count wraps to 0 for all of
  // them.
  const std::uint64_t count = (static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low)) / step + 1;
  const std::uint64_t pick = count == 0 ? expander.draw_random() : expander.draw_random() % count;
  return std::to_string(static_cast<std::int64_t>(static_cast<std::uint64_t>(low) + pick * step));
}

Result<std::string> substr_function(std::string_view arguments, Expander& expander) {
  const auto [name, numbers] = split_outside_brackets(arguments, ',');
  if (!numbers) return fail("it takes a name, a start and perhaps a length");
  const auto [start_text, length_text] = split_outside_brackets(*numbers, ',');
  const std::string text = TRY(expander.value_of(trim(name))).value_or("");
  // A negative number counts back from the end.
  const auto within = [](std::int64_t n, std::int64_t size) {
    return std::clamp<std::int64_t>(n < 0 ? size + n : n, 0, size);
  };
  std::string tail = text.substr(within(TRY(integer_operand(start_text, expander)), std::ssize(text)));
  if (length_text) tail.resize(within(TRY(integer_operand(*length_text, expander)), std::ssize(tail)));
  return tail;
}

// The last `count` folders of "a/b/c/".
std::string_view last_folders(std::string_view folder, std::ptrdiff_t count) {
  for (std::size_t i = folder.size(); i-- > 1;) {
    if (folder[i - 1] == '/' && --count == 0) return folder.substr(i);
  }
  return folder;
}

std::string path_parts(std::string_view path, std::string_view options) {
  const auto has = [&](char option) { return options.find(option) != std::string_view::npos; };
  const bool wants_folder = has('p') || has('d');
  if (!wants_folder && !has('n') && !has('x')) return std::string(path);

  std::string_view folder = path.substr(0, path.rfind('/') + 1);
  const std::string_view file = path.substr(folder.size());
  const std::size_t dot = file.rfind('.');
  const std::string_view stem = file.substr(0, dot == 0 ? file.size() : dot);
  std::string_view extension = file.substr(stem.size());
  if (has('d')) folder = last_folders(folder, std::count(options.begin(), options.end(), 'd'));
  if (has('b') && !has('n') && !has('x') && !folder.empty()) folder.remove_suffix(1);
  if (has('b') && !has('n') && !wants_folder && !extension.empty()) extension.remove_prefix(1);

  // HTCondor keeps the name between a folder and an extension (config.cpp, 25.7).
  const bool wants_stem = has('n') || (has('x') && wants_folder && !folder.empty());
  return fmt::format("{}{}{}", wants_folder ? folder : "", wants_stem ? stem : "", has('x') ? extension : "");
}

Result<std::string> path_function(std::string_view options, std::string_view argument, Expander& expander) {
  const auto has = [&](char option) { return options.find(option) != std::string_view::npos; };
  std::string path = TRY(operand(argument, expander));
  if (path.size() >= 2 && path.front() == path.back() && (path.front() == '"' || path.front() == '\'')) {
    path = path.substr(1, path.size() - 2);
  }
  if (has('u')) std::replace(path.begin(), path.end(), '\\', '/');
  std::string result = path_parts(path, options);
  if (has('w')) std::replace(result.begin(), result.end(), '/', '\\');
  const std::string quote = !has('q') ? "" : has('a') ? "'" : "\"";
  return quote + result + quote;
}

Result<std::string> dirname_function(std::string_view arguments, Expander& expander) {
  return path_function("p", arguments, expander);
}

Result<std::string> basename_function(std::string_view arguments, Expander& expander) {
  const auto [path, suffix_text] = split_outside_brackets(arguments, ',');
  std::string name = TRY(path_function("nx", path, expander));
  const std::string_view suffix = trim(suffix_text.value_or(""));
  if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  return name;
}

using MacroFunction = Result<std::string> (*)(std::string_view arguments, Expander&);

MacroFunction find_function(std::string_view name) {
  static constexpr std::pair<std::string_view, MacroFunction> kFunctions[] = {
      {"BASENAME", basename_function},
      {"CHOICE", choice_function},
      {"DIRNAME", dirname_function},
      {"ENV", env_function},
      {"EVAL", eval_function},
      {"INT", int_function},
      {"RANDOM_CHOICE", random_choice_function},
      {"RANDOM_INTEGER", random_integer_function},
      {"REAL", real_function},
      {"STRING", string_function},
      {"SUBSTR", substr_function},
  };
  for (const auto& [known, function] : kFunctions) {
    if (known == name) return function;
  }
  return nullptr;
}

}  // namespace

bool is_macro_function(std::string_view name) {
  return find_function(name) ||
         (name.starts_with('F') && to_lower(name).find_first_not_of(kPathOptions) == std::string::npos);
}

Result<std::string> call_macro_function(std::string_view name, std::string_view arguments,
                                        Expander& expander) {
  const MacroFunction function = find_function(name);
  Result<std::string> result =
      function ? function(arguments, expander) : path_function(to_lower(name.substr(1)), arguments, expander);
  // The innermost call is the one at fault.
  if (result || result.error().message.starts_with('$')) return result;
  return fail("${}({}): {}", name, shortened(arguments), result.error().message);
}

}  // namespace startd::config
