#include "agent/job/transfer/input_cache.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "agent/guard/file_store.h"

namespace startd::job {
namespace {

// Keeping a file takes about as long as fetching a small one, so a job with thousands keeps only its first.
constexpr int kMostSmallFilesKept = 64;
// After a quicker one, a second job tries alone before all do.
constexpr std::chrono::seconds kSlowFailure{10};

// Without the place, which differs each time where a redirect makes a URL for each request.
std::string unheeded(CachedVersion version) {
  version.resource.clear();
  return Fields().add("unheeded", version.encode()).encode();
}

}  // namespace

// The clerk is to end before the job starts, or its CPU time would count as the job's.
InputCache::~InputCache() {
  constexpr int kExitMs = 1000;
  if (clerk_ && shutdown(clerk_->fd(), SHUT_WR) == 0) (void)clerk_->receive_blocking(kExitMs);
}

ChannelMessage InputCache::ask(const Fields& request, Fd file, int timeout_ms) {
  if (!clerk_) return {};
  std::vector<Fd> fds;
  if (file) fds.push_back(std::move(file));
  const Result<> sent = clerk_->send_blocking(request, std::move(fds));
  Result<ChannelMessage> answer = sent ? clerk_->receive_blocking(timeout_ms) : sent.error();
  if (!answer) clerk_.reset();
  return std::move(answer).value_or({});
}

std::optional<CachedVersion> InputCache::find(const std::string& key, std::chrono::milliseconds patience) {
  ChannelMessage answer = ask(Fields().add("ask", "find").add("key", key), {},
                              static_cast<int>(std::clamp<std::int64_t>(patience.count(), 0, INT32_MAX)));
  found_ = answer.fields.has("version") ? std::optional(answer.fields.text("version")) : std::nullopt;
  file_ = answer.fds.empty() ? Fd() : std::move(answer.fds[0]);
  found_at_ = std::chrono::steady_clock::now();
  std::optional<CachedVersion> version = CachedVersion::decode(found_.value_or(""));
  struct stat info {};
  if (!version || fstat(file_.get(), &info) != 0 || info.st_size != version->bytes) file_.reset();
  offered_ = file_ ? version : std::nullopt;
  is_awaited_ = !found_ || offered_ || found_ == guard::kSecondTryVersion;
  prospect_ = Prospect::good;
  return offered_;
}

void InputCache::expect(Prospect prospect) {
  prospect_ = prospect;
  const bool is_in_vain =
      prospect == Prospect::none || (prospect == Prospect::next_time && found_ == guard::kSecondTryVersion);
  if (is_awaited_ && is_in_vain) offered_ ? let_others_go_on() : store("");
}

void InputCache::let_others_go_on() {
  is_awaited_ = false;
  ask(Fields().add("ask", "done"));
}

std::string InputCache::read(std::int64_t offset, std::int64_t bytes) const {
  std::string part(bytes, '\0');
  return pread(file_.get(), part.data(), part.size(), offset) == bytes ? part : "";
}

Result<> InputCache::take(const Sandbox& sandbox, const std::string& path) {
  let_others_go_on();
  offered_.reset();
  const Fd cached = std::move(file_);
  Fd copy = TRY(sandbox.create_file(path));
  struct stat info {};
  if (fstat(cached.get(), &info) != 0) return fail_errno("cannot read the cache");
  TRY(guard::copy_content(cached.get(), copy.get(), info.st_size));
  if (fchmod(copy.get(), 0644) != 0 || close(copy.release()) != 0) return fail_errno("cannot write the copy");
  ++use_.hits;
  use_.hit_bytes += info.st_size;
  return {};
}

void InputCache::keep(const std::optional<CachedVersion>& version, const Sandbox& sandbox,
                      const std::string& path) {
  if (!clerk_) return;
  ++use_.misses;
  if (!version) return prospect_ == Prospect::next_time ? pass_turn_on() : store("");
  // A server that sends what we have will do so every time.
  const std::string in_vain = unheeded(*version);
  if (found_ == in_vain || (offered_ && unheeded(*offered_) == in_vain)) return store(in_vain);
  store(version->encode(), sandbox.open_file(path).value_or({}), version->bytes);
}

// It waits without a limit: the job must not start, and change the file, before the clerk has its copy.
void InputCache::store(const std::string& version, Fd file, std::int64_t bytes) {
  file_.reset();
  if ((!file && found_ == version) ||
      (bytes < guard::FileStore::kSmallBytes && ++small_files_ > kMostSmallFilesKept))
    return let_others_go_on();
  is_awaited_ = false;
  found_ = version;
  ask(Fields().add("ask", "keep").add("version", version), std::move(file));
}

// To one more job, and then to all.
void InputCache::pass_turn_on() { store(!found_ || offered_ ? guard::kSecondTryVersion : ""); }

void InputCache::give_up() {
  // The fault may be this job's own, so what the store has stays.
  if (!is_awaited_ || (found_ && found_ != guard::kSecondTryVersion)) return let_others_go_on();
  std::chrono::steady_clock::now() - found_at_ >= kSlowFailure ? store("") : pass_turn_on();
}

}  // namespace startd::job
