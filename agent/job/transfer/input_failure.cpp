#include "agent/job/transfer/input_failure.h"

#include <cerrno>

#include "probes/base/text.h"

namespace startd::job {
namespace {

// The default request_disk is the bare size of the input. This is for our own files, and for whole blocks.
constexpr std::int64_t kDiskSlackBytes = kMiB;

// Empty if the job has kept within its request.
std::string advice_on_disk(const DiskNeed& need) {
  const std::string input = "the input takes at least " + format_size(need.input_bytes);
  if (need.input_bytes - kDiskSlackBytes > need.requested_bytes) {
    return fmt::format("; {}, so raise request_disk from {}", input, format_size(need.requested_bytes));
  }
  if (need.disk_bytes > 0 && need.input_bytes > need.disk_bytes) {
    return fmt::format("; {}, and this node's whole disk has {}", input, format_size(need.disk_bytes));
  }
  return "";
}

}  // namespace

TransferFailure write_failure(const Error& error, const DiskNeed& need) {
  const int code = error.code;
  const bool is_full = code == ENOSPC || code == EDQUOT;
  const std::string advice = is_full ? advice_on_disk(need) : "";
  if (is_full ? advice.empty() : code == EROFS || code == EIO || code == ENFILE || code == ENOMEM) {
    return {WorkerReport::Outcome::node_fault,
            {0, code, "this node cannot write to its EXECUTE folder: " + error.message}};
  }
  return {WorkerReport::Outcome::hold,
          {hold_code::kReceiverFailed, code,
           fmt::format("cannot write {} (errno {}){}", error.message, code, advice)}};
}

}  // namespace startd::job
