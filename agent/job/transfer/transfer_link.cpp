#include "agent/job/transfer/transfer_link.h"

#include <algorithm>
#include <limits>

#include "probes/base/text.h"

namespace startd::job {
namespace {

constexpr std::int64_t kStillQueued = 0;
constexpr std::int64_t kGoAheadAlways = 2;
// How often a shadow that keeps us in its queue has to say so.
constexpr std::int64_t kAliveSeconds = 300;
constexpr std::int64_t kAliveSlackSeconds = 20;
constexpr std::int64_t kLongestAliveSeconds = 86400;
constexpr std::size_t kMaxPeerReasonBytes = 4096;

int small_integer(const classad::Ad& ad, std::string_view name) {
  using Limits = std::numeric_limits<int>;
  return static_cast<int>(
      std::clamp<std::int64_t>(ad.integer(name).value_or(0), Limits::min(), Limits::max()));
}

}  // namespace

void ProgressMeter::add(std::int64_t files, std::int64_t bytes) {
  total_.files += files;
  total_.bytes += bytes;
  const auto now = std::chrono::steady_clock::now();
  if (now - told_at_ < std::chrono::seconds(1)) return;
  told_at_ = now;
  tell_(total_);
}

void ProgressMeter::set_queued(bool queued) {
  if (std::exchange(total_.queued, queued) != queued) tell_(total_);
}

Result<std::int64_t> TransferLink::receive_integer() { return TRY(stream_.receive()).integer(); }
Result<std::string> TransferLink::receive_string() { return TRY(stream_.receive()).string(); }
Result<classad::Ad> TransferLink::receive_ad() { return TRY(stream_.receive()).ad(); }

Result<> TransferLink::queue_integer(std::int64_t value) {
  return stream_.queue(wire::MessageWriter().integer(value));
}

Result<std::optional<TransferFailure>> TransferLink::exchange_go_aheads() {
  // The receiver gives its go-ahead first.
  if (direction_ == Direction::download) TRY(grant_go_ahead());
  std::optional<TransferFailure> refusal = TRY(await_go_ahead());
  if (!refusal) TRY(grant_go_ahead());
  return refusal;
}

Result<> TransferLink::grant_go_ahead() {
  if (std::exchange(has_granted_, true)) return {};
  TRY(receive_integer());
  classad::Ad ad;
  ad.set("Result", kGoAheadAlways);
  if (direction_ == Direction::download) ad.set("MaxTransferBytes", -1);
  return stream_.queue(wire::MessageWriter().ad(ad));
}

Result<std::optional<TransferFailure>> TransferLink::await_go_ahead() {
  if (is_granted_) return std::nullopt;
  TRY(queue_integer(kAliveSeconds));
  for (std::int64_t seconds = kAliveSeconds;;) {
    stream_.set_timeout(std::chrono::seconds(seconds + kAliveSlackSeconds));
    const classad::Ad ad = TRY(receive_ad());
    const std::optional<std::int64_t> result = ad.integer("Result");
    if (!result) return fail("a go-ahead lacks its Result");
    byte_limit_ = ad.integer("MaxTransferBytes").value_or(byte_limit_);
    context_.progress.set_queued(result == kStillQueued);
    if (result == kStillQueued) {
      seconds = std::clamp(ad.integer("Timeout").value_or(seconds), kAliveSeconds, kLongestAliveSeconds);
      continue;
    }
    stream_.set_timeout(context_.task.options.timeout);
    if (*result < 0) return failure_in(ad, ad.boolean("TryAgain").value_or(true));
    is_granted_ = result == kGoAheadAlways;
    return std::nullopt;
  }
}

Result<> TransferLink::send_acknowledgement(const std::optional<TransferFailure>& failure) {
  classad::Ad ad;
  ad.set("Result", 0);
  ad.set("TransferStats", classad::Expr(context_.progress.urls().statistics()));
  if (failure) {
    ad.set("Result", failure->outcome == WorkerReport::Outcome::hold ? -1 : 1);
    ad.set("HoldReason", failure->hold.reason);
    ad.set("HoldReasonCode", failure->hold.code);
    ad.set("HoldReasonSubCode", failure->hold.subcode);
  }
  return stream_.send(wire::MessageWriter().ad(ad));
}

Result<std::optional<TransferFailure>> TransferLink::receive_acknowledgement() {
  const classad::Ad ad = TRY(receive_ad());
  const std::optional<std::int64_t> result = ad.integer("Result");
  if (!result) return fail("an acknowledgement lacks its Result");
  if (*result == 0) return std::nullopt;
  return failure_in(ad, *result > 0);
}

TransferFailure TransferLink::failure_in(const classad::Ad& ad, bool try_again) const {
  const std::string reason = ad.string("HoldReason").value_or("the access point gave no reason");
  Hold hold{small_integer(ad, "HoldReasonCode"), small_integer(ad, "HoldReasonSubCode"),
            printable(reason.substr(0, kMaxPeerReasonBytes))};
  if (try_again) {
    hold.code = 0;
    return {WorkerReport::Outcome::try_again, std::move(hold)};
  }
  if (hold.code == 0) {
    hold.code = direction_ == Direction::download ? hold_code::kSenderFailed : hold_code::kReceiverFailed;
  }
  return {WorkerReport::Outcome::hold, std::move(hold)};
}

}  // namespace startd::job
