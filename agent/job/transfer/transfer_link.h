// The parts of HTCondor's file transfer protocol that both directions share: go-aheads and acknowledgements.
//
// A failed Result means that the connection is of no further use.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "agent/job/transfer/sandbox.h"
#include "agent/job/transfer/url_transfer.h"
#include "agent/job/transfer/worker_task.h"
#include "agent/pool/wire/blocking_stream.h"

namespace startd::job {

namespace transfer {
// Named as the shadow sees them.
inline constexpr int kUploadCommand = 61000;
inline constexpr int kDownloadCommand = 61001;

enum Item : std::int64_t {
  kEnd = 0,
  kFile = 1,
  kEncryptedFile = 2,
  kUnencryptedFile = 3,
  kProxy = 4,
  kUrl = 5,
  kFolder = 6,
  kOther = 999,
};

inline constexpr std::int64_t kUrlUploadReport = 7;
inline constexpr std::int64_t kReuseOffer = 8;
inline constexpr std::int64_t kSigningRequest = 9;
inline constexpr std::int64_t kUnreadableMode = 0x1000000;
inline constexpr std::int64_t kEmptyFileMark = 666;
inline constexpr std::size_t kChunkBytes = std::size_t{256} << 10;
}  // namespace transfer

// Counts what has moved, and says so at most once a second.
class ProgressMeter {
 public:
  explicit ProgressMeter(std::function<void(const WorkerProgress&)> tell) : tell_(std::move(tell)) {}

  void add(std::int64_t files, std::int64_t bytes);
  void set_queued(bool queued);
  const WorkerProgress& total() const { return total_; }
  // What plugins have moved, which is not in total().
  UrlResults& urls() { return urls_; }

 private:
  std::function<void(const WorkerProgress&)> tell_;
  WorkerProgress total_;
  UrlResults urls_;
  std::chrono::steady_clock::time_point told_at_ = std::chrono::steady_clock::now();
};

struct TransferContext {
  const WorkerTask& task;
  const Sandbox& sandbox;
  ProgressMeter& progress;
  int cancel_fd = -1;
  InputCache* cache = nullptr;
};

class TransferLink {
 public:
  TransferLink(wire::BlockingStream& stream, const TransferContext& context, Direction direction)
      : stream_(stream), context_(context), direction_(direction) {}

  Result<std::int64_t> receive_integer();
  Result<std::string> receive_string();
  Result<classad::Ad> receive_ad();
  Result<> queue_integer(std::int64_t value);

  // After each item's name. Gives the shadow's refusal, which ends the transfer without acknowledgements.
  Result<std::optional<TransferFailure>> exchange_go_aheads();
  // MaxTransferBytes of the shadow's go-ahead; negative for no limit.
  std::int64_t byte_limit() const { return byte_limit_; }

  Result<> send_acknowledgement(const std::optional<TransferFailure>& failure);
  Result<std::optional<TransferFailure>> receive_acknowledgement();
  // From the hold attributes in an ad of the shadow's.
  TransferFailure failure_in(const classad::Ad& ad, bool try_again) const;

 private:
  Result<> grant_go_ahead();
  Result<std::optional<TransferFailure>> await_go_ahead();

  wire::BlockingStream& stream_;
  const TransferContext& context_;
  Direction direction_;
  bool has_granted_ = false;
  bool is_granted_ = false;
  std::int64_t byte_limit_ = -1;
};

}  // namespace startd::job
