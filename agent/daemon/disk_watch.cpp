#include "agent/daemon/disk_watch.h"

#include <sys/stat.h>

#include <set>
#include <tuple>
#include <utility>

#include "agent/daemon/clock.h"
#include "agent/guard/file_store.h"
#include "probes/host/readings.h"

namespace startd::daemon {
namespace {

constexpr std::int64_t kFullBelowKib = 1024;
constexpr policy::Seconds kHungAfter = 30;

Result<std::int64_t> ask_folder(const std::string& folder, std::int64_t cache_bytes) {
  struct stat info {};
  if (stat(folder.c_str(), &info) != 0) {
    return Error{fail_errno("cannot use the EXECUTE folder {}", folder).message +
                 "; create it, or run 'agent reconfig'"};
  }
  // The cache gives way to jobs.
  return (TRY(probes::read_disk_space(folder)).free_bytes + cache_bytes) / kKiB;
}

}  // namespace

void DiskWatch::refresh(const slots::Layout& layout) {
  std::set<std::string> paths;
  for (const slots::SlotSpec& slot : layout.slots) paths.insert(slot.settings.execute);
  std::erase_if(folders_, [&paths](const auto& folder) { return !paths.contains(folder.first); });
  for (const std::string& path : paths) {
    Folder& folder = folders_[path];
    if (folder.asked_at) {
      if (now().uptime - *folder.asked_at >= kHungAfter)
        folder.fault = fmt::format("the file system of the EXECUTE folder {} does not answer", path);
      continue;
    }
    folder.asked_at = now().uptime;
    folder.question = loop::in_background(
        loop_,
        [path] {
          const std::int64_t cached = guard::FileStore::bytes_in(path + "/" + guard::kFileCacheFolder);
          return std::pair(ask_folder(path, cached), cached);
        },
        [this, path, &folder](const std::pair<Result<std::int64_t>, std::int64_t>& answer) {
          const Result<std::int64_t>& kib = answer.first;
          const auto before = std::tuple(folder.free_kib, folder.cache_bytes, folder.fault);
          folder.cache_bytes = answer.second;
          folder.asked_at.reset();
          folder.free_kib = kib ? std::optional(*kib) : std::nullopt;
          folder.fault = kib ? "" : kib.error().message;
          if (kib && *kib < kFullBelowKib)
            folder.fault = fmt::format("the disk of the EXECUTE folder {} is full", path);
          if (before != std::tuple(folder.free_kib, folder.cache_bytes, folder.fault)) changed_();
        });
  }
}

std::map<std::string, std::int64_t> DiskWatch::free_kib() const {
  std::map<std::string, std::int64_t> amounts;
  for (const auto& [path, folder] : folders_) {
    if (folder.free_kib) amounts[path] = *folder.free_kib;
  }
  return amounts;
}

std::int64_t DiskWatch::cache_bytes() const {
  std::int64_t bytes = 0;
  for (const auto& [path, folder] : folders_) bytes += folder.cache_bytes;
  return bytes;
}

std::string DiskWatch::fault() const {
  for (const auto& [path, folder] : folders_) {
    if (!folder.fault.empty()) return folder.fault;
  }
  return "";
}

}  // namespace startd::daemon
