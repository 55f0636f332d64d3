#include "slots/carving/plan_line.h"

#include <algorithm>
#include <span>

namespace startd::slots {
namespace {

constexpr std::string_view kPlanGrammar = "start NAME CPUS [memory=SIZE] [gpus=N], or stop NAME";

Result<std::int64_t> parse_plan_count(std::string_view text, std::string_view what, std::int64_t least) {
  const std::optional<std::int64_t> count = parse_integer(text);
  if (!count || *count < least || *count > kMaxAmount) {
    return fail("'{}' is no number of {}; write a whole number, {} or more", text, what, least);
  }
  return *count;
}

// Puts "memory = 2 GB" back together.
std::vector<std::string> join_plan_options(std::span<const std::string> words) {
  std::vector<std::string> options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const bool has_name = words[i].find('=') != std::string::npos && !words[i].starts_with('=');
    const bool is_name = i + 1 < words.size() && words[i + 1].starts_with('=');
    if (options.empty() || has_name || is_name) {
      options.push_back(words[i]);
    } else {
      options.back() += " " + words[i];
    }
  }
  return options;
}

Result<> read_plan_option(std::string_view option, Resources& amounts) {
  const std::size_t sign = option.find('=');
  const std::string_view name = trim(option.substr(0, sign));
  const std::string_view value = sign == std::string_view::npos ? "" : trim(option.substr(sign + 1));
  if (sign != std::string_view::npos && equals_nocase(name, "memory")) {
    const std::int64_t bytes = TRY(parse_size(value, kMiB));
    amounts.memory_mib = bytes / kMiB + (bytes % kMiB == 0 ? 0 : 1);
  } else if (sign != std::string_view::npos && equals_nocase(name, "gpus")) {
    const std::int64_t count = TRY(parse_plan_count(value, "GPUs", 0));
    if (count > 0) amounts.custom[std::string(kGpus)] = static_cast<double>(count);
  } else {
    return fail("'{}' is neither memory=SIZE nor gpus=N", option);
  }
  return {};
}

}  // namespace

Result<std::optional<PlanLine>> parse_plan_line(std::string_view line) {
  if (line.size() > kMaxPlanLineBytes) return fail("the line is longer than {} bytes", kMaxPlanLineBytes);
  std::vector<std::string> words = split(line, kWhitespace);
  words.erase(std::ranges::find_if(words, [](const std::string& word) { return word.starts_with('#'); }),
              words.end());
  if (words.empty()) return std::nullopt;

  PlanLine parsed{.starts = equals_nocase(words[0], "start")};
  if (!parsed.starts && !equals_nocase(words[0], "stop"))
    return fail("'{}' is no command; write {}", words[0], kPlanGrammar);
  const std::size_t required = parsed.starts ? 3 : 2;
  if (words.size() < required) {
    return fail("{} is missing; write {}", words.size() == 1 ? "the job's name" : "the number of CPUs",
                kPlanGrammar);
  }
  parsed.job = words[1];
  if (parsed.starts) parsed.amounts.cpus = TRY(parse_plan_count(words[2], "CPUs", 1));
  for (const std::string& option : join_plan_options(std::span(words).subspan(required))) {
    TRY(read_plan_option(option, parsed.amounts));
  }
  return parsed;
}

}  // namespace startd::slots
