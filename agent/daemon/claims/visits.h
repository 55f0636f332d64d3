// Answers condor_tail and condor_ssh_to_job for one job, through its helpers.
#pragma once

#include <list>

#include "agent/daemon/claims/errand_call.h"
#include "agent/job/running/errand.h"
#include "agent/pool/connection.h"
#include "agent/pool/server/requests.h"

namespace startd::daemon {

class Visits {
 public:
  // Being prepared or answered at once. An ssh session that has begun does not count.
  static constexpr std::size_t kMaxVisits = 8;

  explicit Visits(loop::EventLoop& loop) : loop_(loop) {}

  void tail(Supervision& supervision, job::Tail tail, const job::JobSite& site, pool::VisitReply reply);
  void ssh(Supervision& supervision, const job::SshSession& session, pool::VisitReply reply);

 private:
  struct Visit {
    pool::VisitReply reply;
    std::unique_ptr<ErrandCall> errand;
    std::unique_ptr<pool::Connection> connection;
  };
  using Place = std::list<Visit>::iterator;

  void begin(Supervision& supervision, const Fields& errand, root::HelperKind helper, pool::VisitReply reply,
             std::function<Result<>(Place, const Fields&)> answer);
  void send_pieces(Place visit, const job::Tail& tail);

  loop::EventLoop& loop_;
  std::list<Visit> visits_;
};

}  // namespace startd::daemon
