#include "agent/job/transfer/manifest.h"

#include <fcntl.h>

#include <array>

#include "probes/base/field_list.h"

namespace startd::job {
namespace {

struct StoredManifest {
  int version = 0;
  std::vector<std::string> files;  // each a stamp, a space and a name
};

constexpr auto kManifestFields = [](auto& manifest, auto& field) {
  field("version", manifest.version);
  field("file", manifest.files);
};

// Holds no space.
std::string stamp_of(const struct stat& status) {
  return fmt::format("{}:{}:{}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec);
}

timespec just_before(timespec time) {
  if (time.tv_nsec == 0) return {time.tv_sec - 1, 999'999'999};
  return {time.tv_sec, time.tv_nsec - 1};
}

}  // namespace

Result<Manifest> Manifest::take(const Sandbox& sandbox) {
  Manifest manifest;
  const std::vector<std::string> names = TRY(sandbox.list(""));
  for (const std::string& name : names) {
    Result<Sandbox::Entry> entry = sandbox.resolve(name);
    if (!entry || !S_ISREG(entry->status.st_mode)) continue;
    if (!entry->is_link) {
      const std::array<timespec, 2> times{{{0, UTIME_OMIT}, just_before(entry->status.st_mtim)}};
      // A file that cannot be marked is left out, and so counts as new. The file system may round the time.
      if (utimensat(sandbox.fd(), name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) != 0 ||
          fstatat(sandbox.fd(), name.c_str(), &entry->status, AT_SYMLINK_NOFOLLOW) != 0) {
        continue;
      }
    }
    manifest.stamps_[name] = stamp_of(entry->status);
  }
  return manifest;
}

Result<Manifest> Manifest::decode(std::string_view bytes) {
  const StoredManifest stored = TRY(read_fields<StoredManifest>(TRY(Fields::decode(bytes)), kManifestFields));
  if (stored.version != kVersion) return fail("its version is not {}", kVersion);
  Manifest manifest;
  for (const std::string& line : stored.files) {
    const std::size_t space = line.find(' ');
    if (space == std::string::npos) return fail("an entry names no file");
    manifest.stamps_[line.substr(space + 1)] = line.substr(0, space);
  }
  return manifest;
}

std::string Manifest::encode() const {
  StoredManifest stored{kVersion};
  for (const auto& [name, stamp] : stamps_) stored.files.push_back(fmt::format("{} {}", stamp, name));
  return write_fields(stored, kManifestFields).encode();
}

bool Manifest::is_unchanged(std::string_view name, const struct stat& status) const {
  const auto found = stamps_.find(name);
  return found != stamps_.end() && found->second == stamp_of(status);
}

}  // namespace startd::job
