// Files that are kept for later jobs, within a size limit. The least recently used go first.
//
// Only the keeper's user can enter a store. A file comes in as a copy, and goes out as a hard link or a
// descriptor that nobody may write to, so a store lies on the file system of the sandboxes. Many processes
// may use one at once.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "probes/base/fd.h"
#include "probes/base/result.h"

namespace startd::guard {

// In EXECUTE.
inline constexpr const char* kFileCacheFolder = ".startd-cache";
// Of an input without a file, for which jobs still take turns. With any other version they do not.
inline constexpr const char* kSecondTryVersion = "second try";

// From `offset` in `from` to where `to` stands. The two share their blocks, until either is written to, where
// the file system can.
Result<> copy_content(int from, int to, std::int64_t bytes, std::int64_t offset = 0);

class FileStore {
 public:
  // Where there are too many entries, those below this size go first.
  static constexpr std::int64_t kSmallBytes = 1 << 20;

  struct Held {
    std::string version;
    Fd file;  // for reading, if it was kept
  };

  struct Limits {
    std::int64_t most_bytes = 0;
    std::int64_t keep_free_bytes = 0;  // of the file system
  };

  // Fails with ENOENT if there is none and `create` is false.
  static Result<FileStore> open(int parent, const std::string& name, bool create);
  // What the store at this path holds. Any user may ask.
  static std::int64_t bytes_in(const std::string& path);

  // Waits for whoever else is fetching that key, and makes others wait while the result is open.
  Result<Fd> take_turn(const std::string& key, bool may_wait = true) const;
  // The version that put() was given.
  std::optional<std::string> find(const std::string& key) const;
  // Counts as a use, like link().
  std::optional<Held> read(const std::string& key) const;
  // Fails if the store no longer has a file of that version.
  Result<> link(const std::string& key, const std::string& version, int folder,
                const std::string& name) const;
  // Replaces any other version. Without a `file`, or if it cannot fit, only the key and version are kept.
  Result<> put(const std::string& key, const std::string& version, int file, const Limits& limits) const;
  void remove(const std::string& key) const;
  // Until its next use, it goes before all that have been used in the last hour.
  void put_on_trial(const std::string& key) const;
  // A put() with older limits will also keep that much free.
  void trim(const Limits& limits) const;
  // Of the file system, with what removed files are about to give back.
  std::int64_t free_bytes() const;
  // The least recently used comes first.
  std::vector<std::string> keys() const;

 private:
  struct Entry;

  FileStore(Fd top, Fd entries) : top_(std::move(top)), entries_(std::move(entries)) {}
  Result<Fd> lock() const;
  std::optional<Entry> read_entry(const std::string& name) const;
  std::vector<Entry> oldest_first() const;
  std::int64_t shown_free_bytes() const;
  void make_room(std::vector<Entry> entries, const Limits& limits, std::int64_t for_bytes = 0,
                 std::size_t for_entries = 0) const;
  void note_use(const Entry& entry) const;

  Fd top_;
  Fd entries_;
};

}  // namespace startd::guard
