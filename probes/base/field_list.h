// Lets a stored or sent type list its fields once, for both directions:
//
//   constexpr auto kDrainFields = [](auto& drain, auto& field) { field("id", drain.id); };
//   write_fields(drain, kDrainFields);
//   read_fields<Drain>(fields, kDrainFields);
//
// A number that is absent keeps its default. Other kinds of value specialize FieldForm.
#pragma once

#include <concepts>
#include <type_traits>

#include "probes/base/fields.h"
#include "probes/base/text.h"

namespace startd {

// write(value) gives the text of one field, and read(text) a Result.
template <typename T>
struct FieldForm;

template <>
struct FieldForm<std::string> {
  static std::string write(const std::string& value) { return value; }
  static Result<std::string> read(std::string text) { return text; }
};

template <typename T>
requires requires(const T& value) {
  { T::parse(value.to_string()) } -> std::same_as<Result<T>>;
}
struct FieldForm<T> {
  static std::string write(const T& value) { return value.to_string(); }
  static Result<T> read(const std::string& text) { return T::parse(text); }
};

template <>
struct FieldForm<Fields> {
  static std::string write(const Fields& value) { return value.encode(); }
  static Result<Fields> read(const std::string& bytes) { return Fields::decode(bytes); }
};

// A type that has to_fields() and from_fields(), inside one field.
template <typename T>
requires requires(const T& value) {
  { T::from_fields(value.to_fields()) } -> std::same_as<Result<T>>;
}
struct FieldForm<T> {
  static std::string write(const T& value) { return value.to_fields().encode(); }
  static Result<T> read(const std::string& bytes) { return T::from_fields(TRY(Fields::decode(bytes))); }
};

template <typename T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

struct FieldWriter {
  Fields fields;

  template <typename T>
  void operator()(std::string_view name, const T& value) {
    if constexpr (Scalar<T>) {
      fields.add_integer(name, static_cast<std::int64_t>(value));
    } else if constexpr (std::is_floating_point_v<T>) {
      fields.add_real(name, value);
    } else {
      fields.add(name, FieldForm<T>::write(value));
    }
  }
  template <typename T>
  void operator()(std::string_view name, const std::optional<T>& value) {
    if (value) (*this)(name, *value);
  }
  template <typename T>
  void operator()(std::string_view name, const std::vector<T>& values) {
    for (const T& value : values) (*this)(name, value);
  }
  // Absent if it is false, whatever its default.
  void flag(std::string_view name, bool value) { fields.add_flag(name, value); }
  // For a number whose default is zero.
  template <typename T>
  void unless_zero(std::string_view name, T value) {
    if (value != 0) (*this)(name, value);
  }
  // Fields that are all there or all absent. `first` is the name of one that the list always writes.
  template <typename T, typename List>
  void group(std::string_view /*first*/, const std::optional<T>& value, List list) {
    if (value) list(*value, *this);
  }
  // A value with a list of its own, inside one field.
  template <typename T, typename List>
  void nested(std::string_view name, const T& value, List list) {
    FieldWriter inner;
    list(value, inner);
    fields.add(name, inner.fields.encode());
  }
  template <typename T, typename List>
  void nested(std::string_view name, const std::optional<T>& value, List list) {
    if (value) nested(name, *value, list);
  }
  template <typename T, typename List>
  void nested(std::string_view name, const std::vector<T>& values, List list) {
    for (const T& value : values) nested(name, value, list);
  }
};

struct FieldReader {
  const Fields& fields;
  Result<> outcome;

  template <typename T>
  void operator()(std::string_view name, T& value) {
    if (!std::is_arithmetic_v<T> && !std::is_enum_v<T>) return convert(name, fields.text(name), value);
    if (fields.has(name)) convert(name, fields.text(name), value);
  }
  template <typename T>
  void operator()(std::string_view name, std::optional<T>& value) {
    if (fields.has(name)) convert(name, fields.text(name), value.emplace(T{}));
  }
  template <typename T>
  void operator()(std::string_view name, std::vector<T>& values) {
    for (std::string& text : fields.list(name)) convert(name, std::move(text), values.emplace_back());
  }
  void flag(std::string_view name, bool& value) const { value = fields.flag(name); }
  template <typename T>
  void unless_zero(std::string_view name, T& value) {
    (*this)(name, value);
  }
  template <typename T, typename List>
  void group(std::string_view first, std::optional<T>& value, List list) {
    if (fields.has(first)) list(value.emplace(T{}), *this);
  }
  template <typename T, typename List>
  void nested(std::string_view name, T& value, List list) {
    unpack(fields.text(name), value, list);
  }
  template <typename T, typename List>
  void nested(std::string_view name, std::optional<T>& value, List list) {
    if (fields.has(name)) unpack(fields.text(name), value.emplace(T{}), list);
  }
  template <typename T, typename List>
  void nested(std::string_view name, std::vector<T>& values, List list) {
    for (const std::string& bytes : fields.list(name)) unpack(bytes, values.emplace_back(), list);
  }

  template <typename T>
  void convert(std::string_view name, std::string text, T& value) {
    if constexpr (Scalar<T>) {
      const std::optional<std::int64_t> number = parse_integer(text);
      value = static_cast<T>(number.value_or(0));
      if (number != static_cast<std::int64_t>(value)) outcome = fail("the field {} has a bad value", name);
    } else if constexpr (std::is_floating_point_v<T>) {
      value = parse_real(text).value_or(value);
    } else if (Result<T> read = FieldForm<T>::read(std::move(text))) {
      value = *std::move(read);
    } else {
      outcome = read.error();
    }
  }
  template <typename T, typename List>
  void unpack(const std::string& bytes, T& value, List list) {
    const Result<Fields> inner = Fields::decode(bytes);
    if (!inner) return void(outcome = inner.error());
    FieldReader reader{*inner, outcome};
    list(value, reader);
    outcome = reader.outcome;
  }
};

template <typename Value, typename List>
Fields write_fields(const Value& value, List list) {
  FieldWriter writer;
  list(value, writer);
  return std::move(writer.fields);
}

template <typename Value, typename List>
Result<Value> read_fields(const Fields& fields, List list, Value value = Value()) {
  FieldReader reader{fields, {}};
  list(value, reader);
  TRY(reader.outcome);
  return value;
}

}  // namespace startd
