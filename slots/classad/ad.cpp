#include "slots/classad/ad.h"

#include <algorithm>
#include <bit>

#include "probes/base/text.h"

namespace startd::classad {

// Keys that differ are in the order of their names.
Ad::Key Ad::key_of(std::string_view name, std::size_t position) {
  std::array<char, 16> start{};
  name.copy(start.data(), start.size());
  for (char& c : start) c = to_lower(c);
  auto [head, more] = std::bit_cast<std::array<std::uint64_t, 2>>(start);
  if constexpr (std::endian::native == std::endian::little) {
    head = __builtin_bswap64(head);
    more = __builtin_bswap64(more);
  }
  return {head, static_cast<std::uint32_t>(more >> 32), static_cast<std::uint32_t>(position)};
}

// `name` is read only if the keys are equal.
inline int Ad::compare(Key key, const std::string& name, Key other_key, std::string_view other) {
  if (key.head != other_key.head) return key.head < other_key.head ? -1 : 1;
  if (key.more != other_key.more) return key.more < other_key.more ? -1 : 1;
  const std::size_t same = std::min({sizeof key.head + sizeof key.more, name.size(), other.size()});
  if (same == name.size() && same == other.size()) return 0;
  return compare_nocase(std::string_view(name).substr(same), other.substr(same));
}

inline int Ad::compare(Key a, Key b) const {
  return compare(a, own_[a.position].name, b, own_[b.position].name);
}

Ad::Ad(std::vector<Attribute> attributes) : own_(std::move(attributes)) {
  keys_.reserve(own_.size());
  for (const Attribute& attribute : own_) keys_.push_back(key_of(attribute.name, keys_.size()));
  if (std::ranges::adjacent_find(keys_, [this](Key a, Key b) { return compare(a, b) >= 0; }) == keys_.end())
    return;
  std::ranges::stable_sort(keys_, [this](Key a, Key b) { return compare(a, b) < 0; });
  const auto repeats = [this](Key a, Key b) { return compare(a, b) == 0; };
  if (std::ranges::adjacent_find(keys_, repeats) == keys_.end()) return;
  Ad distinct;
  for (const Key key : keys_) distinct.set(own_[key.position].name, std::move(own_[key.position].expr));
  *this = std::move(distinct);
}

Ad::Place Ad::place_of(Key key, std::string_view name) const {
  std::size_t low = 0;
  for (std::size_t high = keys_.size(); low < high;) {
    const std::size_t middle = (low + high) / 2;
    const Key seen = keys_[middle];
    const int order = compare(seen, own_[seen.position].name, key, name);
    if (order == 0) return {middle, true};
    if (order < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return {low, false};
}

void Ad::reserve(std::size_t count) {
  own_.reserve(count);
  keys_.reserve(count);
}

void Ad::set_base(std::shared_ptr<const Ad> base) {
  std::size_t layers = 1;
  for (const Ad* below = base.get(); below != nullptr; below = below->base_.get()) ++layers;
  if (layers > kMostLayers)
    base = std::make_shared<const Ad>(std::vector<Attribute>(base->begin(), base->end()));
  base_ = std::move(base);
}

void Ad::set(std::string_view name, Expr expr) {
  const Key key = key_of(name, own_.size());
  const auto [index, is_taken] = place_of(key, name);
  if (is_taken) {
    own_[keys_[index].position].expr = std::move(expr);
    return;
  }
  Attribute added{std::string(name), std::move(expr)};
  // Ads are many and live long, so they grow by less than a vector would.
  if (own_.size() == own_.capacity()) reserve(own_.size() + own_.size() / 4 + 16);
  keys_.insert(keys_.begin() + static_cast<std::ptrdiff_t>(index), key);
  own_.push_back(std::move(added));
}

Result<> Ad::set_parsed(std::string_view name, std::string_view expression) {
  set(name, TRY(parse_expr(expression)));
  return {};
}

void Ad::update(const Ad& other) {
  // Each set() may move all keys.
  constexpr std::size_t kMostSetSingly = 64;
  if (&other == this) return;
  if (other.size() <= kMostSetSingly) {
    for (const auto& [name, expr] : other) set(name, expr);
    return;
  }
  std::vector<Attribute> all = own_;
  all.insert(all.end(), other.begin(), other.end());
  Ad both(std::move(all));
  both.base_ = std::move(base_);
  *this = std::move(both);
}

bool Ad::erase(std::string_view name) {
  if (base_ && base_->contains(name)) *this = Ad(std::vector<Attribute>(begin(), end()));
  const auto [index, is_taken] = place_of(key_of(name), name);
  if (!is_taken) return false;
  const std::uint32_t hole = keys_[index].position;
  keys_[place_of(key_of(own_.back().name), own_.back().name).index].position = hole;
  keys_.erase(keys_.begin() + static_cast<std::ptrdiff_t>(index));
  std::swap(own_[hole], own_.back());
  own_.pop_back();
  return true;
}

const Expr* Ad::find(std::string_view name) const {
  const Key key = key_of(name);
  for (const Ad* layer = this; layer != nullptr; layer = layer->base_.get()) {
    if (const Place place = layer->place_of(key, name); place.is_taken)
      return &layer->own_[layer->keys_[place.index].position].expr;
  }
  return nullptr;
}

std::size_t Ad::size() const { return base_ ? std::distance(begin(), end()) : own_.size(); }

Ad::Iterator Ad::begin() const {
  Iterator first;
  std::size_t depth = 0;
  for (const Ad* layer = this; layer != nullptr; layer = layer->base_.get())
    first.cursors_[depth++].layer = layer;
  first.settle();
  return first;
}

Ad::Iterator Ad::end() const { return {}; }

Value Ad::evaluate(std::string_view name, const Ad* target, const EvalOptions& options) const {
  const Expr* expr = find(name);
  return expr ? classad::evaluate(*expr, this, target, options) : Value();
}

std::optional<bool> Ad::boolean(std::string_view name, const Ad* target) const {
  return evaluate(name, target).boolean();
}

std::optional<std::int64_t> Ad::integer(std::string_view name, const Ad* target) const {
  return evaluate(name, target).integer();
}

std::optional<double> Ad::real(std::string_view name, const Ad* target) const {
  return evaluate(name, target).real();
}

std::optional<std::string> Ad::string(std::string_view name, const Ad* target) const {
  return evaluate(name, target).string();
}

std::optional<std::vector<Value>> Ad::items(std::string_view name, const Ad* target) const {
  const Expr* expr = find(name);
  return expr ? evaluate_items(*expr, this, target) : std::nullopt;
}

bool Ad::operator==(const Ad& other) const {
  return std::equal(begin(), end(), other.begin(), other.end(), [](const Attribute& a, const Attribute& b) {
    return equals_nocase(a.name, b.name) && a.expr == b.expr;
  });
}

void Ad::Iterator::settle() {
  current_ = nullptr;
  Key current_key;
  for (Cursor& cursor : cursors_) {
    if (cursor.layer == nullptr || cursor.next == cursor.layer->own_.size()) continue;
    const Key key = cursor.layer->keys_[cursor.next];
    const Attribute& candidate = cursor.layer->own_[key.position];
    const int order = current_ != nullptr ? compare(key, candidate.name, current_key, current_->name) : -1;
    if (order < 0) {
      for (Cursor& earlier : cursors_) earlier.is_current = false;
      current_ = &candidate;
      current_key = key;
    }
    cursor.is_current = order <= 0;
  }
}

Ad::Iterator& Ad::Iterator::operator++() {
  for (Cursor& cursor : cursors_) cursor.next += std::exchange(cursor.is_current, false) ? 1 : 0;
  settle();
  return *this;
}

Ad::Iterator Ad::Iterator::operator++(int) {
  const Iterator before = *this;
  ++*this;
  return before;
}

}  // namespace startd::classad
