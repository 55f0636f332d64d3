// A PCRE2 pattern whose work is paid for by an evaluation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace startd::classad {

class Evaluator;

class Regex {
 public:
  enum class Outcome : std::uint8_t { found, absent, failed };

  // Nothing for a bad pattern. Of the option letters it knows i, m, s and x. The pattern is borrowed.
  static std::optional<Regex> compile(std::string_view pattern, std::string_view options,
                                      Evaluator& evaluator);

  Regex(Regex&&) noexcept;
  ~Regex();

  // `after_empty_match` refuses another empty match at `from`.
  Outcome search(std::string_view subject, std::size_t from = 0, bool after_empty_match = false);

  // Of the latest match. Group 0 is the whole of it; the count ends with the last group that took part.
  std::size_t group_count() const;
  std::string_view group(std::size_t index) const;
  // Appends `substitute` with \0 to \9 replaced by those groups. False if one is past the count.
  bool expand(std::string_view substitute, std::string& out) const;

 private:
  struct State;
  explicit Regex(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace startd::classad
