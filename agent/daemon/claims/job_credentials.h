// Brings one job its proxy, tokens and tickets, and keeps them fresh. A helper writes them into the sandbox.
//
// The first proxy of a job that transfers files comes with its input. Nothing here is stored or logged.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/daemon/claims/errand_call.h"
#include "agent/daemon/claims/proxy_renewal.h"
#include "agent/daemon/claims/ticket_call.h"
#include "agent/job/blame.h"
#include "agent/job/transfer/credential_files.h"

namespace startd::daemon {

class JobCredentials {
 public:
  struct Job {
    Services& services;
    Supervision& supervision;
    classad::Ad& ad;
    job::JobSite site;
    wire::ClaimId claim;
    std::string label;
    std::function<Result<>()> save;  // stores `ad`
  };
  using Done = std::function<void(const std::optional<job::Verdict>& failure)>;

  JobCredentials(Job job, job::CredentialNames names);

  // Before the job's input. Calls back from the loop, unless the shadow goes.
  void fetch(pool::ShadowLink& shadow, Done done);
  // Null while it is away. Once it is back, whatever was missed meanwhile is renewed.
  void set_shadow(pool::ShadowLink* shadow);
  // Calls back at once, or when the renewal that is under way has ended, unless the shadow goes.
  void when_fresh(std::function<void()> then);
  void renew_proxy(const pool::ProxyOffer& offer, pool::ProxyReply reply);
  // The job is over. Destroying this does not say so: the job may outlive the daemon.
  void release();

 private:
  // One pass over all kinds. Dropping it cancels that.
  struct Round {
    bool is_first = false;
    Done done;
    std::vector<job::CredentialFile> files;
    std::optional<job::Verdict> failure;  // the other kinds are still renewed
    std::optional<std::int64_t> proxy_expiry;
    loop::Lifetime lifetime;
    loop::Timer timer;
    loop::Background key;
    std::unique_ptr<TicketCall> tickets;
    std::unique_ptr<ErrandCall> errand;
  };

  void begin_round();
  void get_tokens();
  void get_tickets();
  void check_proxy();
  void get_proxy();
  void install();
  void end_round();
  void note_failure(job::Party party, std::string_view what, const Error& why);
  void renew_in(std::chrono::seconds delay);
  void on_proxy_installed(const Result<>& outcome);
  void note_proxy_expiry(std::optional<std::int64_t> expiry);
  std::unique_ptr<ErrandCall> write(const std::vector<job::CredentialFile>& files, ErrandCall::Done done);

  Job job_;
  job::CredentialNames names_;
  pool::ShadowLink* shadow_ = nullptr;
  std::unique_ptr<Round> round_;
  loop::Timer next_round_;
  bool may_have_missed_proxy_ = false;
  std::size_t tickets_hash_ = 0;
  std::unique_ptr<ProxyRenewal> renewal_;
  std::unique_ptr<ErrandCall> proxy_errand_;
  loop::Lifetime lifetime_;
};

}  // namespace startd::daemon
