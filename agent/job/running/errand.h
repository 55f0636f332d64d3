// Short tasks for a helper: a process of the job's user beside its worker. One message goes each way.
//
// A running job keeps the helpers of its release, so fields keep their meaning. An answer is not trusted.
#pragma once

#include <string>
#include <vector>

#include "agent/job/job_ad.h"
#include "probes/base/channel.h"
#include "probes/base/program.h"
#include "slots/settings/settings.h"

namespace startd::job {

bool is_errand(const Fields& request);
// In the helper. Returns its exit status.
int run_errand(Channel& daemon, const Fields& request);
// The failure that an answer reports, if any.
Result<Fields> errand_outcome(Fields answer);

// A hook. It gets the sandbox as its working folder, and is ended if the channel closes, unless it is the
// job's last. What it has sent to the background in a session of its own lives no longer than the job.
Fields program_errand(const Program& program, bool is_last);
Result<ProgramEnd> read_program_end(const Result<Fields>& answer);

struct VisitSettings {
  config::OptionalExpr allows_tail;  // MY is the slot, TARGET the job
  config::OptionalExpr allows_ssh;
  std::string sshd;
  config::StringList sshd_arguments;
  std::string keygen;
  config::StringList keygen_arguments;
  std::string config_template;
};

// condor_tail.
struct Tail {
  static constexpr std::int64_t kMaxBytes = 16 << 20;
  static constexpr std::size_t kMaxFiles = 64;

  struct Piece {
    classad::Expr label;  // as the tool knows it
    std::string path;
    std::int64_t offset = -1;  // negative: as near the end as the limit demands
    std::string bytes;
  };

  // Fails for a file that is not among the job's outputs.
  static Result<Tail> asked_by(const classad::Ad& request, const classad::Ad& job, const JobSite& site);
  Fields errand(const JobSite& site) const;
  Result<> take_answer(const Fields& answer);

  std::vector<Piece> pieces;
  std::int64_t most_bytes = 0;
};

// condor_ssh_to_job. The answer has `user`, `host_key` and `client_key`. A second message then brings the
// tool's connection, which sshd serves whatever becomes of the daemon.
struct SshSession {
  static Result<SshSession> from_fields(const Fields& fields);
  Fields errand() const;

  VisitSettings site;
  std::string sandbox;
  std::string working_folder;
  std::vector<std::string> environment;  // the job's
  std::string shells;                    // that the user prefers, parted by commas
  std::string slot;
  bool ends_job = false;  // if it is the last session
};

// ssh_session.cpp
Result<> serve_ssh(Channel& daemon, const SshSession& session);

}  // namespace startd::job
