#include "agent/pool/links/direct_attach.h"

#include <algorithm>
#include <utility>

#include "agent/pool/wire/commands.h"
#include "probes/base/log.h"
#include "probes/base/text.h"

namespace startd::pool {
namespace {

constexpr std::chrono::seconds kAttachRetryPause{10};

}  // namespace

DirectAttach::DirectAttach(LinkContext& context, const Publisher& publisher)
    : context_(context), publisher_(publisher), next_round_(context.loop, {}, [this] { find_schedd(); }) {}

void DirectAttach::find_schedd() {
  const DirectAttachOptions& options = context_.options.direct_attach;
  next_round_.restart(options.interval);
  if (call_) return;
  if (options.schedd.starts_with('<')) return offer_slots(options.schedd);
  const std::vector<std::string> collectors =
      options.collector.empty() ? context_.options.collectors : split(options.collector);
  if (collectors.empty()) return;

  classad::Ad query;
  query.set("MyType", "Query");
  query.set("TargetType", "Scheduler");
  query.set("Projection", "MyAddress");
  (void)query.set_parsed("Requirements", "Name == " + classad::Expr(options.schedd).to_string());
  call(
      collectors[failures_ % collectors.size()], wire::command::kQueryScheddAds,
      [query] { return wire::MessageWriter().ad(query); },
      [this](wire::MessageReader& answer) -> Result<> {
        if (TRY(answer.integer()) == 0) return fail("the collector does not know it");
        const std::string address = TRY(answer.ad()).string("MyAddress").value_or("");
        offer_slots(address);
        return {};
      });
}

void DirectAttach::offer_slots(const std::string& address) {
  call(
      address, wire::command::kDirectAttach, [this] { return offers(); },
      [this](wire::MessageReader& answer) -> Result<> {
        if (TRY(answer.ad()).integer("ActionResult") != 1) return fail("it declines the slots");
        failures_ = 0;
        last_problem_.clear();
        return {};
      });
}

wire::MessageWriter DirectAttach::offers() const {
  std::vector<SlotAdvert> slots;
  for (const std::string& name : publisher_.slot_names()) {
    std::optional<SlotAdvert> slot = publisher_.slot(name);
    if (slot && slot->claim && slot->ad.string("State") == "Unclaimed") slots.push_back(*std::move(slot));
  }
  classad::Ad heading;
  heading.set("NumAds", slots.size());
  if (const std::string& submitter = context_.options.direct_attach.submitter; !submitter.empty())
    heading.set("Submitter", submitter);
  wire::MessageWriter message = wire::MessageWriter().ad(heading);
  for (const SlotAdvert& slot : slots) message.string(slot.claim->secret_text()).ad(slot.ad);
  return message;
}

void DirectAttach::call(const std::string& peer, int command, PeerCall::Request request, Answer answer) {
  call_ = std::make_unique<PeerCall>(
      context_, peer, command, client_methods(context_.options.security), std::move(request),
      [this, read = std::move(answer)](Result<wire::MessageReader> message) {
        call_.reset();
        if (const Result<> outcome = message ? read(*message) : message.error(); !outcome)
          note(outcome.error().message);
      });
}

void DirectAttach::note(const std::string& problem) {
  const DirectAttachOptions& options = context_.options.direct_attach;
  ++failures_;
  next_round_.restart(std::min(options.interval, kAttachRetryPause));
  if (std::exchange(last_problem_, problem) != problem)
    log::warning("cannot offer slots to the schedd {}: {}. Retrying", options.schedd, problem);
}

}  // namespace startd::pool
