// A checkpoint at a checkpoint_destination: its files go to URLs, and a list of their checksums to the spool.
//
// The list has the form of `sha256sum --binary`. Its last line is for the lines before, under its own name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/job/transfer/output_files.h"

namespace startd::job {

inline constexpr std::string_view kCheckpointManifestPrefix = "_condor_checkpoint_MANIFEST.";

// SHA-256, in hexadecimal.
Result<std::string> checksum_of_file(const Sandbox& sandbox, std::string_view name);
// Where the file `source` of the sandbox goes. Empty if the job has no destination.
std::string checkpoint_url(const classad::Ad& job, int number, std::string_view source);
Result<OutputFile> write_checkpoint_manifest(const Sandbox& sandbox, const std::vector<OutputFile>& files,
                                             int number);

struct ChecksummedFile {
  std::string checksum;
  std::string name;
};

// Without the last line, which is checked.
Result<std::vector<ChecksummedFile>> parse_checkpoint_manifest(std::string_view text);
// Checks the files that have arrived against the newest list in the sandbox, if any, and removes the lists.
Result<> verify_checkpoint(const Sandbox& sandbox);

}  // namespace startd::job
