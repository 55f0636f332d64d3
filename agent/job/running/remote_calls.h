// The shadow's calls on files, in the numbers of HTCondor's condor_sys.h. Paths are relative to the job's
// Iwd.
#pragma once

#include <cstdint>
#include <string_view>

#include "agent/pool/wire/message.h"

namespace startd::job::remote {

// The most that one call moves. With so little, a restarted daemon can always take the connection over.
inline constexpr std::int64_t kChunkBytes = 32 << 10;

// The flags of open(), as they are on the wire.
inline constexpr int kRead = 0;
inline constexpr int kWrite = 1;
inline constexpr int kReadAndWrite = 2;
inline constexpr int kCreate = 0x100;
inline constexpr int kTruncate = 0x200;
inline constexpr int kExclusive = 0x400;
inline constexpr int kAppend = 0x1000;

inline wire::MessageWriter call(int number) { return wire::MessageWriter().integer(number); }

inline wire::MessageWriter open(std::string_view path, int flags, std::int64_t mode) {
  return call(66).integer(flags).integer(mode).string(path);
}
inline wire::MessageWriter close(std::int64_t file) { return call(10).integer(file); }
inline wire::MessageWriter sync(std::int64_t file) { return call(26).integer(file); }
inline wire::MessageWriter status(std::int64_t file) { return call(24).integer(file); }
inline wire::MessageWriter seek_end(std::int64_t file) {
  return call(54).integer(file).integer(0).integer(2);
}

// With a negative offset, these two go by the file's position.
inline wire::MessageWriter read(std::int64_t file, std::int64_t length, std::int64_t offset) {
  if (offset < 0) return call(71).integer(file).integer(length);
  return call(289).integer(file).integer(length).integer(offset);
}
inline wire::MessageWriter write(std::int64_t file, std::string_view bytes, std::int64_t offset) {
  if (offset < 0) return call(120).integer(file).integer(std::ssize(bytes)).bytes(bytes);
  return call(290).integer(file).integer(std::ssize(bytes)).integer(offset).bytes(bytes);
}

}  // namespace startd::job::remote
