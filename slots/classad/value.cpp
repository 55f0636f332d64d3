#include "slots/classad/value.h"

#include <cmath>
#include <limits>

#include "slots/classad/node.h"

namespace startd::classad {

Value Value::error() {
  Value value;
  value.state_ = ErrorTag{};
  return value;
}

Value::Value(std::string value) : state_(std::make_shared<const std::string>(std::move(value))) {}
Value::Value(std::vector<Expr> items) : state_(ListState{Node::shared(Expr(std::move(items)))}) {}
Value::Value(Ad ad) : state_(AdState{Node::shared(Expr(std::move(ad)))}) {}

std::optional<bool> Value::boolean() const {
  if (const bool* value = std::get_if<bool>(&state_)) return *value;
  const auto number = real();
  return number ? std::optional(*number != 0) : std::nullopt;
}

std::optional<std::int64_t> Value::integer() const {
  using Range = std::numeric_limits<std::int64_t>;
  if (const auto* value = std::get_if<std::int64_t>(&state_)) return *value;
  const auto number = real();
  if (!number || std::isnan(*number)) return std::nullopt;
  if (std::fabs(*number) >= 0x1p63) return *number > 0 ? Range::max() : Range::min();
  return static_cast<std::int64_t>(*number);
}

std::optional<double> Value::real() const {
  switch (type()) {
    case Type::boolean: return std::get<bool>(state_) ? 1 : 0;
    case Type::integer: return static_cast<double>(std::get<std::int64_t>(state_));
    case Type::real: return std::get<double>(state_);
    default: return std::nullopt;
  }
}

std::optional<std::string> Value::string() const { return text() ? std::optional(*text()) : std::nullopt; }

std::optional<AbsoluteTime> Value::absolute_time() const {
  const auto* time = std::get_if<AbsoluteTime>(&state_);
  return time ? std::optional(*time) : std::nullopt;
}

std::optional<RelativeTime> Value::relative_time() const {
  const auto* time = std::get_if<RelativeTime>(&state_);
  return time ? std::optional(*time) : std::nullopt;
}

const std::string* Value::text() const {
  const auto* text = std::get_if<std::shared_ptr<const std::string>>(&state_);
  return text ? text->get() : nullptr;
}

const std::vector<Expr>* Value::list() const {
  const auto* list = std::get_if<ListState>(&state_);
  return list ? &list->node->children : nullptr;
}

const Ad* Value::ad() const {
  const auto* ad = std::get_if<AdState>(&state_);
  if (!ad) return nullptr;
  return ad->node ? &ad->node->ad() : ad->scope->ad;
}

std::string Value::to_string(Syntax syntax) const { return Expr(*this).to_string(syntax); }

bool Value::operator==(const Value& other) const {
  if (type() != other.type()) return false;
  switch (type()) {
    case Type::undefined:
    case Type::error: return true;
    case Type::boolean:
    case Type::integer: return integer() == other.integer();
    case Type::real: return real() == other.real();
    case Type::absolute_time: return absolute_time() == other.absolute_time();
    case Type::relative_time: return relative_time() == other.relative_time();
    case Type::string: return *text() == *other.text();
    case Type::list: return *list() == *other.list();
    case Type::ad: return *ad() == *other.ad();
  }
  return false;
}

}  // namespace startd::classad
