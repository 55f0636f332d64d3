#include "slots/classad/ad.h"

#include <algorithm>
#include <numeric>

#include "probes/base/text.h"

namespace startd::classad {
namespace {

// Keys that differ are in the order of their names.
std::uint64_t key_of(std::string_view name) {
  std::uint64_t key = 0;
  for (std::size_t i = 0; i < sizeof key; ++i)
    key = key << 8 | (i < name.size() ? static_cast<unsigned char>(to_lower(name[i])) : 0);
  return key;
}

int compare_names(std::uint64_t key, const std::string& name, std::uint64_t other_key,
                  std::string_view other) {
  if (key != other_key) return key < other_key ? -1 : 1;
  return compare_nocase(name, other);
}

}  // namespace

Ad::Ad(std::vector<Attribute> attributes) {
  // Sorting positions moves no strings, and keeps equal names in their order.
  std::vector<std::pair<std::uint64_t, std::size_t>> order;
  order.reserve(attributes.size());
  for (const Attribute& attribute : attributes) order.emplace_back(key_of(attribute.name), order.size());
  std::stable_sort(order.begin(), order.end(), [&](const auto& a, const auto& b) {
    return compare_names(a.first, attributes[a.second].name, b.first, attributes[b.second].name) < 0;
  });
  own_.reserve(attributes.size());
  keys_.reserve(attributes.size());
  for (const auto& [key, position] : order) {
    Attribute& next = attributes[position];
    if (!own_.empty() && compare_names(keys_.back(), own_.back().name, key, next.name) == 0) {
      own_.back().expr = std::move(next.expr);
    } else {
      own_.push_back(std::move(next));
      keys_.push_back(key);
    }
  }
}

Ad::Place Ad::place_of(std::string_view name) const {
  const std::uint64_t key = key_of(name);
  std::size_t low = 0;
  for (std::size_t high = keys_.size(); low < high;) {
    const std::size_t middle = std::midpoint(low, high);
    const int order = compare_names(keys_[middle], own_[middle].name, key, name);
    if (order == 0) return {middle, true};
    if (order < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return {low, false};
}

void Ad::hold_sorted(std::vector<Attribute> attributes) {
  own_ = std::move(attributes);
  keys_.resize(own_.size());
  std::ranges::transform(own_, keys_.begin(),
                         [](const Attribute& attribute) { return key_of(attribute.name); });
}

void Ad::set_base(std::shared_ptr<const Ad> base) {
  std::size_t layers = 1;
  for (const Ad* below = base.get(); below != nullptr; below = below->base_.get()) ++layers;
  if (layers > kMostLayers)
    base = std::make_shared<const Ad>(std::vector<Attribute>(base->begin(), base->end()));
  base_ = std::move(base);
}

void Ad::set(std::string_view name, Expr expr) {
  const auto [index, is_taken] = place_of(name);
  if (is_taken) {
    own_[index].expr = std::move(expr);
    return;
  }
  Attribute added{std::string(name), std::move(expr)};
  // Ads are many and live long, so they grow by less than a vector would.
  if (own_.size() == own_.capacity()) {
    own_.reserve(own_.size() + own_.size() / 4 + 8);
    keys_.reserve(own_.capacity());
  }
  keys_.insert(keys_.begin() + static_cast<std::ptrdiff_t>(index), key_of(added.name));
  own_.insert(own_.begin() + static_cast<std::ptrdiff_t>(index), std::move(added));
}

Result<> Ad::set_parsed(std::string_view name, std::string_view expression) {
  set(name, TRY(parse_expr(expression)));
  return {};
}

void Ad::update(const Ad& other) {
  if (&other == this) return;
  std::vector<Attribute> added;
  for (const Attribute& attribute : other) {
    if (const Place place = place_of(attribute.name); place.is_taken) {
      own_[place.index].expr = attribute.expr;
    } else {
      added.push_back(attribute);
    }
  }
  if (added.empty()) return;
  std::vector<Attribute> merged;
  merged.reserve(own_.size() + added.size());
  std::merge(std::move_iterator(own_.begin()), std::move_iterator(own_.end()),
             std::move_iterator(added.begin()), std::move_iterator(added.end()), std::back_inserter(merged),
             [](const Attribute& a, const Attribute& b) { return compare_nocase(a.name, b.name) < 0; });
  hold_sorted(std::move(merged));
}

bool Ad::erase(std::string_view name) {
  if (base_ && base_->contains(name)) {
    hold_sorted({begin(), end()});
    base_.reset();
  }
  const auto [index, is_taken] = place_of(name);
  if (!is_taken) return false;
  own_.erase(own_.begin() + static_cast<std::ptrdiff_t>(index));
  keys_.erase(keys_.begin() + static_cast<std::ptrdiff_t>(index));
  return true;
}

const Expr* Ad::find(std::string_view name) const {
  if (const Place place = place_of(name); place.is_taken) return &own_[place.index].expr;
  return base_ ? base_->find(name) : nullptr;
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
  std::uint64_t current_key = 0;
  for (Cursor& cursor : cursors_) {
    if (cursor.layer == nullptr || cursor.next == cursor.layer->own_.size()) continue;
    const Attribute& candidate = cursor.layer->own_[cursor.next];
    const std::uint64_t key = cursor.layer->keys_[cursor.next];
    const int order =
        current_ != nullptr ? compare_names(key, candidate.name, current_key, current_->name) : -1;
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
