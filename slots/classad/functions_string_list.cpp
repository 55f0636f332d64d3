// Lists that are written inside a string: "a, b, c".
#include <algorithm>
#include <cfloat>

#include "probes/base/text.h"
#include "slots/classad/convert.h"
#include "slots/classad/functions.h"

namespace startd::classad {
namespace {

constexpr std::string_view kCommaOrSpace = ", ";

Value count_entries(const Call& call) {
  if (!call.all_are(Value::Type::string)) return Value::error();
  return std::int64_t{std::ssize(call.split(*call[0].text(), call.text_or(1, kCommaOrSpace)))};
}

enum class Summary : std::uint8_t { sum, average, lowest, highest };

// HTCondor 25 starts its search for an extreme from these floats, so the highest of negative numbers is 0
// (compat_classad.cpp).
double summary_of(const std::vector<double>& numbers, Summary summary) {
  double result = summary == Summary::lowest ? FLT_MAX : summary == Summary::highest ? FLT_MIN : 0;
  for (const double number : numbers) {
    result = summary == Summary::lowest    ? std::min(result, number)
             : summary == Summary::highest ? std::max(result, number)
                                           : result + number;
  }
  return summary == Summary::average ? result / static_cast<double>(numbers.size()) : result;
}

template <Summary summary>
Value summarize_entries(const Call& call) {
  if (!call.all_are(Value::Type::string)) return Value::error();
  std::vector<double> numbers;
  bool all_whole = true;
  for (const std::string& entry : call.split(*call[0].text(), call.text_or(1, kCommaOrSpace))) {
    const auto number = to_real(entry);
    if (!number) return Value::error();
    numbers.push_back(*number);
    all_whole &= entry.find_first_not_of("+-0123456789") == std::string::npos;
  }
  if (numbers.empty()) return summary == Summary::sum || summary == Summary::average ? Value(0.0) : Value();
  const double result = summary_of(numbers, summary);
  return all_whole ? Value(truncated(result)) : Value(result);
}

// The tests for membership read one undefined argument as an empty string. This is their result otherwise.
std::optional<Value> unfit_for_membership(const Call& call) {
  for (const Value& value : call.values) {
    if (!value.text() && !value.is_undefined()) return Value::error();
  }
  return call[0].is_undefined() && call[1].is_undefined() ? std::optional(Value()) : std::nullopt;
}

template <bool ignore_case>
std::vector<std::string> entries_of(const Call& call, std::size_t index) {
  std::vector<std::string> entries = call.split(call.text_or(index, ""), call.text_or(2, kListSeparators));
  if (ignore_case) {
    for (std::string& entry : entries) entry = to_lower(entry);
  }
  return entries;
}

template <bool ignore_case>
Value has_entry(const Call& call) {
  if (const auto result = unfit_for_membership(call)) return *result;
  const std::string wanted = ignore_case ? to_lower(call.text_or(0, "")) : std::string(call.text_or(0, ""));
  const std::vector<std::string> entries = entries_of<ignore_case>(call, 1);
  return std::find(entries.begin(), entries.end(), wanted) != entries.end();
}

// How many of `wanted` are among `entries`.
std::size_t count_among(const std::vector<std::string>& wanted, std::vector<std::string> entries) {
  std::sort(entries.begin(), entries.end());
  return std::count_if(wanted.begin(), wanted.end(), [&](const std::string& entry) {
    return std::binary_search(entries.begin(), entries.end(), entry);
  });
}

template <bool ignore_case>
Value has_all_entries(const Call& call) {
  if (const auto result = unfit_for_membership(call)) return *result;
  const std::vector<std::string> wanted = entries_of<ignore_case>(call, 0);
  if (wanted.empty()) return call.text_or(0, "").empty();
  return count_among(wanted, entries_of<ignore_case>(call, 1)) == wanted.size();
}

// Unlike the others, this one keeps the white space around an entry.
Value share_an_entry(const Call& call) {
  if (!call.all_are(Value::Type::string)) return Value::error();
  const std::string_view separators = call.text_or(2, "").empty() ? kCommaOrSpace : *call[2].text();
  return count_among(call.split(*call[0].text(), separators, Padding::kept),
                     call.split(*call[1].text(), separators, Padding::kept)) > 0;
}

constexpr Function kStringListFunctions[] = {
    {"stringListSize", 1, 2, Arguments::evaluated, count_entries},
    {"stringListSum", 1, 2, Arguments::evaluated, summarize_entries<Summary::sum>},
    {"stringListAvg", 1, 2, Arguments::evaluated, summarize_entries<Summary::average>},
    {"stringListMin", 1, 2, Arguments::evaluated, summarize_entries<Summary::lowest>},
    {"stringListMax", 1, 2, Arguments::evaluated, summarize_entries<Summary::highest>},
    {"stringListMember", 2, 3, Arguments::evaluated, has_entry<false>},
    {"stringListIMember", 2, 3, Arguments::evaluated, has_entry<true>},
    {"stringListSubsetMatch", 2, 3, Arguments::evaluated, has_all_entries<false>},
    {"stringListISubsetMatch", 2, 3, Arguments::evaluated, has_all_entries<true>},
    {"stringListsIntersect", 2, 3, Arguments::strict, share_an_entry},
};

}  // namespace

std::span<const Function> string_list_functions() { return kStringListFunctions; }

}  // namespace startd::classad
