// Looks for a job at the pool's schedds, as condor_q -global does. Blocks: for `agent why`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "agent/pool/options.h"
#include "slots/classad/ad.h"

namespace startd::pool {

struct JobName {
  std::int64_t cluster = 0;
  std::int64_t process = 0;  // negative for the whole cluster
  std::string schedd;        // its name, host or <address>; empty for any
};

struct JobSearch {
  std::vector<classad::Ad> jobs;  // one from each schedd that has the id; of a cluster, the first
  std::vector<std::string> problems;
};

// With `may_ask_in_clear`, a query that fails with the credentials is repeated without a name or a cipher.
JobSearch search_for_job(const PoolOptions& options, const Credentials& credentials, const JobName& job,
                         bool may_ask_in_clear);

}  // namespace startd::pool
