// Which files go back when a job ends, under which names, by the rules of HTCondor's file_transfer.cpp.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/job/transfer/sandbox.h"
#include "agent/job/transfer/worker_task.h"
#include "probes/base/result.h"

namespace startd::job {

inline constexpr std::size_t kMaxOutputFiles = 1'000'000;

struct OutputFile {
  std::string name;  // for the shadow
  std::string path;  // as in Sandbox::Entry
  std::string url;   // if it goes there instead
  bool is_folder = false;
  mode_t mode = 0;
  std::int64_t size = 0;
  std::size_t url_name_bytes = 0;  // as in UrlFile
};

struct OutputFiles {
  std::vector<OutputFile> files;  // each folder before its contents
  std::optional<Error> problem;   // the first thing that has to go back and cannot; the rest still does
  std::vector<std::string> notes;
};

// Whether the job's end calls for a transfer at all.
bool transfers_output(const classad::Ad& job, const JobSite& site, const JobEnd& end);
// Otherwise the files go to the spool, for the job's next run.
bool is_final_transfer(const classad::Ad& job, const JobEnd& end);
// The names to send, streams included. Nothing if it is whatever the job made or changed.
std::optional<std::vector<std::string>> listed_outputs(const classad::Ad& job, const JobSite& site,
                                                       const JobEnd& end);

// `core_file` is sent too, unless it is empty.
OutputFiles find_output_files(const Sandbox& sandbox, const WorkerTask& task, const std::string& core_file);

}  // namespace startd::job
