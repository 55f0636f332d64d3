#include "agent/daemon/claims/claim_table.h"

#include <algorithm>

#include "agent/daemon/clock.h"
#include "agent/node/job_guard.h"
#include "probes/base/log.h"
#include "slots/carving/job_request.h"

namespace startd::daemon {
namespace {

constexpr std::int64_t kMaxOffers = 1024;

Claim* claim_in(const Slot& slot) { return dynamic_cast<Claim*>(slot.tenant.get()); }

}  // namespace

ClaimTable::ClaimTable(Services& services, SlotTable& table, pool::NetworkOptions network)
    : services_(services),
      table_(table),
      health_(services, table, [this] { daemon_core_->everything_changed(); }),
      context_{services,
               table,
               health_,
               HostNames(services.loop),
               std::move(network),
               [this](const wire::ClaimId& id, const std::string& schedd) { on_claim_ended(id, schedd); }} {}

Result<> ClaimTable::restore(const Fields& record) {
  daemon_core_->admit_claim(TRY(Claim::restore(context_, record)));
  return {};
}

const std::vector<wire::ClaimId>& ClaimTable::offers_of(Slot& slot) {
  const slots::SlotSpec* spec = table_.manager().spec_of(slot.name);
  std::int64_t wanted = 1;
  if (spec != nullptr && spec->name == slot.name && spec->partitionable &&
      spec->settings.consumption_policy) {
    // The negotiator divides such a slot itself, and needs an id for each part.
    wanted =
        std::clamp<std::int64_t>(spec->settings.num_claims.value_or(spec->resources.cpus), 1, kMaxOffers);
  }
  std::vector<wire::ClaimId>& offers = offers_[slot.name];
  while (std::ssize(offers) < wanted) offers.push_back(daemon_core_->new_claim());
  return offers;
}

void ClaimTable::withdraw_offers(const std::string& slot) {
  if (const auto offers = offers_.extract(slot)) {
    for (const wire::ClaimId& id : offers.mapped()) daemon_core_->retire_claim(id);
  }
}

void ClaimTable::withdraw_all_offers() {
  while (!offers_.empty()) withdraw_offers(std::string(offers_.begin()->first));
}

Slot* ClaimTable::slot_offered_as(const wire::ClaimId& id) {
  for (const auto& [slot, offers] : offers_) {
    for (const wire::ClaimId& offer : offers) {
      if (offer.session_id() == id.session_id()) return table_.find(slot);
    }
  }
  return nullptr;
}

Claim* ClaimTable::find_claim(const wire::ClaimId& id) {
  for (const auto& [name, slot] : table_.slots()) {
    Claim* claim = claim_in(slot);
    if (claim != nullptr && claim->id().session_id() == id.session_id()) return claim;
  }
  return nullptr;
}

void ClaimTable::request_claim(pool::ClaimRequest request, pool::ClaimReply reply) {
  ++table_.status().counters.claim_requests;
  Slot* slot = slot_offered_as(request.claim);
  if (slot == nullptr) return reply.refuse();
  // An id serves one request, granted or not: a schedd must not keep one for later.
  std::erase(offers_[slot->name], request.claim);
  table_.touch(*slot, Change::urgent);
  Applicant applicant{std::move(request), std::move(reply), slot->name};
  if (const Result<> outcome = consider(applicant); !outcome) refuse(applicant, outcome.error());
}

void ClaimTable::refuse(Applicant& applicant, const Error& why) {
  log::info("{}: refused a claim for {}: {}", applicant.slot,
            applicant.request.job.string("User").value_or("?"), why.message);
  table_.status().tally.note_refusal(applicant.request.job, applicant.slot, why.message);
  applicant.reply.refuse();
  daemon_core_->retire_claim(applicant.request.claim);
}

Result<> ClaimTable::consider(Applicant& applicant) {
  Slot* slot = table_.find(applicant.slot);
  if (slot == nullptr) return fail("the slot is gone");
  if (!table_.status().is_open()) return fail("the node takes no jobs now");
  // A claimed slot's Requirements do not say so, and its job would be evicted for nothing.
  const std::string user = applicant.request.job.string("User").value_or("");
  if (std::ranges::count(table_.status().paused_users, user) > 0)
    return fail("its owner is paused, since the node may be a black hole");
  if (slot->tenant) return challenge(*slot, applicant);
  if (!table_.manager().spec_of(slot->name)->partitionable) {
    TRY(rank_of(*slot, applicant.request.job));
    TRY(table_.occupy(*slot));
    Result<> granted = grant_whole(*slot, applicant);
    if (!granted) table_.give_back(*slot);
    return granted;
  }
  return applicant.request.preempted.empty() ? grant_parts(*slot, applicant) : displace(applicant);
}

Result<double> ClaimTable::rank_of(Slot& slot, const classad::Ad& job) {
  const classad::Ad ad = table_.policy_ad(slot);
  if (!classad::accepts(ad, job)) return fail("the slot's Requirements are not true of the job");
  return ad.real("Rank", &job).value_or(0);
}

Result<> ClaimTable::challenge(Slot& slot, Applicant& applicant) {
  const double rank = TRY(rank_of(slot, applicant.request.job));
  const Claim* current = claim_in(slot);
  if (current == nullptr || rank < current->rank()) return fail("the slot ranks its present claim higher");
  if (const auto rival = challengers_.find(slot.name); rival != challengers_.end()) {
    if (rank < slot.challenger->real("PreemptingRank")) return fail("a claim of higher rank is waiting");
    refuse(rival->second, fail("a claim of no lower rank took its place"));
    challengers_.erase(rival);
  }
  NodeCounters& counters = table_.status().counters;
  ++(rank > current->rank() ? counters.rank_preemptions : counters.priority_preemptions);
  slot.challenger = claimant_attributes(applicant.request.job, table_.ad(slot), "Preempting");
  slot.challenger->set("PreemptingRank", rank);
  challengers_.emplace(slot.name, std::move(applicant));
  return {};
}

Result<> ClaimTable::displace(Applicant& applicant) {
  std::vector<Slot*> victims;
  for (const wire::ClaimId& id : applicant.request.preempted) {
    Claim* claim = find_claim(id);
    Slot* victim = claim != nullptr ? &claim->slot() : slot_offered_as(id);
    if (victim == nullptr || claim_in(*victim) == nullptr) return fail("a claim to preempt is gone");
    if (!victim->state.retirement_is_over(table_.situation(*victim)))
      return fail("{} may still retire", victim->name);
    victims.push_back(victim);
  }
  for (Slot* victim : victims) {
    victim->state.kill(now().uptime,
                       {"its resources were matched to a preferred job", policy::Cause::better_priority});
    table_.touch(*victim, Change::urgent);
    applicant.displaced.push_back(victim->name);
  }
  applicant.request.preempted.clear();
  displacing_.push_back(std::move(applicant));
  return {};
}

Result<> ClaimTable::grant_whole(Slot& slot, Applicant& applicant) {
  const pool::ClaimRequest& request = applicant.request;
  TRY(Claim::begin(context_, slot, request.claim, request, TRY(rank_of(slot, request.job))));
  withdraw_offers(slot.name);
  applicant.reply.accept({{request.claim, table_.ad(slot)}});
  return {};
}

Result<pool::ClaimedSlot> ClaimTable::grant_part(Slot& parent, const pool::ClaimRequest& request,
                                                 const wire::ClaimId& id) {
  const config::Settings& settings = services_.node.settings;
  const slots::SlotManager& manager = table_.manager();
  const classad::Ad parent_ad = table_.policy_ad(parent);
  slots::JobRequest wanted = TRY(slots::request_of_job(request.job, parent_ad, *manager.spec_of(parent.name),
                                                       manager.layout(), settings));
  wanted.request.movable = node::may_be_moved(settings, request.job, services_.jobs_can_be_moved);
  wanted.request.portable_mib = slots::kUnmeasuredMib;
  Slot& slot = *TRY(table_.carve(parent, wanted.request));

  const Result<double> rank = rank_of(slot, request.job);
  const Result<> begun = rank ? Claim::begin(context_, slot, id, request, *rank) : rank.error();
  if (begun) return pool::ClaimedSlot{id, table_.ad(slot)};
  table_.give_back(slot);
  return begun.error();
}

Result<> ClaimTable::grant_parts(Slot& parent, Applicant& applicant) {
  const pool::ClaimRequest& request = applicant.request;
  std::vector<pool::ClaimedSlot> parts;
  parts.push_back(TRY(grant_part(parent, request, request.claim)));
  while (std::ssize(parts) < request.dynamic_slots) {
    const wire::ClaimId id = daemon_core_->new_claim();
    Result<pool::ClaimedSlot> part = grant_part(parent, request, id);
    if (!part) {
      daemon_core_->retire_claim(id);
      break;
    }
    parts.push_back(*std::move(part));
  }
  std::optional<pool::ClaimedSlot> leftovers;
  if (request.wants_leftovers && !table_.settings_of(parent).consumption_policy) {
    leftovers = {offers_of(parent).front(), table_.builder().leftovers_ad(table_.ad(parent), request.job)};
  }
  applicant.reply.accept(parts, leftovers);
  return {};
}

void ClaimTable::on_vacated(Slot& slot) {
  slot.challenger.reset();
  slot.ad.reset();
  withdraw_offers(slot.name);
  auto waiting = challengers_.extract(slot.name);
  if (!waiting) return;
  const Result<> granted =
      waiting.mapped().reply.is_awaited() ? grant_whole(slot, waiting.mapped()) : fail("the schedd has gone");
  if (!granted) refuse(waiting.mapped(), granted.error());
}

void ClaimTable::serve_waiting() {
  std::erase_if(challengers_, [this](auto& entry) {
    if (entry.second.reply.is_awaited()) return false;
    daemon_core_->retire_claim(entry.second.request.claim);
    Slot& slot = *table_.find(entry.first);
    slot.challenger.reset();
    table_.touch(slot, Change::urgent);
    return true;
  });
  displacing_.remove_if([this](Applicant& applicant) {
    if (any_is_leaving(applicant.displaced)) return false;
    if (const Result<> outcome = consider(applicant); !outcome) refuse(applicant, outcome.error());
    return true;
  });
  merging_.remove_if([this](Merger& merger) {
    if (any_is_leaving(merger.displaced)) return false;
    Slot* parent = table_.find(merger.parent);
    const Result<pool::ClaimedSlot> part =
        parent != nullptr && table_.status().is_open() && merger.reply.is_awaited()
            ? grant_part(*parent, merger.request, merger.request.claim)
            : fail("the node takes no jobs now");
    if (part) {
      merger.reply.accept(*part);
      return true;
    }
    log::info("{}: refused a claim for condor_now: {}", merger.parent, part.error().message);
    merger.reply.refuse({part.error().message});
    daemon_core_->retire_claim(merger.request.claim);
    return true;
  });
}

bool ClaimTable::any_is_leaving(const std::vector<std::string>& slots) {
  return std::ranges::any_of(slots, [this](const std::string& name) {
    const Slot* slot = table_.find(name);
    return slot != nullptr && slot->state.state() == policy::State::preempting;
  });
}

void ClaimTable::coalesce(pool::CoalesceRequest request, pool::CoalesceReply reply) {
  std::vector<Claim*> claims;
  std::string parent;
  for (const wire::ClaimId& id : request.claims) {
    Claim* claim = find_claim(id);
    if (claim == nullptr) return reply.refuse(fail("one of the slots is not claimed"));
    const std::string& name = claim->slot().name;
    const slots::SlotSpec* spec = table_.manager().spec_of(name);
    if (spec == nullptr || !spec->partitionable || (!parent.empty() && spec->name != parent))
      return reply.refuse(fail("the slots are not dynamic ones of one partitionable slot"));
    if (!claim->is_idle()) return reply.refuse({name + " still has a job", EAGAIN});
    parent = spec->name;
    claims.push_back(claim);
  }
  Merger merger{claims.front()->successor(daemon_core_->new_claim(), request), std::move(reply), parent};
  for (Claim* claim : claims) {
    merger.displaced.push_back(claim->slot().name);
    claim->release();
  }
  merging_.push_back(std::move(merger));
}

Result<std::string> ClaimTable::current_run(const wire::ClaimId& id) {
  const Claim* claim = find_claim(id);
  if (claim == nullptr || claim->supervisor_id().empty()) return fail("no job runs on the claim");
  return claim->supervisor_id();
}

void ClaimTable::visit_job(pool::VisitRequest request, pool::VisitReply reply) {
  Claim* claim = find_claim(request.claim);
  if (claim == nullptr) return reply.refuse(fail("the job has ended"));
  claim->visit(request, std::move(reply));
}

void ClaimTable::on_claim_ended(const wire::ClaimId& id, const std::string& schedd) {
  daemon_core_->retire_claim(id);
  if (schedd.empty()) return;
  const auto call = releases_.emplace(releases_.end());
  *call =
      pool::ScheddCall::release(services_.loop, context_.network, schedd, id, [this, call](const Result<>&) {
        if (releases_.size() == 1 && when_released_) when_released_();
        releases_.erase(call);
      });
}

void ClaimTable::leave(std::chrono::milliseconds limit, std::function<void()> done) {
  withdraw_all_offers();
  leaving_ = loop::Timer(services_.loop, limit, done);
  daemon_core_->withdraw(limit, [this, then = std::move(done)] {
    when_released_ = then;
    if (releases_.empty()) then();
  });
}

void ClaimTable::activate_claim(pool::ActivationRequest request, pool::ActivationReply reply) {
  Claim* claim = find_claim(request.claim);
  if (claim == nullptr) return reply.refuse(pool::Refusal::unclaimed, "the slot is not claimed");
  claim->activate(std::move(request), std::move(reply));
}

void ClaimTable::deactivate_claim(const wire::ClaimId& id, pool::Deactivation how,
                                  pool::DeactivationReply reply) {
  Claim* claim = find_claim(id);
  if (claim == nullptr) return reply.send(false);
  claim->deactivate(how, std::move(reply));
}

void ClaimTable::release_claim(const wire::ClaimId& id) {
  if (Claim* claim = find_claim(id)) return claim->release();
  for (auto& [slot, applicant] : challengers_) {
    if (applicant.request.claim == id) applicant.reply.refuse();
  }
  serve_waiting();
}

void ClaimTable::keep_claim_alive(const wire::ClaimId& id) {
  if (Claim* claim = find_claim(id)) claim->renew_lease();
}

void ClaimTable::suspend_claim(const wire::ClaimId& id) {
  if (Claim* claim = find_claim(id)) {
    claim->slot().state.suspend(now().uptime);
    table_.touch(claim->slot(), Change::urgent);
  }
}

void ClaimTable::continue_claim(const wire::ClaimId& id) {
  if (Claim* claim = find_claim(id)) {
    claim->slot().state.resume(now().uptime);
    table_.touch(claim->slot(), Change::urgent);
  }
}

Result<> ClaimTable::locate_job(const pool::LocateRequest& request) {
  Claim* claim = find_claim(request.claim);
  if (claim == nullptr) return fail("the claim has ended");
  return claim->locate(request);
}

void ClaimTable::reconnect_job(pool::ReconnectRequest request, pool::ReconnectReply reply) {
  Claim* claim = find_claim(request.claim);
  if (claim == nullptr) return reply.refuse("the claim has ended");
  claim->reconnect(request, std::move(reply));
}

}  // namespace startd::daemon
