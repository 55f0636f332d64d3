#include "agent/daemon/store/record_store.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/text.h"

namespace startd::daemon {
namespace {

// A claim's record holds its job's ad and the list of its inputs.
constexpr std::size_t kMaxRecordBytes = std::size_t{1} << 30;

// FNV-1a. It finds damage; only our own account can write here.
std::string checksum_of(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

std::string draft_of(const std::string& name) { return "." + name + ".tmp"; }

// The old record is the next draft, since making a file each time costs more.
Result<> swap_in(int folder, const std::string& name, std::string_view content) {
  const std::string draft = draft_of(name);
  const Fd file(openat(folder, draft.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file) return fail_errno("cannot write {}", name);
  TRY(in_context(name, write_all(file.get(), content)));
  if (ftruncate(file.get(), std::ssize(content)) != 0) return fail_errno("cannot write {}", name);
  return swap_in_at(folder, draft, name);
}

}  // namespace

Result<RecordStore> RecordStore::open(const std::string& folder) {
  return open(folder, trim(read_file("/proc/sys/kernel/random/boot_id").value_or("")));
}

Result<RecordStore> RecordStore::open(const std::string& folder, std::string_view boot) {
  return RecordStore(folder, TRY(open_at(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY)), std::string(boot));
}

Result<std::optional<Fields>> RecordStore::read(const std::string& name) const {
  const Fields envelope = TRY(Fields::decode(TRY(read_file_at(folder_.get(), name, kMaxRecordBytes))));
  const std::optional<std::int64_t> version = envelope.integer("startd-agent-record");
  if (!version) return fail("it is not a record");
  if (*version > kRecordVersion) return fail("its format, version {}, is that of a later release", *version);
  const std::string body = envelope.text("body");
  if (envelope.text("checksum") != checksum_of(body)) return fail("its checksum is wrong");
  if (envelope.text("boot") != boot_) return std::nullopt;
  return TRY(Fields::decode(body));
}

std::vector<Record> RecordStore::load() {
  std::vector<Record> records;
  for (const std::string& name : list_folder_at(folder_.get(), ".").value_or({})) {
    if (name.ends_with(".damaged")) continue;
    if (name.ends_with(".tmp")) {
      remove(name);
    } else if (Result<std::optional<Fields>> fields = read(name); !fields) {
      set_aside(name, fields.error());
    } else if (*fields) {
      records.push_back({name, std::move(**fields)});
    } else {
      log::info("{}: dropped a record from before the last reboot", name);
      remove(name);
    }
  }
  return records;
}

Result<> RecordStore::save(const std::string& name, const Fields& fields) {
  std::string body = fields.encode();
  Fields envelope;
  envelope.add_integer("startd-agent-record", kRecordVersion).add("boot", boot_);
  envelope.add("checksum", checksum_of(body));
  envelope.add("body", std::move(body));
  Result<> saved = in_context(path_, swap_in(folder_.get(), name, envelope.encode()));
  if (!saved) unlinkat(folder_.get(), draft_of(name).c_str(), 0);
  return saved;
}

void RecordStore::remove(const std::string& name) {
  unlinkat(folder_.get(), name.c_str(), 0);
  unlinkat(folder_.get(), draft_of(name).c_str(), 0);
}

bool RecordStore::is_gone() const {
  struct stat ours {};
  struct stat named {};
  if (stat(path_.c_str(), &named) != 0) return errno == ENOENT;
  return fstat(folder_.get(), &ours) == 0 && ours.st_ino != named.st_ino;
}

void RecordStore::set_aside(const std::string& name, const Error& why) {
  log::error("cannot use the record {0}/{1}: {2}; kept it as {1}.damaged", path_, name, why.message);
  renameat(folder_.get(), name.c_str(), folder_.get(), (name + ".damaged").c_str());
  unlinkat(folder_.get(), draft_of(name).c_str(), 0);
}

}  // namespace startd::daemon
