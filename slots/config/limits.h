// What a configuration may ask of us. Each is far above real use; past one, loading fails with a message.
#pragma once

#include <cstddef>

namespace startd::config {

inline constexpr std::size_t kMaxSourceBytes = std::size_t{16} << 20;  // all files and commands together
inline constexpr std::size_t kMaxSources = 10'000;
inline constexpr int kMaxIncludeDepth = 20;
inline constexpr std::size_t kMaxMacros = 100'000;
inline constexpr std::size_t kMaxWarnings = 1000;    // further ones are dropped
inline constexpr std::size_t kMaxSuggestions = 200;  // further unknown names get none
inline constexpr std::size_t kMaxStarterViews = 64;  // slot types with a SLOT_TYPE_<N>.<knob>
inline constexpr std::size_t kMaxNameBytes = 255;
inline constexpr std::size_t kMaxValueBytes = std::size_t{1} << 20;
inline constexpr int kMaxExpansionDepth = 100;
inline constexpr std::size_t kMaxExpansionWork = std::size_t{64} << 20;  // bytes read and written
inline constexpr int kCommandTimeoutSeconds = 60;

}  // namespace startd::config
