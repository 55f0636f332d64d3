// A job's time on this node, in words. Pure. What these give may hold a job's text: pass it through
// printable().
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/pool/job_search.h"
#include "slots/classad/ad.h"

namespace startd::cli {

// "12.0", "12" or a GlobalJobId. Without a process, that is -1.
std::optional<pool::JobName> parse_job_name(std::string_view text);
// By the JobId and GlobalJobId of a slot's ad or of an entry of the history.
bool is_of_job(const classad::Ad& ad, const pool::JobName& job);
// The first part of its GlobalJobId.
std::string schedd_of(const classad::Ad& ad);

// Of an entry of the history: "memory limit", "exit 3", "SIGSEGV". Empty after a success.
std::string cause_text(const classad::Ad& entry);
// "receiving input: 1.2 GiB in 3 files, 40 MiB/s". Empty unless the slot's job is in a transfer.
std::string transfer_text(const classad::Ad& slot);

// From the ad of the slot that it is in, or from its entry.
std::vector<std::string> story_lines(const classad::Ad& run);
// The attributes that the story is made of.
classad::Ad story_attributes(const classad::Ad& slot);

}  // namespace startd::cli
