// Answers schedds and shadows: hands out claim ids, grants and preempts claims, and routes their commands.
#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "agent/daemon/claims/claim.h"
#include "agent/pool/daemon_core.h"

namespace startd::daemon {

class ClaimTable : public pool::CommandHandler {
 public:
  ClaimTable(Services& services, SlotTable& table, pool::NetworkOptions network);

  Result<> restore(const Fields& record);
  // Its files have gone with the last daemon. Its shadow, which holds up the next jobs, can now be told so.
  Result<> retire_stored_data_claim(const std::string& name, const Fields& record);
  // Once the records are restored, and after each reconfiguration.
  void prove_node() { health_.prove(); }
  void release_brake() { health_.brake().release(); }
  // Gives a slot whose tenant has left to the claim that waits for it.
  void on_vacated(Slot& slot);
  // After each round of the policy.
  void serve_waiting();
  void on_slot_gone(const std::string& name) { withdraw_offers(name); }
  // Withdraws the ads, and calls back once collectors and schedds have been told, or after `limit`.
  void leave(std::chrono::milliseconds limit, std::function<void()> done);

  void request_claim(pool::ClaimRequest request, pool::ClaimReply reply) override;
  void activate_claim(pool::ActivationRequest request, pool::ActivationReply reply) override;
  void deactivate_claim(const wire::ClaimId& id, pool::Deactivation how,
                        pool::DeactivationReply reply) override;
  void release_claim(const wire::ClaimId& id) override;
  void keep_claim_alive(const wire::ClaimId& id) override;
  // The schedd's request follows at once, so there is no Matched state.
  void claim_matched(const wire::ClaimId& /*id*/) override {}
  void suspend_claim(const wire::ClaimId& id) override;
  void continue_claim(const wire::ClaimId& id) override;
  Result<> locate_job(const pool::LocateRequest& request) override;
  void reconnect_job(pool::ReconnectRequest request, pool::ReconnectReply reply) override;
  void coalesce(pool::CoalesceRequest request, pool::CoalesceReply reply) override;
  Result<std::string> current_run(const wire::ClaimId& id) override;
  void visit_job(pool::VisitRequest request, pool::VisitReply reply) override;
  void renew_proxy(const pool::ProxyOffer& offer, pool::ProxyReply reply) override;
  Result<classad::Ad> make_data_slot(const wire::ClaimId& id) override;

 protected:
  // The ids with which the slot can be claimed, or its claim preempted. There is at least one.
  const std::vector<wire::ClaimId>& offers_of(Slot& slot);
  void withdraw_all_offers();
  // A node offers nothing before its first trial job. One that has taken over claims keeps its ads meanwhile.
  bool awaits_trial() const { return !health_.has_result() && !table_.has_tenants(); }

  Services& services_;
  SlotTable& table_;
  std::unique_ptr<pool::DaemonCore> daemon_core_;

 private:
  struct Applicant {
    pool::ClaimRequest request;
    pool::ClaimReply reply;
    std::string slot;
    std::vector<std::string> displaced;  // dynamic slots that must go first
  };

  struct Merger {
    pool::ClaimRequest request;
    pool::CoalesceReply reply;
    std::string parent;
    std::vector<std::string> displaced;
  };

  bool any_is_leaving(const std::vector<std::string>& slots);
  Claim* find_claim(const wire::ClaimId& id);
  Slot* slot_offered_as(const wire::ClaimId& id);
  void withdraw_offers(const std::string& slot);
  Result<double> rank_of(Slot& slot, const classad::Ad& job);
  Result<> consider(Applicant& applicant);
  Result<> challenge(Slot& slot, Applicant& applicant);
  Result<> displace(Applicant& applicant);
  Result<> grant_whole(Slot& slot, Applicant& applicant);
  Result<> grant_parts(Slot& parent, Applicant& applicant);
  Result<pool::ClaimedSlot> grant_part(Slot& parent, const pool::ClaimRequest& request,
                                       const wire::ClaimId& id);
  void refuse(Applicant& applicant, const Error& why);
  void on_claim_ended(const wire::ClaimId& id, const std::string& schedd);

  // claim_table_data.cpp
  // What this schedd is told of our version. Empty for the usual one.
  std::string version_for(const pool::ClaimRequest& request) const;
  void on_staged(Claim& claim, const std::string& schedd, DataClaim::Staged staged);
  DataClaim* find_data_claim(const wire::ClaimId& id);
  void end_data_claim(const wire::ClaimId& id);
  void offer_staging_slots();

  NodeHealth health_;
  ClaimContext context_;
  std::map<std::string, std::vector<wire::ClaimId>> offers_;  // by slot
  std::map<std::string, Applicant> challengers_;              // by slot
  std::list<Applicant> displacing_;
  std::list<Merger> merging_;
  std::list<DataClaim> data_claims_;
  std::list<pool::ScheddCall> releases_;
  std::function<void()> when_released_;
  loop::Timer leaving_;
};

}  // namespace startd::daemon
