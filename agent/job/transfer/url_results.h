// What plugins and curl said of the URLs that they moved, in the two forms that a shadow takes. Pure.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "slots/classad/ad.h"

namespace startd::job {

// Of a job's update. The shadow writes them to the job's epoch history.
inline constexpr std::string_view kInputResults = "InputPluginResultList";
inline constexpr std::string_view kOutputResults = "OutputPluginResultList";

class UrlResults {
 public:
  // Of the list. Half of it is kept for failures; the statistics count every file.
  static constexpr std::size_t kMaxListBytes = std::size_t{256} << 10;

  // A plugin's ad for one URL. Attributes that HTCondor does not pass on are dropped.
  void add_file(const classad::Ad& result);
  // Our ad for one run of a plugin.
  void add_invocation(const classad::Ad& invocation);

  // TransferStats of an acknowledgement, such as HTTPSFilesCount and HTTPSSizeBytes.
  const classad::Ad& statistics() const { return statistics_; }
  const std::vector<classad::Expr>& list() const { return list_; }
  // These two count successes.
  std::int64_t files() const { return files_; }
  std::int64_t bytes() const { return bytes_; }

 private:
  void append(const classad::Ad& ad, std::size_t limit);

  classad::Ad statistics_;
  std::vector<classad::Expr> list_;
  std::size_t list_bytes_ = 0;
  std::int64_t files_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace startd::job
