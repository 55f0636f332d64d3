#include "agent/job/transfer/common_files.h"

#include <unistd.h>

#include <algorithm>

#include "agent/guard/file_store.h"
#include "agent/pool/auth/handshake_ad.h"
#include "probes/base/field_list.h"
#include "probes/base/files.h"
#include "probes/base/version.h"

namespace startd::job {
namespace {

// Only whole blocks can be shared.
constexpr std::int64_t kPackAlignment = 4096;

struct PackedFile {
  std::string path;
  int mode = 0;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

struct PackIndex {
  std::vector<PackedFile> files;  // each folder before its contents
};

constexpr auto kPackIndexFields = [](auto& index, auto& field) {
  field.nested("file", index.files, [](auto& file, auto& part) {
    part("path", file.path);
    part("mode", file.mode);
    part("offset", file.offset);
    part("bytes", file.bytes);
  });
};

Result<Fd> open_and_remove(const Sandbox& sandbox, const PackedFile& file, Fd* for_writing = nullptr) {
  if (fchmodat(sandbox.fd(), file.path.c_str(), 0600, 0) != 0) return fail_errno("{}", printable(file.path));
  if (for_writing != nullptr) *for_writing = TRY(open_at(sandbox.fd(), file.path, O_WRONLY | O_NOFOLLOW));
  Fd opened = TRY(sandbox.open_file(file.path));
  TRY(sandbox.remove_file(file.path));
  return opened;
}

// The largest file becomes the pack, so it is not copied.
Result<Fd> join_files(const Sandbox& sandbox, std::vector<PackedFile>& files) {
  const auto first = std::ranges::max_element(
      files, {}, [](const PackedFile& file) { return S_ISREG(file.mode) ? file.bytes : -1; });
  if (first == files.end() || !S_ISREG(first->mode)) return open_at(AT_FDCWD, "/dev/null", O_RDONLY);
  Fd writing;
  Fd pack = TRY(open_and_remove(sandbox, *first, &writing));
  std::int64_t end = first->bytes;
  for (PackedFile& file : files) {
    if (&file == &*first || !S_ISREG(file.mode)) continue;
    file.offset = (end + kPackAlignment - 1) / kPackAlignment * kPackAlignment;
    end = file.offset + file.bytes;
    lseek(writing.get(), file.offset, SEEK_SET);
    TRY(guard::copy_content(TRY(open_and_remove(sandbox, file)).get(), writing.get(), file.bytes));
  }
  if (close(writing.release()) != 0) return fail_errno("cannot write the common input");
  return pack;
}

}  // namespace

// Each release before has another way of doing it.
bool shares_common_input(std::string_view peer_version) {
  return wire::version_is_at_least(peer_version, 25, 14);
}

bool shares_common_input(const classad::Ad& job) {
  return (job.contains("CommonInputFiles") || job.contains("CommonInputCatalogs")) &&
         shares_common_input(job.string("ShadowVersion").value_or(""));
}

std::string version_for_common_input() {
  std::vector<std::string> words = split(condor_version(), " ");
  words.at(1) = "25.2.0";
  return join(words, " ");
}

std::set<std::string> paths_in(const Sandbox& sandbox) {
  std::set<std::string> paths;
  sandbox.walk([&](const std::string& path, const struct stat&) { paths.insert(path); });
  return paths;
}

Result<> pack_common_files(const Sandbox& sandbox, const std::set<std::string>& before,
                           const CredentialNames& credentials, WorkerReport& report) {
  PackIndex index;
  sandbox.walk([&](const std::string& path, const struct stat& status) {
    // A folder such as tmp may have got new files.
    if (!credentials.covers(path) && (S_ISDIR(status.st_mode) || !before.contains(path)))
      index.files.push_back({path, static_cast<int>(status.st_mode), 0, status.st_size});
  });
  for (const PackedFile& file : index.files) {
    if (!S_ISREG(file.mode) && !S_ISDIR(file.mode))
      return Error{printable(file.path) + ": neither a file nor a folder", EINVAL};
  }
  report.pack = std::make_shared<const Fd>(TRY(join_files(sandbox, index.files)));
  std::ranges::for_each(index.files.rbegin(), index.files.rend(), [&](const PackedFile& file) {
    if (S_ISDIR(file.mode) && !before.contains(file.path))
      unlinkat(sandbox.fd(), file.path.c_str(), AT_REMOVEDIR);
  });
  report.manifest = write_fields(index, kPackIndexFields).encode();
  return {};
}

Result<> unpack_common_files(const Sandbox& sandbox, int pack, std::string_view index) {
  const PackIndex packed = TRY(read_fields<PackIndex>(TRY(Fields::decode(index)), kPackIndexFields));
  for (const PackedFile& file : packed.files) {
    if (S_ISDIR(file.mode)) {
      TRY(sandbox.make_folder(file.path, (file.mode & 0777) | S_IRWXU));
      continue;
    }
    Fd copy = TRY(sandbox.create_file(file.path));
    TRY(in_context(printable(file.path), guard::copy_content(pack, copy.get(), file.bytes, file.offset)));
    if (fchmod(copy.get(), file.mode & 0777) != 0 || close(copy.release()) != 0)
      return fail_errno("{}", printable(file.path));
  }
  return {};
}

}  // namespace startd::job
