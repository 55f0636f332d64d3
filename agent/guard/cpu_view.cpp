#include "agent/guard/cpu_view.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <optional>

#include "agent/guard/process.h"
#include "probes/base/files.h"

namespace startd::guard {
namespace {

constexpr const char* kOnlinePath = "/sys/devices/system/cpu/online";
constexpr const char* kCpuinfoPath = "/proc/cpuinfo";
// The files live in a tmpfs that only root can enter, and that df leaves out because it has no size. Every
// kernel has this empty folder to mount on.
constexpr const char* kPrivateFolder = "/proc/fs/nfsd";

Result<> rewrite(const Fd& file, std::string_view content) {
  const auto size = static_cast<ssize_t>(content.size());
  if (pwrite(file.get(), content.data(), content.size(), 0) != size || ftruncate(file.get(), size) != 0) {
    return fail_errno("cannot write the job's list of CPUs");
  }
  return {};
}

Result<Fd> cover(const char* target, std::string_view name) {
  const std::string source = fmt::format("{}/{}", kPrivateFolder, name);
  Fd file = TRY(open_at(AT_FDCWD, source, O_WRONLY | O_CREAT | O_EXCL, 0444));
  if (fchmod(file.get(), 0444) != 0 || mount(source.c_str(), target, nullptr, MS_BIND, nullptr) != 0) {
    return fail_errno("cannot mount over {}", target);
  }
  return file;
}

// In a user namespace, the kernel mounts proc or sysfs only if some mount of it has no file covered. It does
// not ask that the job can reach that mount. A bind keeps the options of the original, such as hidepid.
void keep_uncovered_copy(const char* folder) {
  const std::string copy = fmt::format("{}{}", kPrivateFolder, folder);
  // This fails where a container has locked covers of its own, and then the job could mount none anyway.
  if (mkdir(copy.c_str(), 0700) == 0) mount(folder, copy.c_str(), nullptr, MS_BIND, nullptr);
}

// Also returns the CPUs that were found.
std::pair<std::string, CpuSet> pick_cpuinfo_entries(std::string_view cpuinfo, const CpuSet& cpus) {
  std::string kept;
  CpuSet found;
  while (!cpuinfo.empty()) {
    const std::size_t gap = cpuinfo.find("\n\n");
    const std::string_view entry = cpuinfo.substr(0, gap == std::string_view::npos ? gap : gap + 2);
    cpuinfo.remove_prefix(entry.size());
    const std::optional<std::int64_t> cpu = keyed_number(entry, "processor");
    if (cpu && !cpus.contains(static_cast<int>(*cpu))) continue;
    if (cpu) found.insert(static_cast<int>(*cpu));
    kept += entry;
  }
  return {kept, found};
}

}  // namespace

Result<> enter_mount_namespace() {
  if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
    return fail_errno("cannot make a mount namespace");
  }
  return {};
}

Result<> enter_view_namespace() {
  if (unshare(CLONE_NEWNS) != 0) return fail_errno("cannot make a mount namespace");
  for (const char* folder : {"/proc", "/sys"}) {
    if (mount(nullptr, folder, nullptr, MS_REC | MS_SLAVE, nullptr) != 0)
      return fail_errno("cannot part {} from the host's", folder);
  }
  return {};
}

std::string filter_cpuinfo(std::string_view cpuinfo, const CpuSet& cpus) {
  return pick_cpuinfo_entries(cpuinfo, cpus).first;
}

Result<CpuView> CpuView::mount(const CpuSet& cpus, std::string_view cached_cpuinfo) {
  CpuView view;
  view.cached_cpuinfo_ = cached_cpuinfo;
  view.real_cpuinfo_ = TRY(open_at(AT_FDCWD, kCpuinfoPath, O_RDONLY));
  if (::mount("startd-agent", kPrivateFolder, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700,size=0") !=
      0) {
    return fail_errno("cannot mount a tmpfs");
  }
  const Result<> covered = [&]() -> Result<> {
    for (const char* folder : {"/proc", "/sys"}) keep_uncovered_copy(folder);
    view.online_ = TRY(cover(kOnlinePath, "online"));
    view.cpuinfo_ = TRY(cover(kCpuinfoPath, "cpuinfo"));
    return view.show(cpus);
  }();
  if (covered) return view;
  view.unmount();
  return covered.error();
}

void CpuView::unmount() const {
  if (online_) umount2(kOnlinePath, MNT_DETACH);
  if (cpuinfo_) umount2(kCpuinfoPath, MNT_DETACH);
  umount2(kPrivateFolder, MNT_DETACH);
}

Result<> CpuView::show(const CpuSet& cpus) {
  if (cpus == shown_) return {};
  shown_ = {};
  auto [entries, found] = pick_cpuinfo_entries(cached_cpuinfo_, cpus);
  if (found != cpus) {
    lseek(real_cpuinfo_.get(), 0, SEEK_SET);
    entries = filter_cpuinfo(TRY(read_all(real_cpuinfo_.get())), cpus);
  }
  TRY(rewrite(online_, cpus.to_string() + "\n"));
  TRY(rewrite(cpuinfo_, entries));
  shown_ = cpus;
  return {};
}

}  // namespace startd::guard
