// A schedd's hold on a slot: its lease, its record, and the jobs that it runs one after another.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "agent/daemon/claims/activation.h"
#include "agent/pool/links/schedd_call.h"
#include "agent/pool/server/requests.h"

namespace startd::daemon {

class Claim;

// What all claims share.
struct ClaimContext {
  Services& services;
  SlotTable& table;
  NodeHealth& health;
  HostNames host_names;
  pool::NetworkOptions network;
  // `schedd` is empty if the schedd knows already.
  std::function<void(const wire::ClaimId& claim, const std::string& schedd)> ended;
  // The claim is about to give up its slot, and to go on as a DataClaim.
  std::function<void(Claim& claim, const std::string& schedd, DataClaim::Staged)> staged;
};

// RemoteUser, RemoteOwner, AccountingGroup and the like. With the prefix "Preempting", those of a challenger.
classad::Ad claimant_attributes(const classad::Ad& job, const classad::Ad& slot,
                                std::string_view prefix = "Remote");

class Claim final : public Tenant {
 public:
  // These make the claim the tenant of a slot.
  static Result<> begin(ClaimContext& context, Slot& slot, const wire::ClaimId& id,
                        const pool::ClaimRequest& request, double rank);
  static Result<wire::ClaimId> restore(ClaimContext& context, const Fields& fields);
  Claim(ClaimContext& context, Slot& slot, wire::ClaimId id);

  const wire::ClaimId& id() const { return id_; }
  Slot& slot() { return slot_; }
  double rank() const { return rank_; }

  void activate(pool::ActivationRequest request, pool::ActivationReply reply);
  void deactivate(pool::Deactivation how, pool::DeactivationReply reply);
  void release();
  void renew_lease();
  Result<> locate(const pool::LocateRequest& request);
  void reconnect(const pool::ReconnectRequest& request, pool::ReconnectReply reply);
  void visit(const pool::VisitRequest& request, pool::VisitReply reply);
  void renew_proxy(const pool::ProxyOffer& offer, pool::ProxyReply reply);
  // For a new claim of the same schedd.
  pool::ClaimRequest successor(const wire::ClaimId& id, const pool::CoalesceRequest& request) const;
  bool is_idle() const { return !activation_; }

  bool is_local() const override { return false; }
  std::string supervisor_id() const override { return activation_ ? activation_->supervisor_id() : ""; }
  const classad::Ad& job_ad() const override { return job_; }
  const classad::Ad& job_ad_for_policy() const override {
    return activation_ ? activation_->job_for_policy() : job_;
  }
  void publish(classad::Ad& slot_ad) const override;
  const guard::JobStatus* job_status() const override {
    return activation_ ? activation_->status() : nullptr;
  }
  void describe(classad::Ad& slot_ad) const override;
  void follow_state() override;
  void assign_cpus(const guard::CpuAssignment& cpus) override;
  bool has_settled() const override { return !activation_ || activation_->has_settled(); }
  void sample() override;
  double load() const override;
  void leave() override;

 private:
  struct NextJob {
    pool::ActivationRequest request;
    pool::ActivationReply reply;
  };

  Activation::Owner owner();
  std::optional<std::pair<pool::Refusal, std::string>> reason_to_refuse(const classad::Ad& job);
  void on_activation_ended();
  void on_staged(DataClaim::Staged staged);
  void clear_job();
  void limit_vacating();
  void kill_job(const policy::Eviction& why, std::optional<job::Hold> hold = std::nullopt);
  policy::Seconds lease() const;
  void schedule_alive();
  void send_alive();
  void on_alive(const Result<pool::AliveAnswer>& answer);
  void ask_about_job();
  bool awaits_shadow() const;
  void lose(const std::string& reason);
  Result<> save();
  // What a record must be rewritten for, apart from the activation's own changes.
  std::string stored_essentials() const;

  ClaimContext& context_;
  Slot& slot_;
  wire::ClaimId id_;
  std::string schedd_address_;
  policy::Seconds alive_interval_ = 0;
  classad::Ad claimant_;
  double rank_ = 0;
  classad::Ad job_;
  std::string home_;
  bool schedd_knows_of_end_ = false;
  std::string saved_essentials_;

  std::unique_ptr<Activation> activation_;
  std::optional<NextJob> next_job_;  // waits for the last one to be gone
  std::optional<double> last_exit_time_;

  loop::Timer job_cleared_;
  loop::Timer vacate_timer_;
  loop::Timer kill_timer_;
  loop::Timer lease_timer_;
  loop::Timer alive_timer_;
  pool::ScheddCall alive_call_;
  pool::ScheddCall job_query_;
  int alives_without_key_ = 0;  // in a row
  loop::Lifetime lifetime_;
};

}  // namespace startd::daemon
