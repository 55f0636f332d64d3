#include "slots/config/expander.h"

#include <algorithm>

#include "slots/config/macro_functions.h"
#include "slots/config/names.h"

namespace startd::config {
namespace {

// Charged for each call, so that macros that expand to nothing cannot run for long either.
constexpr std::size_t kWorkPerCall = 128;

// The finalizer of SplitMix64.
std::uint64_t scramble(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// In a definition of STARTD.NAME or MASTER.NAME, plain NAME means the macro itself too.
bool names_itself(std::string_view defined, std::string_view used) {
  return equals_nocase(defined, used) || equals_nocase(defined.substr(defined.find('.') + 1), used);
}

}  // namespace

void Expander::note_use(std::string_view name) {
  if (usage_) usage_->macros.emplace(name);
}

Result<> Expander::spend(std::size_t work) {
  work_left_ -= std::min(work, work_left_);
  if (!is_exhausted()) return {};
  return fail("expanding the macros takes more than {} of work", format_size(kMaxExpansionWork));
}

template <typename Replace>
Result<std::string> Expander::substitute(std::string_view text, Replace replace) {
  if (depth_ >= kMaxExpansionDepth) return fail("macros are nested more than {} deep", kMaxExpansionDepth);
  TRY(spend(text.size()));
  std::string result;
  std::size_t done = 0;
  for (const MacroCall& call : find_macro_calls(text)) {
    ++depth_;
    const Result<std::string> replacement = replace(call);
    --depth_;
    if (!replacement) return replacement.error();
    TRY(spend(kWorkPerCall + replacement->size()));
    result.append(text, done, call.begin - done).append(*replacement);
    done = call.end;
    if (result.size() > kMaxValueBytes) break;
  }
  result.append(text, done);
  if (result.size() > kMaxValueBytes) return fail("a value is longer than {}", format_size(kMaxValueBytes));
  return result;
}

Result<std::string> Expander::expand(std::string_view text) {
  return substitute(text, [this](const MacroCall& call) { return expand_call(call); });
}

std::optional<Macro> Expander::look_up(std::string_view name) {
  note_use(name);
  const auto bound = bound_.find(name);
  return bound != bound_.end() ? bound->second : config_.find(name);
}

Result<std::string> Expander::expand_macro(const Macro& macro) {
  for (const Frame& frame : frames_) {
    if (frame.name == macro.name) return circular(macro.name);
  }
  frames_.push_back({macro.name});
  Result<std::string> value = expand(macro.raw);
  frames_.pop_back();
  return value;
}

Result<std::optional<std::string>> Expander::value_of(std::string_view name) {
  const std::optional<Macro> macro = look_up(name);
  if (!macro) return std::optional<std::string>();
  return std::optional<std::string>(trim(TRY(expand_macro(*macro))));
}

Error Expander::circular(std::string_view name) const {
  std::string path;
  for (const Frame& frame : frames_) {
    if (!path.empty() || frame.name == name) path += frame.name + " -> ";
  }
  return fail("macros refer to each other in a circle: {}{}", path, name);
}

Result<std::string> Expander::expand_call(const MacroCall& call) {
  if (call.function.empty()) return expand_reference(call.body);
  return call_macro_function(call.function, TRY(expand(call.body)), *this);
}

Result<std::string> Expander::expand_reference(std::string_view body) {
  const auto [name_text, fallback] = split_outside_brackets(body, ':');
  const std::string name = TRY(expand(name_text));
  // Such as a shell's $(date +%s), which stays as it is.
  if (!name.empty() && !is_macro_name(name)) {
    return "$(" + name + (fallback ? ":" + TRY(expand(*fallback)) : "") + ")";
  }
  if (equals_nocase(name, "DOLLAR")) return "$";
  const std::optional<Macro> macro = look_up(name);
  if (macro && !macro->raw.empty()) return expand_macro(*macro);
  if (!macro && !fallback && usage_) usage_->undefined.emplace(name, frames_.back().name);
  return expand(fallback.value_or(""));
}

Result<std::string> Expander::expand_self(std::string_view name, std::string_view text) {
  return substitute(text, [&](const MacroCall& call) { return expand_self_call(name, call); });
}

Result<std::string> Expander::expand_self_call(std::string_view name, const MacroCall& call) {
  const auto [used, fallback] = split_outside_brackets(call.body, call.function.empty() ? ':' : ',');
  if (call.function == "ENV" || !names_itself(name, trim(used))) {
    return fmt::format("${}({})", call.function, TRY(expand_self(name, call.body)));
  }
  if (!call.function.empty()) return expand_call(call);
  // Another daemon's macro builds on its own earlier text or the plain one, never on the startd's.
  std::optional<Macro> old = config_.find(trim(used));
  if (!starts_with_nocase(name, kStartdPrefix) && !equals_nocase(name, trim(used))) {
    auto own = config_.macros_.find(name);
    if (own == config_.macros_.end()) own = config_.macros_.find(trim(used));
    const Macro* plain = own != config_.macros_.end() ? &own->second : config_.find_late(trim(used));
    old = plain != nullptr ? *plain : config_.defaults_.find(trim(used));
  }
  if (old && !old->raw.empty()) return old->raw;
  return expand_self(name, fallback.value_or(""));
}

std::uint64_t Expander::draw_random() {
  Frame& frame = frames_.back();
  std::uint64_t state = scramble(config_.random_seed_);
  for (const char c : frame.name) state = scramble(state + static_cast<unsigned char>(to_upper(c)));
  return scramble(state + ++frame.draws);
}

std::optional<std::string> Expander::variable(std::string_view name) {
  if (usage_) usage_->variables.emplace(name);
  const auto found = config_.environment_.find(name);
  if (found == config_.environment_.end()) return std::nullopt;
  return found->second;
}

}  // namespace startd::config
