// What a supervisor is asked to do for one job, as plain data. Pure.
//
// basic_plan() gives what follows from the job's ad alone. The features (features/feature.h) add the rest.
#pragma once

#include <cerrno>
#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "agent/guard/disk_terms.h"
#include "agent/guard/job_spec.h"
#include "agent/job/job_ad.h"
#include "probes/base/arguments.h"
#include "slots/carving/allocation.h"
#include "slots/classad/ad.h"

namespace startd::job {

// The code of a plan that fails since the site demands a container, and nothing names an image.
inline constexpr int kNoImage = ENOMEDIUM;

// A trial job is in the container that the daemon wants to try, or in none, whatever the site's rules say.
struct TrialWish {
  guard::Runtime runtime = guard::Runtime::apptainer;
  guard::TrialImage image = guard::TrialImage::none;
  bool has_pid_namespace = true;
};

// A job in its slot.
struct JobFacts {
  const classad::Ad& job;
  const classad::Ad& slot;
  const slots::Allocation& allocation;
  const JobSite& site;
  std::string home;  // of its account; empty or a guess until the supervisor has looked that up
  std::optional<TrialWish> trial = std::nullopt;
  bool skips_container = false;  // for hooks, and until they have named it
};

struct JobPlan {
  // Unless the job or the site has given the variable a value.
  void suggest(const std::string& name, std::string value);
  // With the environment in it.
  guard::JobSpec final_spec(const JobSite& site) const;

  guard::JobSpec spec;
  Environment environment;
  std::string sandbox_inside;          // where its container has the sandbox, if that is elsewhere
  std::vector<std::string> gpu_nodes;  // in /dev, for its container
  // These shape the sandbox, so they must not depend on JobFacts::home.
  std::string primary_group;
  std::vector<std::string> scratch_mounts;
  guard::DiskTerms disk;
};

Result<JobPlan> basic_plan(const JobFacts& facts);

struct KillSignals {
  int vacate = SIGTERM;  // KillSig
  int remove = SIGTERM;  // RemoveKillSig, else KillSig
  int hold = SIGTERM;    // HoldKillSig
};

KillSignals kill_signals(const classad::Ad& job);

}  // namespace startd::job
