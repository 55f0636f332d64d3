#include "slots/classad/ad.h"

#include <algorithm>
#include <numeric>

#include "probes/base/text.h"

namespace startd::classad {
namespace {

// The place of that name among sorted attributes.
template <typename Attributes>
auto place_of(Attributes& attributes, std::string_view name) {
  return std::partition_point(attributes.begin(), attributes.end(), [&](const Attribute& attribute) {
    return compare_nocase(attribute.name, name) < 0;
  });
}

const Attribute* find_in(const std::vector<Attribute>& attributes, std::string_view name) {
  const auto place = place_of(attributes, name);
  return place != attributes.end() && equals_nocase(place->name, name) ? &*place : nullptr;
}

}  // namespace

Ad::Ad(std::vector<Attribute> attributes) {
  // Sorting positions moves no strings, and keeps equal names in their order.
  std::vector<std::size_t> order(attributes.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
    return compare_nocase(attributes[a].name, attributes[b].name) < 0;
  });
  own_.reserve(attributes.size());
  for (const std::size_t position : order) {
    Attribute& next = attributes[position];
    if (!own_.empty() && equals_nocase(own_.back().name, next.name)) {
      own_.back().expr = std::move(next.expr);
    } else {
      own_.push_back(std::move(next));
    }
  }
}

void Ad::set_base(std::shared_ptr<const Ad> base) {
  if (base && base->base_)
    base = std::make_shared<const Ad>(std::vector<Attribute>(base->begin(), base->end()));
  base_ = std::move(base);
}

void Ad::set(std::string_view name, Expr expr) {
  const auto place = place_of(own_, name);
  if (place != own_.end() && equals_nocase(place->name, name)) {
    place->expr = std::move(expr);
    return;
  }
  const auto position = place - own_.begin();
  Attribute added{std::string(name), std::move(expr)};
  // Ads are many and live long, so they grow by less than a vector would.
  if (own_.size() == own_.capacity()) own_.reserve(own_.size() + own_.size() / 4 + 4);
  own_.insert(own_.begin() + position, std::move(added));
}

Result<> Ad::set_parsed(std::string_view name, std::string_view expression) {
  set(name, TRY(parse_expr(expression)));
  return {};
}

void Ad::update(const Ad& other) {
  if (&other == this) return;
  std::vector<Attribute> added;
  for (const Attribute& attribute : other) {
    const auto place = place_of(own_, attribute.name);
    if (place != own_.end() && equals_nocase(place->name, attribute.name)) {
      place->expr = attribute.expr;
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
  own_ = std::move(merged);
}

bool Ad::erase(std::string_view name) {
  if (base_ && base_->contains(name)) {
    std::vector<Attribute> flat(begin(), end());
    flat.erase(place_of(flat, name));
    own_ = std::move(flat);
    base_.reset();
    return true;
  }
  if (!find_in(own_, name)) return false;
  own_.erase(place_of(own_, name));
  return true;
}

const Expr* Ad::find(std::string_view name) const {
  if (const Attribute* attribute = find_in(own_, name)) return &attribute->expr;
  return base_ ? base_->find(name) : nullptr;
}

std::size_t Ad::size() const { return base_ ? std::distance(begin(), end()) : own_.size(); }

Ad::Iterator Ad::begin() const {
  Iterator first = end();
  first.own_.next = own_.data();
  if (base_) first.base_.next = base_->own_.data();
  return first;
}

Ad::Iterator Ad::end() const {
  const Attribute* own_end = own_.data() + own_.size();
  const Attribute* base_end = base_ ? base_->own_.data() + base_->own_.size() : nullptr;
  return {{own_end, own_end}, {base_end, base_end}};
}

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

int Ad::Iterator::order() const {
  if (base_.next == base_.end) return -1;
  if (own_.next == own_.end) return 1;
  return compare_nocase(own_.next->name, base_.next->name);
}

Ad::Iterator& Ad::Iterator::operator++() {
  const int next = order();
  if (next <= 0) ++own_.next;
  if (next >= 0) ++base_.next;
  return *this;
}

Ad::Iterator Ad::Iterator::operator++(int) {
  const Iterator before = *this;
  ++*this;
  return before;
}

}  // namespace startd::classad
