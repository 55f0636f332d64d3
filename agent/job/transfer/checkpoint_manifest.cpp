#include "agent/job/transfer/checkpoint_manifest.h"

#include <unistd.h>

#include <algorithm>

#include "agent/job/names.h"
#include "agent/job/transfer/transfer_link.h"
#include "agent/pool/wire/crypto.h"
#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

constexpr std::size_t kMaxCheckpointManifestBytes = std::size_t{256} << 20;
constexpr std::size_t kChecksumDigits = 2 * wire::Sha256::kBytes;

std::string checksum_of_text(std::string_view text) {
  wire::Sha256 hash;
  hash.add(text);
  return wire::to_hex(hash.finish());
}

}  // namespace

Result<std::string> checksum_of_file(const Sandbox& sandbox, std::string_view name) {
  const Fd file = TRY(sandbox.open_resolved(TRY(sandbox.resolve(name)).path));
  wire::Sha256 hash;
  std::string chunk(transfer::kChunkBytes, '\0');
  for (ssize_t count = 1; count > 0;) {
    count = read(file.get(), chunk.data(), chunk.size());
    if (count < 0) return fail_errno("{}", printable(name));
    hash.add(std::string_view(chunk).substr(0, count));
  }
  return wire::to_hex(hash.finish());
}

std::string checkpoint_url(const classad::Ad& job, int number, std::string_view source) {
  const std::string destination = job.string("CheckpointDestination").value_or("");
  if (destination.empty()) return "";
  std::string id = job.string("GlobalJobId").value_or("");
  std::ranges::replace(id, '#', '_');
  return fmt::format("{}{}{}/{:04}/{}", destination, destination.ends_with('/') ? "" : "/", id, number,
                     join(path_components(source), "/"));
}

Result<OutputFile> write_checkpoint_manifest(const Sandbox& sandbox, const std::vector<OutputFile>& files,
                                             int number) {
  std::string text;
  for (const OutputFile& file : files) {
    if (file.url_name_bytes == 0) continue;
    const std::string name = file.url.substr(file.url.size() - file.url_name_bytes + 1);
    if (name.find('\n') != std::string::npos) return system_error(EINVAL, printable(name));
    text += fmt::format("{} *{}\n", TRY(checksum_of_file(sandbox, file.path)), name);
  }
  const std::string name = fmt::format("{}{:04}", kCheckpointManifestPrefix, number);
  text += fmt::format("{} *{}\n", checksum_of_text(text), name);
  TRY(write_all(TRY(sandbox.create_file(name)).get(), text));
  return OutputFile{.name = name, .path = name, .mode = 0600, .size = std::ssize(text)};
}

Result<std::vector<ChecksummedFile>> parse_checkpoint_manifest(std::string_view text) {
  std::vector<ChecksummedFile> files;
  std::size_t last_line = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view line = text.substr(at, text.find('\n', at) - at);
    if (line.size() <= kChecksumDigits + 2 || line[kChecksumDigits] != ' ')
      return fail("line {} of its manifest is malformed", files.size() + 1);
    files.push_back(
        {std::string(line.substr(0, kChecksumDigits)), std::string(line.substr(kChecksumDigits + 2))});
    last_line = std::exchange(at, at + line.size() + 1);
  }
  if (files.empty() || files.back().checksum != checksum_of_text(text.substr(0, last_line)))
    return fail("its manifest is incomplete");
  files.pop_back();
  return files;
}

Result<> verify_checkpoint(const Sandbox& sandbox) {
  std::vector<std::string> lists = TRY(sandbox.list(""));
  std::erase_if(lists, [](const std::string& name) { return !name.starts_with(kCheckpointManifestPrefix); });
  if (lists.empty()) return {};
  const std::string& newest = *std::ranges::max_element(lists, {}, [](const std::string& name) {
    return parse_integer(name.substr(kCheckpointManifestPrefix.size())).value_or(-1);
  });
  const std::string text = TRY(read_all(TRY(sandbox.open_file(newest)).get(), kMaxCheckpointManifestBytes));
  const std::vector<ChecksummedFile> files = TRY(parse_checkpoint_manifest(text));
  for (const auto& [checksum, name] : files) {
    if (TRY(checksum_of_file(sandbox, name)) != checksum) return fail("{} has changed", printable(name));
  }
  for (const std::string& list : lists) TRY(sandbox.remove_file(list));
  return {};
}

}  // namespace startd::job
