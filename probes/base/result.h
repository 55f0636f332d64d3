// The one type for expected failures: a value, or a message fit to show to an administrator.
#pragma once

#include <fmt/core.h>
#if FMT_VERSION >= 110000  // before that the smaller header has fmt::format(), and compiles faster
#include <fmt/format.h>
#endif

#include <cerrno>
#include <optional>
#include <string>
#include <utility>
#include <variant>

namespace startd {

struct Error {
  std::string message;
  int code = 0;  // errno, where a system call failed
};

template <typename T = void>
class [[nodiscard]] Result {
 public:
  template <typename U = T>
  requires(std::is_convertible_v<U, T> && !std::is_same_v<std::remove_cvref_t<U>, Error> &&
           !std::is_same_v<std::remove_cvref_t<U>, Result>)
      Result(U&& value)  // NOLINT(bugprone-forwarding-reference-overload): constrained above
      : state_(std::in_place_index<0>, std::forward<U>(value)) {}
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() & { return std::get<0>(state_); }
  const T& operator*() const& { return std::get<0>(state_); }
  T operator*() && { return std::get<0>(std::move(state_)); }
  T* operator->() { return &std::get<0>(state_); }
  const T* operator->() const { return &std::get<0>(state_); }
  T value_or(T fallback) const& { return *this ? **this : std::move(fallback); }
  T value_or(T fallback) && { return *this ? *std::move(*this) : std::move(fallback); }
  const Error& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, Error> state_;
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  explicit operator bool() const { return !error_; }
  void operator*() const {}
  const Error& error() const { return *error_; }

 private:
  std::optional<Error> error_;
};

template <typename... Args>
Error fail(fmt::format_string<Args...> format, Args&&... args) {
  return {fmt::format(format, std::forward<Args>(args)...)};
}

// "<what>: <the text of code>".
Error system_error(int code, std::string_view what);

// Like fail(), followed by the text of the current errno.
template <typename... Args>
Error fail_errno(fmt::format_string<Args...> format, Args&&... args) {
  const int code = errno;
  return system_error(code, fmt::format(format, std::forward<Args>(args)...));
}

// Puts "<context>: " before the message of a failure.
template <typename T>
Result<T> in_context(std::string_view context, Result<T> result) {
  if (result) return result;
  return Error{fmt::format("{}: {}", context, result.error().message), result.error().code};
}

}  // namespace startd

// The value of a Result; on failure, returns the error from the enclosing function.
#define TRY(...) STARTD_TRY(STARTD_JOIN(tried_, __COUNTER__), __VA_ARGS__)
#define STARTD_JOIN(a, b) STARTD_JOIN_EXPANDED(a, b)
#define STARTD_JOIN_EXPANDED(a, b) a##b
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared here
#define STARTD_TRY(name, ...)       \
  ({                                \
    auto name = (__VA_ARGS__);      \
    if (!name) return name.error(); \
    *std::move(name);               \
  })
// NOLINTEND(bugprone-macro-parentheses)
