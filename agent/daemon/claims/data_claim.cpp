#include "agent/daemon/claims/data_claim.h"

namespace startd::daemon {
namespace {

// The answer is always to ask again. That shows that the access point is still there.
constexpr std::chrono::seconds kDataClaimPause{60};
constexpr std::chrono::seconds kDataClaimExitWait{5};

}  // namespace

DataClaim::DataClaim(loop::EventLoop& loop, Origin from, Staged staged, std::function<void()> ended)
    : origin(std::move(from)), loop_(loop), staged_(std::move(staged)), ended_(std::move(ended)) {
  staged_.shadow->on_closed([then = ended_](const Error&) { then(); });
}

void DataClaim::offer(const std::optional<pool::ClaimedSlot>& resources) {
  classad::Ad context;
  context.set("Command", "ColorSlot");
  context.set("Result", resources.has_value());
  if (resources) {
    context.set("SplitClaimId", resources->claim.secret_text());
    context.set("SlotAd", classad::Expr(resources->ad));
  }
  if (!is_ending_) ask(context);
}

void DataClaim::ask(const classad::Ad& context) {
  staged_.shadow->request_guidance(context, [this](const Result<classad::Ad>& guidance) {
    if (!guidance || guidance->string("Command") != pool::kRetryGuidance) return end();
    if (!is_ending_) timer_ = loop::Timer(loop_, kDataClaimPause, [this] { ask({}); });
  });
}

void DataClaim::end() {
  if (std::exchange(is_ending_, true)) return;
  staged_.catalogs.clear();
  timer_ = loop::Timer(loop_, kDataClaimExitWait, [then = ended_] { then(); });
  staged_.shadow->job_exit(0, pool::ExitReason::evicted, {}, [then = ended_](const Result<>&) { then(); });
}

}  // namespace startd::daemon
