// The fuzz targets, and what they share. Each takes any bytes, and aborts if the code breaks a promise.
//
// None may run a program, use the network, or touch a file outside a Scratch folder.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

#include "probes/base/result.h"

namespace startd::fuzz {

void fuzz_classad(std::string_view input);
void fuzz_config(std::string_view input);
void fuzz_containers(std::string_view input);
void fuzz_credentials(std::string_view input);
void fuzz_framing(std::string_view input);
void fuzz_handshake(std::string_view input);
void fuzz_records(std::string_view input);
void fuzz_running(std::string_view input);
void fuzz_transfer(std::string_view input);

inline void require(bool holds, std::string_view promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", std::string(promise).c_str());
  std::abort();
}

template <typename T>
T must(Result<T> result) {
  if (!result) require(false, result.error().message);
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

// Takes what precedes the separator off the text, and the separator too.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

}  // namespace startd::fuzz
