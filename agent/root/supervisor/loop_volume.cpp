#include "agent/root/supervisor/loop_volume.h"

#include <linux/fscrypt.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "agent/guard/volume_tools.h"
#include "agent/root/supervisor/sandbox.h"
#include "probes/base/files.h"
#include "probes/base/program.h"
#include "probes/base/text.h"

namespace startd::root {
namespace {

constexpr std::int64_t kVolumeBlock = 4 * kKiB;
// With its tables, such a volume still fits into one file of ext4.
constexpr std::int64_t kLargestVolume = std::int64_t{12} << 40;
constexpr std::int64_t kMostVolumeInodes = 1 << 28;
constexpr int kLoopTries = 100;
constexpr int kVolumeFolderFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;

struct LoopDevice {
  std::string path;
  Fd open;  // keeps it from clearing itself
};

std::string link_to(const Fd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

guard::Room free_room(const Fd& folder) {
  struct statvfs info {};
  fstatvfs(folder.get(), &info);
  return {static_cast<std::int64_t>(info.f_bavail * info.f_frsize), static_cast<std::int64_t>(info.f_favail)};
}

Result<Fd> make_image(const Sandbox& sandbox, std::int64_t bytes) {
  Fd image = TRY(open_at(sandbox.folder.get(), "volume", O_RDWR | O_CREAT | O_EXCL, 0600));
  if (unlinkat(sandbox.folder.get(), "volume", 0) != 0 || ftruncate(image.get(), bytes) != 0)
    return fail_errno("cannot make a file of {} in {}", format_size(bytes), sandbox.execute_folder);
  return image;
}

Result<LoopDevice> attach_loop_device(const Fd& image) {
  const Fd control = TRY(open_at(AT_FDCWD, guard::kLoopControl, O_RDWR));
  // With direct I/O, the job's data is not cached twice.
  const loop_config config{.fd = static_cast<__u32>(image.get()),
                           .block_size = kVolumeBlock,
                           .info = {.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO}};
  for (int tries = 1;; ++tries) {
    const int number = ioctl(control.get(), LOOP_CTL_GET_FREE);
    if (number < 0) return fail_errno("cannot get a loop device");
    LoopDevice device{fmt::format("/dev/loop{}", number)};
    device.open = TRY(open_at(AT_FDCWD, device.path, O_RDWR));
    if (ioctl(device.open.get(), LOOP_CONFIGURE, &config) == 0) return device;
    if (errno != EBUSY || tries == kLoopTries) return fail_errno("cannot set up {}", device.path);
  }
}

// It does not outlive a crash, so it needs no journal and no spare superblocks.
Result<> format_volume(const LoopDevice& device, std::int64_t inodes, bool encrypted) {
  const Program program{
      .arguments = {guard::find_mkfs(), "-q", "-F", "-T", "default", "-m", "0", "-b",
                    std::to_string(kVolumeBlock), "-I", "256", "-N", std::to_string(inodes), "-O",
                    fmt::format("^has_journal,^resize_inode,sparse_super2{}", encrypted ? ",encrypt" : ""),
                    "-E", "nodiscard,lazy_itable_init=1,num_backup_sb=0", device.path},
      .time_limit = std::chrono::minutes(5)};
  const ProgramEnd end = TRY(run_program(program));
  if (end.succeeded()) return {};
  return fail("{} {}: {}", program.arguments.front(), end.describe(), printable(trim(end.output)));
}

// What is mounted on the sandbox now. Whoever owns EXECUTE could have put something else there.
Result<Fd> open_mounted(const Sandbox& sandbox, const LoopDevice& device) {
  Fd folder = TRY(open_at(sandbox.parent.get(), sandbox.name, kVolumeFolderFlags));
  struct stat mounted {};
  struct stat meant {};
  if (fstat(folder.get(), &mounted) != 0 || fstat(device.open.get(), &meant) != 0 ||
      mounted.st_dev != meant.st_rdev)
    return fail("the sandbox {} is not the folder that we made", sandbox.path());
  return folder;
}

Result<> encrypt_folder(const Fd& folder) {
  alignas(fscrypt_add_key_arg) std::array<char, sizeof(fscrypt_add_key_arg) + FSCRYPT_MAX_KEY_SIZE> bytes{};
  auto* key = reinterpret_cast<fscrypt_add_key_arg*>(bytes.data());
  key->key_spec.type = FSCRYPT_KEY_SPEC_TYPE_IDENTIFIER;
  key->raw_size = FSCRYPT_MAX_KEY_SIZE;
  const bool has_key = getrandom(&bytes[sizeof *key], key->raw_size, 0) == FSCRYPT_MAX_KEY_SIZE &&
                       ioctl(folder.get(), FS_IOC_ADD_ENCRYPTION_KEY, key) == 0;
  explicit_bzero(&bytes[sizeof *key], key->raw_size);
  fscrypt_policy_v2 policy{.version = FSCRYPT_POLICY_V2,
                           .contents_encryption_mode = FSCRYPT_MODE_AES_256_XTS,
                           .filenames_encryption_mode = FSCRYPT_MODE_AES_256_CTS,
                           .flags = FSCRYPT_POLICY_FLAGS_PAD_32};
  std::memcpy(policy.master_key_identifier, key->key_spec.u.identifier, FSCRYPT_KEY_IDENTIFIER_SIZE);
  if (!has_key || ioctl(folder.get(), FS_IOC_SET_ENCRYPTION_POLICY, &policy) != 0)
    return fail_errno("cannot encrypt the sandbox");
  return {};
}

// How much mkfs leaves free is hard to foretell. Blocks that are never written take nothing of the disk.
Result<> take_surplus(const Fd& top, std::int64_t wanted_bytes) {
  const std::int64_t surplus = free_room(top).bytes - wanted_bytes;
  const Fd filler = TRY(open_at(top.get(), "surplus", O_WRONLY | O_CREAT, 0600));
  if (surplus > 0 && fallocate(filler.get(), 0, 0, surplus) != 0)
    return fail_errno("cannot size the sandbox");
  return {};
}

}  // namespace

Result<LoopVolume> LoopVolume::mount_on(Sandbox& sandbox, const guard::Room& cap, bool encrypted) {
  struct statvfs disk {};
  if (fstatvfs(sandbox.folder.get(), &disk) != 0) return fail_errno("cannot measure {}", sandbox.path());
  const bool has_cap = cap.bytes > 0;
  const std::int64_t bytes = std::min(
      has_cap ? cap.bytes : static_cast<std::int64_t>(disk.f_blocks * disk.f_frsize), kLargestVolume);
  const std::int64_t inodes = std::min(has_cap ? cap.inodes : bytes / kVolumeBlock, kMostVolumeInodes);

  LoopVolume volume;
  const Fd image = TRY(make_image(sandbox, (bytes + bytes / 8 + 8 * kMiB) / kVolumeBlock * kVolumeBlock));
  const LoopDevice device = TRY(attach_loop_device(image));
  TRY(format_volume(device, inodes, encrypted));
  // The file has to shrink when the job deletes something.
  if (mount(device.path.c_str(), link_to(sandbox.folder).c_str(), "ext4",
            MS_NOSUID | MS_NODEV | ((disk.f_flag & ST_NOEXEC) != 0 ? MS_NOEXEC : 0),
            "nobarrier,noinit_itable,discard") != 0)
    return fail_errno("cannot mount {} on {}", device.path, sandbox.path());
  volume.top_ = TRY(open_mounted(sandbox, device));

  // The top folder cannot be encrypted, and has files that are not the job's.
  if (mkdirat(volume.top_.get(), "job", 0700) != 0) return fail_errno("cannot create {}", sandbox.path());
  const Fd inner = TRY(open_at(volume.top_.get(), "job", kVolumeFolderFlags));
  if (encrypted) TRY(encrypt_folder(inner));
  TRY(take_surplus(volume.top_, bytes));
  if (mount(link_to(inner).c_str(), link_to(volume.top_).c_str(), nullptr, MS_BIND, nullptr) != 0)
    return fail_errno("cannot mount the job's folder on {}", sandbox.path());
  sandbox.folder = TRY(open_mounted(sandbox, device));
  volume.free_at_first_ = free_room(volume.top_);
  return volume;
}

guard::Room LoopVolume::use() const {
  const guard::Room now = free_room(top_);
  return {free_at_first_.bytes - now.bytes, free_at_first_.inodes - now.inodes};
}

}  // namespace startd::root
