#include "agent/job/transfer/url_results.h"

#include <algorithm>

#include "probes/base/text.h"
#include "slots/classad/ad_text.h"

namespace startd::job {
namespace {

// A plugin may report any number.
std::int64_t capped_sum(std::int64_t a, std::int64_t b) {
  constexpr std::int64_t kMost = std::int64_t{1} << 61;
  return std::min(a + std::clamp<std::int64_t>(b, 0, kMost), kMost);
}

}  // namespace

void UrlResults::add_file(const classad::Ad& result) {
  const bool has_succeeded = result.boolean("TransferSuccess").value_or(false);
  const std::int64_t bytes = result.integer("TransferTotalBytes").value_or(0);
  if (has_succeeded) {
    ++files_;
    bytes_ = capped_sum(bytes_, bytes);
  }
  constexpr std::size_t kMaxCounters = 200;
  const std::string scheme = to_upper(result.string("TransferProtocol").value_or("").substr(0, 64));
  const auto increase = [&](const std::string& name, std::int64_t amount) {
    if (!statistics_.contains(name) && statistics_.size() >= kMaxCounters) return;
    statistics_.set(name, capped_sum(statistics_.integer(name).value_or(0), amount));
  };
  if (classad::is_plain_name(scheme) && scheme != "CEDAR") {
    increase(scheme + "FilesCount", 1);
    increase(scheme + "SizeBytes", bytes);
  }

  classad::Ad kept;
  for (const char* name :
       {"ConnectionTimeSeconds", "DeveloperData", "TransferData", "TransferEndTime", "TransferError",
        "TransferErrorData", "TransferFileBytes", "TransferFileName", "TransferProtocol", "TransferStartTime",
        "TransferSuccess", "TransferTotalBytes", "TransferType", "TransferUrl"}) {
    if (const classad::Expr* value = result.find(name)) kept.set(name, *value);
  }
  append(kept, has_succeeded ? kMaxListBytes / 2 : kMaxListBytes);
}

void UrlResults::add_invocation(const classad::Ad& invocation) { append(invocation, kMaxListBytes / 2); }

void UrlResults::append(const classad::Ad& ad, std::size_t limit) {
  const std::size_t bytes = list_bytes_ + classad::to_new_syntax(ad).size();
  if (bytes > limit) return;
  list_bytes_ = bytes;
  list_.emplace_back(ad);
}

}  // namespace startd::job
