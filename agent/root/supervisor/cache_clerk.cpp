#include "agent/root/supervisor/cache_clerk.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "agent/guard/process.h"
#include "probes/base/channel.h"

namespace startd::root {
namespace {

constexpr std::size_t kMaxCacheRequestBytes = 4096;

class CacheClerk {
 public:
  CacheClerk(guard::FileStore store, const std::string& owner, const guard::FileStore::Limits& limits)
      : store_(std::move(store)), owner_(owner), limits_(limits) {}

  Result<> serve(Channel& worker) {
    worker.limit_incoming(kMaxCacheRequestBytes);
    while (true) {
      const ChannelMessage request = TRY(worker.receive_blocking());
      const std::string ask = request.fields.text("ask");
      ChannelMessage answer;
      if (ask == "find") answer = find(request.fields.text("key"));
      if (ask == "keep")
        keep(request.fields.text("version"), request.fds.empty() ? -1 : request.fds[0].get());
      if (ask != "find") turn_.reset();
      TRY(worker.send_blocking(answer.fields, std::move(answer.fds)));
    }
  }

 private:
  ChannelMessage find(const std::string& key) {
    turn_.reset();
    key_ = Fields().add("input", key).add("owner", owner_).encode();
    std::optional<guard::FileStore::Held> held = store_.read(key_);
    // An entry without a file says that waiting would be in vain.
    const auto lacks_result = [&] { return !held || held->version == guard::kSecondTryVersion; };
    if (lacks_result() || held->file) {
      turn_ = store_.take_turn(key_, false).value_or({});
      const bool waits = !turn_;
      if (waits) turn_ = store_.take_turn(key_).value_or({});
      held = store_.read(key_);
      // It has just been brought up to date, so all who waited may ask the server at once.
      if (waits && !lacks_result()) turn_.reset();
    }
    known_ = held ? std::optional(held->version) : std::nullopt;
    ChannelMessage answer;
    if (held) answer.fields.add("version", held->version);
    if (held && held->file) answer.fds.push_back(std::move(held->file));
    return answer;
  }

  // Of the jobs that download at once, the first stores its file, and the others do not wait for that.
  void keep(const std::string& version, int file) {
    if (key_.empty()) return;
    if (!turn_) turn_ = store_.take_turn(key_, false).value_or({});
    const std::optional<std::string> present = store_.find(key_);
    if (!turn_ || (present && present != known_)) return;
    (void)store_.put(key_, version, file, limits_);
    // Most inputs are wanted once, and are not to push out images and those that are wanted often.
    if (file >= 0) store_.put_on_trial(key_);
    known_ = version;
  }

  guard::FileStore store_;
  const std::string& owner_;
  guard::FileStore::Limits limits_;
  std::string key_;
  std::optional<std::string> known_;  // the version that the worker takes the store to have
  Fd turn_;
};

}  // namespace

Result<> fork_cache_clerk(Fd socket, int execute, const std::string& owner,
                          const guard::FileStore::Limits& limits) {
  if (TRY(guard::fork_into(0)) != 0) return {};
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  guard::leave_descriptors_behind({socket.get(), execute});
  guard::reset_signals();
  guard::set_process_title("startd-cache", "");
  Channel worker(std::move(socket));
  if (Result<guard::FileStore> store = guard::FileStore::open(execute, guard::kFileCacheFolder, true))
    (void)CacheClerk(*std::move(store), owner, limits).serve(worker);
  _exit(EXIT_SUCCESS);
}

}  // namespace startd::root
