// What a job's ad means on this node, and the ads that a job may read. Pure.
//
// In this folder, a parameter named `job` is the ad as the shadow sent it in get_job_info.
#pragma once

#include <string>
#include <string_view>

#include "probes/base/arguments.h"
#include "slots/classad/ad.h"

namespace startd::job {

// Names in the sandbox.
inline constexpr std::string_view kJobAdFile = ".job.ad";
inline constexpr std::string_view kMachineAdFile = ".machine.ad";
inline constexpr std::string_view kChirpFile = ".chirp.config";
inline constexpr std::string_view kWrapperFailureFile = ".job_wrapper_failure";
inline constexpr std::string_view kStdoutFile = "_condor_stdout";
inline constexpr std::string_view kStderrFile = "_condor_stderr";

// Where a job runs. Either way it has a sandbox.
struct JobSite {
  std::string sandbox;          // an absolute path
  bool transfers_files = true;  // otherwise it runs in place, in its Iwd
};

// By ShouldTransferFiles; for IF_NEEDED, by whether the job's FileSystemDomain differs from ours.
bool transfers_files(const classad::Ad& job, std::string_view filesystem_domain);

// The files of the standard streams on this node, absolute or relative to Iwd. Empty for none.
struct StreamNames {
  std::string input;
  std::string output;
  std::string error;
};

// Without those that are streamed.
StreamNames stream_names(const classad::Ad& job, const JobSite& site);
// The files on the access point of those that are. A job that runs in place opens these itself.
StreamNames streamed_names(const classad::Ad& job, const JobSite& site);

// What it was submitted with.
Result<Environment> job_environment(const classad::Ad& job);

// Claim ids, transfer keys and other private attributes.
bool is_secret_attribute(std::string_view name);
classad::Ad without_secrets(const classad::Ad& ad);
// The content of .job.ad: no secrets, and Iwd, Out and Err as they are on this node.
classad::Ad visible_job_ad(const classad::Ad& job, const JobSite& site);

}  // namespace startd::job
