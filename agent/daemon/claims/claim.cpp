#include "agent/daemon/claims/claim.h"

#include <algorithm>

#include "agent/daemon/claims/job_report.h"
#include "agent/daemon/clock.h"
#include "agent/node/job_guard.h"
#include "probes/base/log.h"
#include "slots/settings/transforms.h"

namespace startd::daemon {
namespace {

constexpr policy::Seconds kDefaultAliveInterval = 300;
constexpr policy::Seconds kLongestLease = 365L * 24 * 3600;
constexpr policy::Seconds kLongestAliveRetry = 30;
// A schedd uses a claim within moments or releases it. One that does neither may have been restarted.
constexpr std::chrono::seconds kIdleAliveInterval{10};
constexpr int kAlivesWithoutKey = 3;
// A shadow that has been told of its job's end sends a deactivation, whose answer closes or keeps the claim.
constexpr std::chrono::seconds kDeactivationWait{2};

policy::Eviction deactivation() { return {"the submit host asked for it", policy::Cause::deactivated}; }

void copy_attribute(const classad::Ad& from, std::string_view name, classad::Ad& to, std::string_view as) {
  if (const classad::Value value = from.evaluate(name); !value.is_undefined() && !value.is_error())
    to.set(as, value);
}

}  // namespace

classad::Ad claimant_attributes(const classad::Ad& job, const classad::Ad& slot, std::string_view prefix) {
  const std::string user = job.string("User").value_or("");
  const std::string_view plain_prefix = prefix == "Remote" ? "" : prefix;
  classad::Ad ad;
  ad.set(fmt::format("{}User", prefix), user);
  ad.set(fmt::format("{}Owner", prefix), user);
  if (const std::optional<std::string> group = job.string("AccountingGroup")) {
    ad.set(fmt::format("{}AccountingGroup", plain_prefix),
           *group + user.substr(std::min(user.find('@'), user.size())));
  }
  if (const std::optional<std::string> limits = job.string("ConcurrencyLimits", &slot)) {
    ad.set(fmt::format("{}ConcurrencyLimits", plain_prefix), *limits);
  }
  return ad;
}

Claim::Claim(ClaimContext& context, Slot& slot, wire::ClaimId id)
    : context_(context), slot_(slot), id_(std::move(id)) {}

Result<> Claim::begin(ClaimContext& context, Slot& slot, const wire::ClaimId& id,
                      const pool::ClaimRequest& request, double rank) {
  auto claim = std::make_unique<Claim>(context, slot, id);
  claim->schedd_address_ = request.schedd_address;
  claim->alive_interval_ = request.alive_interval.count();
  claim->rank_ = rank;
  claim->job_ = request.job;
  claim->claimant_ = claimant_attributes(request.job, context.table.ad(slot));
  claim->claimant_.set("ClientMachine", request.peer.text());
  copy_attribute(request.job, "ScheddName", claim->claimant_, "RemoteScheddName");
  copy_attribute(request.job, "ProjectName", claim->claimant_, "RemoteProject");
  for (const char* name : {"RemoteGroup", "RemoteNegotiatingGroup", "RemoteAutoregroup"}) {
    copy_attribute(request.job, name, claim->claimant_, name);
  }

  slot.state.begin_claim(now().uptime, context.table.status().drain.has_value());
  if (Result<> saved = claim->save(); !saved) {
    slot.state.end_claim(now().uptime);
    context.health.suspect_node();
    return saved;
  }
  log::info("{}: claimed by {}", slot.name, request.job.string("User").value_or("an unnamed user"));
  claim->renew_lease();
  context.host_names.find(request.peer, claim->lifetime_.watch(),
                          [self = claim.get()](const std::string& name) {
                            if (name.empty()) return;
                            self->claimant_.set("ClientMachine", name);
                            self->context_.table.touch(self->slot_, Change::routine);
                          });
  slot.tenant = std::move(claim);
  context.table.touch(slot, Change::urgent);
  context.health.brake().note_claim(request.job);
  return {};
}

Result<wire::ClaimId> Claim::restore(ClaimContext& context, const Fields& fields) {
  ClaimRecord record = TRY(ClaimRecord::from_fields(fields));
  const wire::ClaimId id = TRY(wire::ClaimId::parse(record.claim));
  Slot& slot = *TRY(context.table.restore(fields));

  auto claim = std::make_unique<Claim>(context, slot, id);
  claim->schedd_address_ = std::move(record.schedd);
  claim->alive_interval_ = record.alive_interval;
  claim->rank_ = record.rank;
  claim->job_ = std::move(record.job);
  claim->claimant_ = std::move(record.claimant);
  if (record.activation) {
    Result<std::unique_ptr<Activation>> activation =
        Activation::restore(claim->owner(), *std::move(record.activation));
    if (!activation)
      log::warning("{}: job {} is lost: {}", slot.name, job_id_of(claim->job_), activation.error().message);
    claim->activation_ = std::move(activation).value_or(nullptr);
  }
  if (!claim->activation_) slot.state.end_job(now().uptime);
  if (claim->activation_ && !claim->activation_->life().fate.may_reconnect) claim->limit_vacating();
  claim->renew_lease();
  // The claim may have ended while nobody listened here.
  claim->alive_timer_.restart({});
  slot.tenant = std::move(claim);
  context.table.touch(slot, Change::urgent);
  return id;
}

Activation::Owner Claim::owner() {
  return {.services = context_.services,
          .table = context_.table,
          .health = context_.health,
          .host_names = context_.host_names,
          .slot = slot_,
          .job = job_,
          .home = home_,
          .lease = lease(),
          .id = id_,
          .claim = id_.public_text(),
          .save = [this] { return save(); },
          .shadow_answered = [this] { renew_lease(); },
          .shadow_lost = [this] { schedule_alive(); },
          .ended = [this] { on_activation_ended(); },
          .staged = [this](DataClaim::Staged staged) { on_staged(std::move(staged)); }};
}

std::optional<std::pair<pool::Refusal, std::string>> Claim::reason_to_refuse(const classad::Ad& job) {
  context_.table.advance(slot_);
  if (slot_.state.state() != policy::State::claimed)
    return {{pool::Refusal::preempted, slot_.state.eviction().reason}};
  if (!context_.table.status().fault.empty()) return {{pool::Refusal::broken, context_.table.status().fault}};
  if (!classad::accepts(context_.table.policy_ad(slot_), job))
    return {{pool::Refusal::no_match, "the slot's Requirements are not true of this job"}};
  if (const config::Config& site = *context_.services.node.settings.config;
      site.is_set("JOB_EXECUTION_TRANSFORM_NAMES")) {
    // A transform may, for one, put the job in a container.
    classad::Ad changed = job;
    if (const Result<> done = config::apply_transforms(site, changed); !done)
      return {{pool::Refusal::no_match, done.error().message}};
    if (!context_.table.ad(slot_).evaluate("SupportsJobFeatures", &changed).is_true())
      return {{pool::Refusal::no_match, "the site's transforms ask for what this node does not support"}};
  }
  return std::nullopt;
}

void Claim::activate(pool::ActivationRequest request, pool::ActivationReply reply) {
  if (activation_) {
    // The schedd has started another shadow, so it has written off the last job.
    next_job_.emplace(NextJob{std::move(request), std::move(reply)});
    if (activation_->is_over()) return clear_job();
    return activation_->abandon("the schedd sent another job");
  }
  ++context_.table.status().counters.activation_requests;
  if (const auto refusal = reason_to_refuse(request.job)) {
    log::info("{}: refused job {}: {}", slot_.name, job_id_of(request.job), refusal->second);
    context_.table.status().tally.note_refusal(request.job, slot_.name, refusal->second);
    return reply.refuse(refusal->first, refusal->second);
  }
  std::unique_ptr<pool::ShadowLink> link = reply.accept();
  if (!link) return;

  job_ = std::move(request.job);
  claimant_.update(claimant_attributes(job_, context_.table.ad(slot_)));
  const policy::Situation situation = context_.table.situation(slot_);
  rank_ = situation.of_slot("Rank").real().value_or(0);
  slot_.state.begin_job(situation);
  slot_.cpu_story.begin_job();
  const Services& services = context_.services;
  context_.table.set_movable(slot_,
                             node::may_be_moved(services.node.settings, job_, services.jobs_can_be_moved));
  activation_ = std::make_unique<Activation>(
      owner(), Activation::Shadow{std::move(link), request.peer, request.peer_is_local});
  renew_lease();
  context_.table.touch(slot_, Change::routine);
}

void Claim::deactivate(pool::Deactivation how, pool::DeactivationReply reply) {
  if (activation_) activation_->expect_no_reconnect();
  if (activation_ && activation_->is_over()) clear_job();
  const bool graceful = how == pool::Deactivation::graceful || how == pool::Deactivation::final_transfer;
  if (activation_ && !graceful) kill_job(deactivation());
  if (activation_ && graceful && !vacate_timer_.pending()) {
    activation_->stop({job::Stop::graceful, deactivation(), how == pool::Deactivation::final_transfer});
    limit_vacating();
  }
  // A schedd that is told of a claim's closing forgets it without a release.
  if (const std::string& fault = context_.table.status().fault; !fault.empty()) {
    slot_.state.retire({fault, policy::Cause::node_fault}, false);
    context_.table.touch(slot_, Change::urgent);
  }
  reply.send(!slot_.state.reason_to_close(context_.table.situation(slot_)));
}

void Claim::limit_vacating() {
  policy::Situation situation = context_.table.situation(slot_);
  situation.job = &job_ad_for_policy();  // also while a restored claim is not yet the slot's tenant
  const std::chrono::seconds grace(slot_.state.vacate_time(situation));
  vacate_timer_ = loop::Timer(context_.services.loop, grace, [this] { kill_job(deactivation()); });
}

void Claim::kill_job(const policy::Eviction& why, std::optional<job::Hold> hold) {
  activation_->stop({job::Stop::kill, why}, std::move(hold));
  if (kill_timer_.pending()) return;
  // A shadow that does not answer must not keep the slot.
  const std::chrono::seconds limit(context_.services.node.settings.timing.killing_timeout);
  kill_timer_ = loop::Timer(context_.services.loop, limit,
                            [this] { activation_->abandon("its shadow does not answer"); });
}

void Claim::on_activation_ended() {
  if (const guard::JobStatus* status = activation_->status()) {
    if (last_exit_time_)
      context_.table.status().note_job_gap(std::max(0.0, status->start_time - *last_exit_time_));
    last_exit_time_ = status->phase == guard::Phase::exited ? std::optional(status->exit_time) : std::nullopt;
  }
  const job::Ending ending = activation_->ending();
  classad::Ad entry =
      history_entry(slot_, context_.table.rough_ad(slot_), activation_->status(), job_, ending);
  activation_->describe_transfers(entry);
  context_.services.job_ended(entry, ending);
  context_.health.brake().note_end(slot_, ending, activation_->status());
  (void)save();
  const bool awaits_deactivation =
      activation_->life().was_reported && !next_job_ && !kill_timer_.pending() && !vacate_timer_.pending();
  job_cleared_ =
      loop::Timer(context_.services.loop, awaits_deactivation ? kDeactivationWait : loop::Duration(),
                  [this] { clear_job(); });
}

void Claim::on_staged(DataClaim::Staged staged) {
  context_.staged(*this, schedd_address_, std::move(staged));
  schedd_knows_of_end_ = true;
  lose("its common input is staged, and needs no slot");
}

void Claim::clear_job() {
  activation_.reset();
  job_cleared_ = {};
  vacate_timer_ = {};
  kill_timer_ = {};
  schedule_alive();
  slot_.state.end_job(now().uptime);
  context_.table.touch(slot_, Change::routine);
  if (!next_job_) return;
  NextJob next = *std::move(next_job_);
  next_job_.reset();
  activate(std::move(next.request), std::move(next.reply));
}

void Claim::release() {
  schedd_knows_of_end_ = true;
  slot_.state.vacate(context_.table.situation(slot_),
                     {"the schedd released the claim", policy::Cause::released});
  if (activation_) activation_->expect_no_reconnect();
  if (activation_ && activation_->is_over()) clear_job();
  context_.table.touch(slot_, Change::urgent);
}

Result<> Claim::locate(const pool::LocateRequest& request) {
  if (!activation_ || !activation_->life().can_be_rejoined() ||
      job_.string("GlobalJobId") != request.global_job_id) {
    return fail("the job is no longer on {}", slot_.name);
  }
  renew_lease();
  if (!request.schedd_address.empty()) schedd_address_ = request.schedd_address;
  follow_state();
  return {};
}

void Claim::reconnect(const pool::ReconnectRequest& request, pool::ReconnectReply reply) {
  if (!activation_ || !activation_->life().can_be_rejoined())
    return reply.refuse("the job is no longer here");
  renew_lease();
  if (std::unique_ptr<pool::ShadowLink> link = reply.accept(activation_->starter_ad())) {
    activation_->reconnect(std::move(link), request.shadow);
  }
}

void Claim::visit(const pool::VisitRequest& request, pool::VisitReply reply) {
  if (request.run != supervisor_id()) return reply.refuse(fail("the job has ended"));
  activation_->visit(request, std::move(reply));
}

void Claim::renew_proxy(const pool::ProxyOffer& offer, pool::ProxyReply reply) {
  if (activation_) activation_->renew_proxy(offer, std::move(reply));
}

pool::ClaimRequest Claim::successor(const wire::ClaimId& id, const pool::CoalesceRequest& request) const {
  return {.claim = id,
          .job = request.job,
          .schedd_address = schedd_address_,
          .alive_interval = std::chrono::seconds(alive_interval_),
          .peer = request.peer};
}

policy::Seconds Claim::lease() const {
  const policy::Seconds asked = job_.integer("JobLeaseDuration").value_or(0);
  const policy::Seconds interval =
      alive_interval_ > 0 ? std::min(alive_interval_, kLongestLease) : kDefaultAliveInterval;
  const std::int64_t misses = context_.services.node.settings.timing.max_claim_alives_missed;
  return std::clamp<policy::Seconds>(asked > 0 ? asked : interval * misses, 1, kLongestLease);
}

void Claim::renew_lease() {
  schedule_alive();
  lease_timer_ = loop::Timer(context_.services.loop, std::chrono::seconds(lease()), [this] {
    lose(fmt::format("nothing was heard from the submit host for {} s", lease()));
  });
}

bool Claim::awaits_shadow() const {
  return activation_ && activation_->life().shadow == job::Life::Shadow::awaited;
}

// A shadow answers at least three times in each lease. While it does, the schedd is spared the question.
void Claim::schedule_alive() {
  const loop::Duration whole = std::chrono::seconds(lease());
  const loop::Duration delay =
      activation_ && !awaits_shadow() ? whole / 2 : std::min<loop::Duration>(whole / 3, kIdleAliveInterval);
  alive_timer_ = loop::Timer(context_.services.loop, delay, [this] { send_alive(); });
}

void Claim::send_alive() {
  log::debug("{}: asks the schedd whether the claim stands", slot_.name);
  // A call that hangs is replaced by the next.
  alive_timer_.restart(std::chrono::seconds(std::clamp<policy::Seconds>(lease() / 6, 1, kLongestAliveRetry)));
  alive_call_ =
      pool::ScheddCall::alive(context_.services.loop, context_.network, schedd_address_, id_,
                              [this](const Result<pool::AliveAnswer>& answer) { on_alive(answer); });
}

void Claim::on_alive(const Result<pool::AliveAnswer>& answer) {
  const bool lacks_key = !answer && answer.error().code == ENOKEY;
  alives_without_key_ = lacks_key && awaits_shadow() ? alives_without_key_ + 1 : 0;
  if (answer && answer->claim_is_known) {
    if (awaits_shadow()) ask_about_job();
    return renew_lease();
  }
  // Anyone could say that the key is unknown, and a restarted schedd may not have read it yet. So that ends a
  // job only if it has lost its shadow too, and the schedd keeps saying so.
  if (!answer && (!lacks_key || (activation_ && alives_without_key_ < kAlivesWithoutKey))) {
    if (alives_without_key_ > 0) alive_timer_.restart(kIdleAliveInterval);
    return log::debug("{}: cannot renew the lease: {}", slot_.name, answer.error().message);
  }
  schedd_knows_of_end_ = true;
  lose("the schedd no longer knows the claim");
}

// A shadow that could not tell us to stop sleeps out the lease, and the schedd keeps its claim meanwhile.
void Claim::ask_about_job() {
  job_query_ =
      pool::ScheddCall::job_is_running(context_.services.loop, context_.network, schedd_address_, id_, job_,
                                       [this](const Result<bool>& running) {
                                         if (running && !*running && awaits_shadow())
                                           lose("the job was removed or held while we were out of reach");
                                       });
}

void Claim::lose(const std::string& reason) {
  alive_timer_ = {};
  slot_.state.kill(now().uptime, {reason});
  if (activation_) activation_->abandon(reason);
  context_.table.touch(slot_, Change::urgent);
}

void Claim::publish(classad::Ad& slot_ad) const {
  slot_ad.update(claimant_);
  slot_ad.set("CurrentRank", rank_);
  if (!activation_) return;
  slot_ad.set("JobId", job_id_of(job_));
  copy_attribute(job_, "GlobalJobId", slot_ad, "GlobalJobId");
  classad::Ad wanted;
  for (const std::string& name : context_.services.node.settings.sizing.job_attrs) {
    if (const classad::Expr* value = job_ad_for_policy().find(name)) wanted.set(name, *value);
  }
  slot_ad.update(job::without_secrets(wanted));
  if (const guard::JobStatus* status = activation_->status()) {
    slot_ad.update(usage_attributes(*status));
    slot_ad.set("JobPid", status->pid);
  }
}

void Claim::describe(classad::Ad& slot_ad) const {
  if (activation_) activation_->describe(slot_ad);
}

void Claim::follow_state() {
  if (stored_essentials() != saved_essentials_) (void)save();
  if (!activation_) return;
  const policy::Activity activity = slot_.state.activity();
  if (slot_.state.state() != policy::State::preempting)
    return activation_->set_frozen(activity == policy::Activity::suspended);
  const policy::Eviction& eviction = slot_.state.eviction();
  std::optional<job::Hold> hold;
  if (eviction.hold_subcode) hold = hold_by_policy(eviction.reason, *eviction.hold_subcode);
  if (activity == policy::Activity::killing) return kill_job(eviction, std::move(hold));
  activation_->stop({job::Stop::graceful, eviction}, std::move(hold));
}

void Claim::assign_cpus(const guard::CpuAssignment& cpus) {
  if (stored_essentials() != saved_essentials_) (void)save();
  if (activation_) activation_->assign_cpus(cpus);
}

void Claim::sample() {
  if (activation_) activation_->sample();
}

double Claim::load() const {
  return activation_ && activation_->status() ? load_of(*activation_->status()) : 0;
}

void Claim::leave() {
  log::info("{}: claim ended: {}", slot_.name, slot_.state.eviction().reason);
  context_.services.records.remove(slot_.name);
  context_.ended(id_, schedd_knows_of_end_ ? "" : schedd_address_);
}

std::string Claim::stored_essentials() const {
  // Between Idle and Busy, the activation decides when to store.
  const policy::Activity activity = std::max(slot_.state.activity(), policy::Activity::busy);
  const slots::Allocation& allocation = *context_.table.manager().find(slot_.name);
  return fmt::format("{} {} {} {}", to_string(activity), allocation.cpus.to_string(), allocation.movable,
                     schedd_address_);
}

Result<> Claim::save() {
  ClaimRecord record{id_.secret_text(), schedd_address_, alive_interval_, rank_, claimant_};
  if (activation_) record.activation = activation_->record();
  if (record.activation) {
    record.job = job_;
  } else {
    copy_attribute(job_, "JobLeaseDuration", record.job, "JobLeaseDuration");
  }
  saved_essentials_ = stored_essentials();
  Result<> saved =
      context_.services.records.save(slot_.name, record.to_fields(context_.table.record_of(slot_)));
  if (!saved) log::error("{}: {}", slot_.name, saved.error().message);
  return saved;
}

}  // namespace startd::daemon
