#include "slots/classad/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <charconv>

#include "probes/base/text.h"
#include "slots/classad/evaluator.h"

namespace startd::classad {
namespace {

constexpr std::size_t kStepsPerCompilation = 100;
constexpr std::size_t kStepsPerSearch = 10;

template <typename T, void (*release)(T*)>
using PcreHandle = std::unique_ptr<T, std::integral_constant<void (*)(T*), release>>;

PCRE2_SPTR pcre_text(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

std::uint32_t pcre_flags(std::string_view options) {
  const auto flag = [&](char letter, std::uint32_t value) {
    return options.find(letter) == std::string_view::npos ? 0 : value;
  };
  // Text is bytes. After (*UTF), compiling a short pattern can take seconds, and nothing can stop it.
  return PCRE2_NEVER_UTF | PCRE2_NEVER_UCP | flag('i', PCRE2_CASELESS) | flag('m', PCRE2_MULTILINE) |
         flag('s', PCRE2_DOTALL) | flag('x', PCRE2_EXTENDED);
}

// A class with Unicode properties is tested member by member, for each character.
bool names_properties(std::string_view pattern) {
  return pattern.find("\\p") != std::string_view::npos || pattern.find("\\P") != std::string_view::npos;
}

// How much of the subject one item of a pattern may read and then fail, so that no move shows it.
std::size_t hidden_reach(std::string_view item, std::size_t bytes_left) {
  const bool is_back_reference =
      item.starts_with("(?P=") ||
      (item.size() > 1 && item[0] == '\\' && (is_digit(item[1]) || item[1] == 'g' || item[1] == 'k'));
  if (is_back_reference) return bytes_left;
  if (item.starts_with('[') && names_properties(item)) return bytes_left * item.size();
  std::size_t repeats = 0;
  if (const std::size_t brace = item.rfind('{'); brace != std::string_view::npos) {
    const std::string_view count = trim(item.substr(brace + 1));
    std::from_chars(count.data(), count.data() + count.size(), repeats);
  }
  return std::min(repeats, bytes_left);
}

}  // namespace

// PCRE2's own limit starts afresh at each position in the subject, so it does not bound a search. Instead
// the matcher calls back before every item of the pattern.
struct Regex::State {
  static int meter(pcre2_callout_block* block, void* data) {
    State& state = *static_cast<State*>(data);
    const std::size_t here = block->current_position;
    const std::string_view item = state.pattern.substr(block->pattern_position, block->next_item_length);
    const std::size_t moved = here > state.position ? here - state.position : 0;
    const std::size_t bytes =
        moved + item.size() + hidden_reach(item, block->subject_length - here) + state.frame_bytes / 16;
    state.position = here;
    return state.evaluator.spend(1 + bytes / kBytesPerStep) ? 0 : PCRE2_ERROR_CALLOUT;
  }

  int run(std::size_t from, std::uint32_t flags) const {
    return pcre2_match(code.get(), pcre_text(subject), subject.size(), from, flags, match.get(),
                       context.get());
  }

  // Without calls back, pays beforehand for the worst that PCRE2's limit allows, and raises that as needed.
  int run_in_rations(std::size_t from, std::uint32_t flags) const {
    std::uint32_t options = 0;
    pcre2_pattern_info(code.get(), PCRE2_INFO_ALLOPTIONS, &options);
    const std::size_t starts = (options & PCRE2_ANCHORED) != 0 ? 1 : subject.size() + 1;
    const std::size_t steps_per_try =
        starts * (1 + (subject.size() + frame_bytes / 16) / (4 * kBytesPerStep));
    int status = PCRE2_ERROR_MATCHLIMIT;
    for (std::uint32_t tries = 256;
         status == PCRE2_ERROR_MATCHLIMIT && evaluator.spend(tries * steps_per_try); tries *= 2) {
      pcre2_set_match_limit(context.get(), tries);
      status = run(from, flags);
    }
    return status;
  }

  Evaluator& evaluator;
  std::string_view pattern;
  PcreHandle<pcre2_code, pcre2_code_free> code;
  PcreHandle<pcre2_match_data, pcre2_match_data_free> match;
  PcreHandle<pcre2_match_context, pcre2_match_context_free> context;
  bool metered = true;
  std::size_t frame_bytes = 0;  // what the matcher copies to be able to go back
  std::string_view subject;
  std::size_t position = 0;
  std::size_t groups = 0;
};

Regex::Regex(std::unique_ptr<State> state) : state_(std::move(state)) {}
Regex::Regex(Regex&&) noexcept = default;
Regex::~Regex() = default;

std::optional<Regex> Regex::compile(std::string_view pattern, std::string_view options,
                                    Evaluator& evaluator) {
  if (!evaluator.spend(kStepsPerCompilation + 2 * pattern.size())) return std::nullopt;
  auto state = std::make_unique<State>(State{evaluator, pattern});
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  const auto compile_with = [&](std::uint32_t flags) {
    state->code.reset(
        pcre2_compile(pcre_text(pattern), pattern.size(), flags, &error, &error_offset, nullptr));
  };
  compile_with(pcre_flags(options) | PCRE2_AUTO_CALLOUT);
  // The calls back take room. A list of a thousand user names only fits without them.
  if (!state->code && error == PCRE2_ERROR_PATTERN_TOO_LARGE && !names_properties(pattern)) {
    state->metered = false;
    compile_with(pcre_flags(options));
  }
  if (!state->code) return std::nullopt;
  std::size_t code_bytes = 0;
  pcre2_pattern_info(state->code.get(), PCRE2_INFO_SIZE, &code_bytes);
  pcre2_pattern_info(state->code.get(), PCRE2_INFO_FRAMESIZE, &state->frame_bytes);
  state->match.reset(pcre2_match_data_create_from_pattern(state->code.get(), nullptr));
  state->context.reset(pcre2_match_context_create(nullptr));
  if (!state->match || !state->context || !evaluator.spend_bytes(code_bytes)) return std::nullopt;
  pcre2_set_heap_limit(state->context.get(), kMaxRegexMemoryKiB);
  pcre2_set_callout(state->context.get(), State::meter, state.get());
  return Regex(std::move(state));
}

Regex::Outcome Regex::search(std::string_view subject, std::size_t from, bool after_empty_match) {
  State& state = *state_;
  if (!state.evaluator.spend(kStepsPerSearch)) return Outcome::failed;
  state.subject = subject;
  state.position = from;
  const std::uint32_t flags = after_empty_match ? PCRE2_NOTEMPTY_ATSTART : 0;
  const int status = state.metered ? state.run(from, flags) : state.run_in_rations(from, flags);
  if (status == PCRE2_ERROR_NOMATCH) return Outcome::absent;
  if (status <= 0) return Outcome::failed;
  state.groups = status;
  const PCRE2_SIZE* whole = pcre2_get_ovector_pointer(state.match.get());
  return whole[0] >= from && whole[1] >= whole[0] ? Outcome::found : Outcome::failed;
}

std::size_t Regex::group_count() const { return state_->groups; }

std::string_view Regex::group(std::size_t index) const {
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(state_->match.get()) + 2 * index;
  return bounds[0] == PCRE2_UNSET ? std::string_view()
                                  : state_->subject.substr(bounds[0], bounds[1] - bounds[0]);
}

bool Regex::expand(std::string_view substitute, std::string& out) const {
  if (!state_->evaluator.spend(substitute.size() / 2)) return false;
  for (std::size_t i = 0; i < substitute.size(); ++i) {
    if (substitute[i] != '\\' || i + 1 == substitute.size() || !is_digit(substitute[i + 1])) {
      out += substitute[i];
      continue;
    }
    const std::size_t index = substitute[++i] - '0';
    if (index >= group_count() || !state_->evaluator.spend_bytes(group(index).size())) return false;
    out += group(index);
  }
  return true;
}

}  // namespace startd::classad
