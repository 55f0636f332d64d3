#include "agent/guard/file_store.h"

#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "agent/guard/shared_blocks.h"
#include "agent/guard/tree_walk.h"
#include "probes/base/fields.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::guard {
namespace {

// The number is the version of the layout.
constexpr const char* kStoreEntries = "entries-1";
constexpr const char* kStoreSize = "bytes";
constexpr const char* kStoreTurns = "turns";
constexpr const char* kStorePromise = "promised";
constexpr const char* kStoreFreed = "freed";
constexpr std::size_t kMostStoreEntries = 1000;
// No entry has its name from this key, so one that is being filled is counted but never found.
constexpr const char* kDraftKey = "draft";
// By then the kernel has written a file out by itself.
constexpr std::time_t kWrittenAfterSeconds = 60;
// XFS, ZFS and btrfs free a removed file's blocks in the background, btrfs with its next commit.
constexpr std::time_t kFreedAfterSeconds = 35;
constexpr std::time_t kTrialSeconds = 3600;

// Keys with the same number take each other's place, but are never mistaken for each other.
std::int64_t number_of_key(const std::string& key) {
  std::uint64_t hash = 14695981039346656037U;  // FNV-1a
  for (const char c : key) hash = (hash ^ static_cast<unsigned char>(c)) * 1099511628211U;
  return static_cast<std::int64_t>(hash >> 2) + 1;
}

std::string entry_name(const std::string& key) { return fmt::format("{:016x}", number_of_key(key)); }

Result<Fd> open_own_folder(int parent, const std::string& name, mode_t mode, bool create) {
  if (create && mkdirat(parent, name.c_str(), mode) != 0 && errno != EEXIST)
    return fail_errno("cannot create {}", name);
  Fd folder = TRY(open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  struct stat info {};
  if (fstat(folder.get(), &info) != 0 || info.st_uid != geteuid() || (info.st_mode & 0777 & ~mode) != 0)
    return fail("{} belongs to another user, or is open to others", name);
  return folder;
}

const std::string& present_boot() {
  static const std::string kBoot = read_file("/proc/sys/kernel/random/boot_id").value_or("");
  return kBoot;
}

// No job is to wait for the disk. So a file that a crash could leave half written counts only in this boot.
Result<> write_about(int folder, const std::string& key, const std::string& version, bool is_on_disk = true) {
  Fields about;
  about.add("key", key).add("version", version);
  if (!is_on_disk) about.add("boot", present_boot());
  return replace_file_at(folder, "about", about.encode(), 0600);
}

Result<Fd> reserve_data(int folder, std::int64_t bytes) {
  Fd data = TRY(open_at(folder, "data", O_WRONLY | O_CREAT | O_EXCL, 0444));
  if (fchmod(data.get(), 0444) != 0 || ftruncate(data.get(), bytes) != 0 ||
      (bytes > 0 && fallocate(data.get(), 0, 0, bytes) != 0 && errno != EOPNOTSUPP))
    return fail_errno("cannot make room for the file");
  return data;
}

// Nothing while a job has the file open or linked. The kernel grants a lease only if nobody has it open.
std::int64_t bytes_freed_by_removing(int folder, const std::string& name) {
  const Fd file = open_at(folder, name, O_RDONLY).value_or({});
  struct stat info {};
  // Whoever breaks the lease would otherwise end us with SIGIO.
  if (fstat(file.get(), &info) != 0 || info.st_nlink > 1 || fcntl(file.get(), F_SETSIG, SIGURG) != 0 ||
      fcntl(file.get(), F_SETLEASE, F_WRLCK) != 0)
    return 0;
  fcntl(file.get(), F_SETLEASE, F_UNLCK);
  SharedBlocks shared;
  shared.add(folder, name, info);
  return info.st_blocks * S_BLKSIZE - shared.overstated_bytes();
}

}  // namespace

Result<> copy_content(int from, int to, std::int64_t bytes, std::int64_t offset) {
  const std::int64_t end = offset + bytes;
  for (off_t at = offset; at < end;) {
    ssize_t count = copy_file_range(from, &at, to, nullptr, end - at, 0);
    if (count < 0) count = sendfile(to, from, &at, end - at);  // between file systems
    if (count == 0) return fail("the file has shrunk");
    if (count < 0) return fail_errno("cannot copy the file");
  }
  return {};
}

// A folder with the files `about`, whose time is that of the last use, and `data`.
struct FileStore::Entry {
  std::string name;
  std::string key;
  std::string version;
  std::int64_t bytes = 0;
  std::pair<std::int64_t, std::int64_t> used;
  bool is_on_disk = true;
};

Result<FileStore> FileStore::open(int parent, const std::string& name, bool create) {
  Fd top = TRY(open_own_folder(parent, name, 0755, create));
  Fd entries = TRY(open_own_folder(top.get(), kStoreEntries, 0700, true));
  return FileStore(std::move(top), std::move(entries));
}

std::int64_t FileStore::bytes_in(const std::string& path) {
  const Result<Fd> file = open_at(AT_FDCWD, path + "/" + kStoreSize, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat info {};
  // In an EXECUTE that is open to all, anybody could have made it.
  if (!file || fstat(file->get(), &info) != 0 || (info.st_uid != 0 && info.st_uid != geteuid())) return 0;
  return std::max<std::int64_t>(parse_integer(read_all(file->get(), 32).value_or("")).value_or(0), 0);
}

Result<Fd> FileStore::lock() const {
  Fd file = TRY(open_at(top_.get(), "lock", O_RDWR | O_CREAT | O_NOFOLLOW, 0600));
  struct flock range {};
  range.l_type = F_WRLCK;
  range.l_len = 1;
  while (fcntl(file.get(), F_OFD_SETLKW, &range) != 0) {
    if (errno != EINTR) return fail_errno("cannot lock the cache");
  }
  return file;
}

// A file for each key: /proc/locks would show anybody a byte's offset, and so what is being fetched.
Result<Fd> FileStore::take_turn(const std::string& key, bool may_wait) const {
  Fd locked = TRY(lock());
  const Fd turns = TRY(open_own_folder(top_.get(), kStoreTurns, 0700, true));
  const std::string own = entry_name(key);
  for (const std::string& name : TRY(list_folder_at(turns.get(), "."))) {
    const Result<Fd> other = open_at(turns.get(), name, O_RDONLY);
    if (name != own && other && flock(other->get(), LOCK_EX | LOCK_NB) == 0)
      unlinkat(turns.get(), name.c_str(), 0);
  }
  Fd turn = TRY(open_at(turns.get(), own, O_RDONLY | O_CREAT, 0600));
  if (flock(turn.get(), LOCK_EX | LOCK_NB) == 0) return turn;
  locked.reset();
  if (!may_wait) return fail("it is another's turn");
  while (flock(turn.get(), LOCK_EX) != 0) {
    if (errno != EINTR) return fail_errno("cannot lock the cache");
  }
  return turn;
}

std::optional<FileStore::Entry> FileStore::read_entry(const std::string& name) const {
  const Result<Fd> file = open_at(entries_.get(), name + "/about", O_RDONLY);
  const Fields about = Fields::decode(file ? read_all(file->get()).value_or("") : "").value_or({});
  struct stat info {};
  if (!about.has("key") || fstat(file->get(), &info) != 0) return std::nullopt;
  if (about.has("boot") && about.text("boot") != present_boot()) return std::nullopt;
  Entry entry{name, about.text("key"), about.text("version"), 0, {info.st_mtim.tv_sec, info.st_mtim.tv_nsec}};
  if (fstatat(entries_.get(), (name + "/data").c_str(), &info, 0) == 0) entry.bytes = info.st_size;
  entry.is_on_disk = !about.has("boot");
  return entry;
}

void FileStore::note_use(const Entry& entry) const {
  utimensat(entries_.get(), (entry.name + "/about").c_str(), nullptr, 0);
  if (entry.is_on_disk) return;
  const Fd folder = open_at(entries_.get(), entry.name, O_RDONLY).value_or({});
  const Fd data = open_at(folder.get(), "data", O_RDONLY).value_or({});
  struct stat info {};
  if (fstat(data.get(), &info) == 0 && std::time(nullptr) - info.st_mtime >= kWrittenAfterSeconds &&
      fdatasync(data.get()) == 0)
    (void)write_about(folder.get(), entry.key, entry.version);
}

// Also removes what a process that was killed has left half made.
std::vector<FileStore::Entry> FileStore::oldest_first() const {
  std::vector<Entry> entries;
  for (const std::string& name : list_folder_at(entries_.get(), ".").value_or({})) {
    if (std::optional<Entry> entry = read_entry(name)) {
      entries.push_back(*std::move(entry));
    } else {
      (void)remove_tree(entries_.get(), name);
    }
  }
  std::ranges::sort(entries, {}, &Entry::used);
  return entries;
}

std::int64_t FileStore::shown_free_bytes() const {
  struct statvfs disk {};
  return fstatvfs(top_.get(), &disk) == 0 ? static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize) : 0;
}

// Once the free room has moved, what was due has either come, or would come too late.
std::int64_t FileStore::free_bytes() const {
  const std::int64_t shown = shown_free_bytes();
  const Fields freed = Fields::decode(read_file_at(top_.get(), kStoreFreed).value_or("")).value_or({});
  const std::int64_t then = freed.integer("shown").value_or(0);
  const bool is_due = std::abs(std::time(nullptr) - freed.integer("time").value_or(0)) < kFreedAfterSeconds &&
                      std::abs(shown - then) <= std::min(then / 8, freed.integer("due").value_or(0) / 2);
  return shown + (is_due ? freed.integer("due").value_or(0) : 0);
}

void FileStore::make_room(std::vector<Entry> entries, const Limits& limits, std::int64_t for_bytes,
                          std::size_t for_entries) const {
  std::size_t count = entries.size() + for_entries;
  std::erase_if(entries, [&](const Entry& entry) {
    const bool goes =
        count > kMostStoreEntries && entry.bytes < kSmallBytes && remove_tree(entries_.get(), entry.name);
    if (goes) --count;
    return goes;
  });
  std::int64_t held = 0;
  for (const Entry& entry : entries) held += entry.bytes;
  const std::int64_t free = free_bytes();
  std::int64_t freed = 0;
  for (const Entry& entry : entries) {
    const bool is_tight = held + for_bytes > limits.most_bytes ||
                          std::max(free + freed, shown_free_bytes()) - for_bytes < limits.keep_free_bytes;
    if (count <= kMostStoreEntries && (!is_tight || entry.bytes == 0)) continue;
    const std::int64_t bytes = bytes_freed_by_removing(entries_.get(), entry.name + "/data");
    if (!remove_tree(entries_.get(), entry.name)) continue;
    freed += bytes;
    held -= entry.bytes;
    --count;
  }
  // For the other processes, each of which would remove as much again.
  if (const std::int64_t shown = shown_free_bytes(); freed > 0) {
    Fields note;
    note.add_integer("time", std::time(nullptr)).add_integer("shown", shown);
    (void)replace_file_at(top_.get(), kStoreFreed, note.add_integer("due", free + freed - shown).encode(),
                          0600);
  }
  (void)replace_file_at(top_.get(), kStoreSize, std::to_string(held + for_bytes), 0644);
}

std::optional<std::string> FileStore::find(const std::string& key) const {
  const Result<Fd> locked = lock();
  const std::optional<Entry> entry = read_entry(entry_name(key));
  return entry && entry->key == key ? std::optional(entry->version) : std::nullopt;
}

std::optional<FileStore::Held> FileStore::read(const std::string& key) const {
  const Result<Fd> locked = lock();
  const std::optional<Entry> entry = read_entry(entry_name(key));
  if (!locked || !entry || entry->key != key) return std::nullopt;
  note_use(*entry);
  return Held{entry->version, open_at(entries_.get(), entry->name + "/data", O_RDONLY).value_or({})};
}

Result<> FileStore::link(const std::string& key, const std::string& version, int folder,
                         const std::string& name) const {
  const Fd locked = TRY(lock());
  const std::optional<Entry> entry = read_entry(entry_name(key));
  if (!entry || entry->key != key || entry->version != version) return fail("it is not in the cache");
  if (linkat(entries_.get(), (entry->name + "/data").c_str(), folder, name.c_str(), 0) != 0)
    return fail_errno("cannot take it from the cache");
  note_use(*entry);
  return {};
}

Result<> FileStore::put(const std::string& key, const std::string& version, int file,
                        const Limits& limits) const {
  const std::string name = entry_name(key);
  Fd locked = TRY(lock());
  const std::int64_t promised =
      parse_integer(startd::trim(read_file_at(top_.get(), kStorePromise).value_or(""))).value_or(0);
  const Limits present{limits.most_bytes, std::max(limits.keep_free_bytes, promised)};
  TRY(remove_tree(entries_.get(), name));
  std::vector<Entry> entries = oldest_first();
  std::int64_t room = free_bytes() - present.keep_free_bytes;
  for (const Entry& entry : entries) room += entry.bytes;
  struct stat info {};
  const bool fits = file >= 0 && fstat(file, &info) == 0 && S_ISREG(info.st_mode) &&
                    info.st_size <= std::min(limits.most_bytes, room);
  make_room(std::move(entries), present, fits ? info.st_size : 0, 1);
  const Fd folder = TRY(open_own_folder(entries_.get(), name, 0700, true));
  if (!fits) return write_about(folder.get(), key, version);

  TRY(write_about(folder.get(), kDraftKey, ""));
  const Result<Fd> data = reserve_data(folder.get(), info.st_size);
  locked.reset();
  // Whoever made the original may still have it open for writing.
  Result<> copied = data ? copy_content(file, data->get(), info.st_size) : data.error();
  locked = TRY(lock());
  if (!copied) {
    unlinkat(folder.get(), "data", 0);
    make_room(oldest_first(), present);
  }
  // This fails if the draft has had to make room.
  TRY(write_about(folder.get(), key, version, !copied));
  return copied;
}

void FileStore::remove(const std::string& key) const {
  const Result<Fd> locked = lock();
  (void)remove_tree(entries_.get(), entry_name(key));
  make_room(oldest_first(), {INT64_MAX, 0});
}

void FileStore::put_on_trial(const std::string& key) const {
  std::array<timespec, 2> times{};
  clock_gettime(CLOCK_REALTIME, &times[1]);
  times[1].tv_sec -= kTrialSeconds;
  utimensat(entries_.get(), (entry_name(key) + "/about").c_str(), times.data(), 0);
}

void FileStore::trim(const Limits& limits) const {
  // In place and of one length, so that it needs no lock.
  if (const Result<Fd> promise = open_at(top_.get(), kStorePromise, O_WRONLY | O_CREAT | O_NOFOLLOW, 0600))
    (void)write_all(promise->get(), fmt::format("{:20}", limits.keep_free_bytes));
  const std::int64_t held = parse_integer(read_file_at(top_.get(), kStoreSize).value_or("")).value_or(1);
  if (held == 0 || (held <= limits.most_bytes && free_bytes() >= limits.keep_free_bytes)) return;
  const Result<Fd> locked = lock();
  make_room(oldest_first(), limits);
}

std::vector<std::string> FileStore::keys() const {
  const Result<Fd> locked = lock();
  std::vector<std::string> keys;
  for (Entry& entry : oldest_first()) keys.push_back(std::move(entry.key));
  return keys;
}

}  // namespace startd::guard
