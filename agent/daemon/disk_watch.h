// Measures the EXECUTE folders away from the loop, since a file system may hang.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "agent/loop/background.h"
#include "slots/policy/moment.h"
#include "slots/sizing/layout.h"

namespace startd::daemon {

class DiskWatch {
 public:
  DiskWatch(loop::EventLoop& loop, std::function<void()> changed)
      : loop_(loop), changed_(std::move(changed)) {}

  // Asks each folder of these slots that has answered the last time.
  void refresh(const slots::Layout& layout);
  // By folder, for those that are usable.
  std::map<std::string, std::int64_t> free_kib() const;
  std::int64_t cache_bytes() const;
  // Why a folder can take no sandbox. Empty if all can.
  std::string fault() const;

 private:
  struct Folder {
    std::optional<std::int64_t> free_kib;
    std::int64_t cache_bytes = 0;
    std::string fault;
    std::optional<policy::Seconds> asked_at;  // set until it answers
    loop::Background question;
  };

  loop::EventLoop& loop_;
  std::function<void()> changed_;
  std::map<std::string, Folder> folders_;
};

}  // namespace startd::daemon
