// The ads that commands take as files.
#pragma once

#include <string>

#include "probes/base/result.h"
#include "slots/classad/ad.h"

namespace startd::cli {

// The one ad in a file, or in standard input for "-". A failure names the path.
// Logs a warning for an empty ad, and for JSON whose expressions a tool has turned into strings.
Result<classad::Ad> read_ad_file(const std::string& path);
// The same for a job, with its expressions restored and the requests that condor_submit would add.
// Fails for a submit file's commands, which would otherwise pass for attributes that nothing reads.
Result<classad::Ad> read_job_file(const std::string& path);

}  // namespace startd::cli
