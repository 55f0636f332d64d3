#include "slots/config/spelling.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "probes/base/text.h"

namespace startd::config {
namespace {

// No name worth suggesting is longer, and the distance costs the square of it.
constexpr std::size_t kMaxSpelledLength = 80;

// Misplaced underscores and letter case cost nothing.
std::string bare_letters(std::string_view name) {
  std::string letters = to_upper(name);
  std::erase(letters, '_');
  return letters;
}

// Insertions, deletions, replacements and swaps of neighbours. Gives up with `limit` once that is certain.
std::size_t edit_distance(std::string_view a, std::string_view b, std::size_t limit) {
  std::array<std::array<std::size_t, kMaxSpelledLength + 1>, 3> rows;
  std::iota(rows[0].begin(), rows[0].begin() + std::ssize(b) + 1, 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    auto& row = rows[i % 3];
    const auto& above = rows[(i + 2) % 3];
    row[0] = i;
    std::size_t lowest = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
      if (swapped) row[j] = std::min(row[j], rows[(i + 1) % 3][j - 2] + 1);
      lowest = std::min(lowest, row[j]);
    }
    if (lowest > limit) return limit;
  }
  return rows[a.size() % 3][b.size()];
}

}  // namespace

Speller::Speller(std::string_view written) : written_(bare_letters(written)) {
  const std::size_t length = written_.size();
  tolerated_ = length < 4 ? 0 : length < 10 ? 1 : length < 22 ? 2 : 3;
}

void Speller::consider(std::string_view candidate) {
  const std::string letters = bare_letters(candidate);
  const auto [shorter, longer] = std::minmax({letters.size(), written_.size()});
  if (longer > kMaxSpelledLength || longer - shorter > tolerated_) return;
  const std::size_t distance = edit_distance(written_, letters, tolerated_ + 1);
  if (distance > tolerated_ || (best_ && distance == tolerated_)) return;
  tolerated_ = distance;
  best_ = candidate;
}

std::string Speller::hint() const { return best_ ? "; did you mean " + *best_ + "?" : ""; }

}  // namespace startd::config
