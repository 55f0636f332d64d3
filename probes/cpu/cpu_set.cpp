#include "probes/cpu/cpu_set.h"

#include <algorithm>
#include <bit>
#include <span>

#include "probes/base/text.h"

namespace startd {
namespace {

constexpr int kWordBits = 64;

std::size_t word_of(int cpu) { return static_cast<std::size_t>(cpu) / kWordBits; }
std::uint64_t bit_of(int cpu) { return std::uint64_t{1} << (static_cast<unsigned>(cpu) % kWordBits); }

// Each word equals the next: memcmp() takes many at a time.
bool are_zero(std::span<const std::uint64_t> words) {
  return words.empty() || (words.front() == 0 && std::equal(words.begin() + 1, words.end(), words.begin()));
}

}  // namespace

CpuSet::CpuSet(std::initializer_list<int> cpus) {
  for (const int cpu : cpus) insert(cpu);
}

Result<CpuSet> CpuSet::parse(std::string_view list) {
  CpuSet set;
  for (const std::string& range : split(list)) {
    const std::size_t dash = range.find('-');
    const std::optional<std::int64_t> low = parse_integer(range.substr(0, dash));
    const std::optional<std::int64_t> high =
        dash == std::string::npos ? low : parse_integer(range.substr(dash + 1));
    if (!low || !high || *low > *high || *high >= kMaxCpus) {
      return fail("'{}' is not a CPU number or range; write a list like 0-3,8", printable(range));
    }
    for (std::int64_t cpu = *low; cpu <= *high; ++cpu) set.insert(static_cast<int>(cpu));
  }
  return set;
}

std::string CpuSet::to_string() const {
  std::string list;
  for (int low = first(); low >= 0;) {
    int high = low;
    while (contains(high + 1)) ++high;
    if (!list.empty()) list += ',';
    list += high == low ? std::to_string(low) : fmt::format("{}-{}", low, high);
    low = next_from(high + 1);
  }
  return list;
}

void CpuSet::insert(int cpu) {
  if (word_of(cpu) >= words_.size()) words_.resize(word_of(cpu) + 1);
  words_[word_of(cpu)] |= bit_of(cpu);
}

void CpuSet::erase(int cpu) {
  if (!contains(cpu)) return;
  words_[word_of(cpu)] &= ~bit_of(cpu);
  drop_empty_words();
}

bool CpuSet::contains(int cpu) const {
  return word_of(cpu) < words_.size() && (words_[word_of(cpu)] & bit_of(cpu)) != 0;
}

bool CpuSet::includes(const CpuSet& other) const {
  if (other.words_.size() > words_.size()) return false;
  for (std::size_t i = 0; i < other.words_.size(); ++i) {
    if ((other.words_[i] & ~words_[i]) != 0) return false;
  }
  return true;
}

bool CpuSet::intersects(const CpuSet& other) const {
  for (std::size_t i = 0; i < std::min(words_.size(), other.words_.size()); ++i) {
    if ((words_[i] & other.words_[i]) != 0) return true;
  }
  return false;
}

int CpuSet::size() const {
  int count = 0;
  for (const std::uint64_t word : words_) count += std::popcount(word);
  return count;
}

int CpuSet::last() const {
  return empty() ? -1 : static_cast<int>(words_.size()) * kWordBits - 1 - std::countl_zero(words_.back());
}

CpuSet& CpuSet::operator|=(const CpuSet& other) {
  if (other.words_.size() > words_.size()) words_.resize(other.words_.size());
  for (std::size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
  return *this;
}

CpuSet& CpuSet::operator&=(const CpuSet& other) {
  if (words_.size() > other.words_.size()) words_.resize(other.words_.size());
  for (std::size_t i = 0; i < words_.size(); ++i) words_[i] &= other.words_[i];
  drop_empty_words();
  return *this;
}

CpuSet& CpuSet::operator-=(const CpuSet& other) {
  for (std::size_t i = 0; i < std::min(words_.size(), other.words_.size()); ++i)
    words_[i] &= ~other.words_[i];
  drop_empty_words();
  return *this;
}

int CpuSet::next_from(int cpu) const {
  const std::span<const std::uint64_t> words = words_;
  std::size_t i = word_of(cpu);
  if (i >= words.size()) return -1;
  std::uint64_t word = words[i] & ~(bit_of(cpu) - 1);
  if (word == 0) {
    // Most jobs' sets have one word that is not zero, which is the last. Finding it is most of a placement.
    const std::size_t last = words.size() - 1;
    if (i++ == last) return -1;
    if (are_zero(words.subspan(i, last - i))) i = last;
    while (words[i] == 0) ++i;
    word = words[i];
  }
  return static_cast<int>(i) * kWordBits + std::countr_zero(word);
}

void CpuSet::drop_empty_words() {
  while (!words_.empty() && words_.back() == 0) words_.pop_back();
}

}  // namespace startd
