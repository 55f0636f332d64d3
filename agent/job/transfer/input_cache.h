// A worker's use of the node's cache for HTTP inputs, through root/supervisor/cache_clerk.h.
//
// Whatever goes wrong here only means a download. Each find() is followed by take(), keep() or give_up().
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "agent/job/transfer/cache_rules.h"
#include "agent/job/transfer/sandbox.h"
#include "agent/job/transfer/worker_task.h"
#include "probes/base/channel.h"

namespace startd::job {

class InputCache {
 public:
  explicit InputCache(Fd clerk) : clerk_(std::in_place, std::move(clerk)) {}
  InputCache(const InputCache&) = delete;
  InputCache& operator=(const InputCache&) = delete;
  ~InputCache();

  // The version to ask the server about. Waits while another job of the owner fetches the same.
  std::optional<CachedVersion> find(const std::string& key, std::chrono::milliseconds patience);
  // During a download. Lets other jobs go on as soon as they would wait in vain.
  void expect(Prospect prospect);
  // A part of that version. Empty if it cannot be read.
  std::string read(std::int64_t offset, std::int64_t bytes) const;
  // That version could not be checked, so a download of the same says nothing against the server.
  void withdraw_offer() { offered_.reset(); }
  // Copies that version into the sandbox.
  Result<> take(const Sandbox& sandbox, const std::string& path);
  // After a download. Without a version, other jobs learn that they need not wait for each other.
  void keep(const std::optional<CachedVersion>& version, const Sandbox& sandbox, const std::string& path);
  void give_up();

  const CacheUse& use() const { return use_; }

 private:
  ChannelMessage ask(const Fields& request, Fd file = {}, int timeout_ms = -1);
  void store(const std::string& version, Fd file = {}, std::int64_t bytes = 0);
  void pass_turn_on();
  void let_others_go_on();

  std::optional<Channel> clerk_;
  std::optional<std::string> found_;  // the version in the store
  Fd file_;
  std::optional<CachedVersion> offered_;  // by find()
  bool is_awaited_ = false;               // other jobs may be waiting
  Prospect prospect_ = Prospect::good;
  std::chrono::steady_clock::time_point found_at_;
  int small_files_ = 0;
  CacheUse use_;
};

}  // namespace startd::job
