// Moves URLs by running curl, as often as curl_attempts.h says.
#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/job/transfer/curl_attempts.h"
#include "agent/job/transfer/input_cache.h"
#include "agent/job/transfer/url_transfer.h"
#include "probes/base/program.h"

namespace startd::job {

// The URL as curl is to read it: it names no token, `dav` is HTTP, and each character of a file's name stands
// for itself.
std::string url_for_curl(const UrlFile& file);

class CurlTransfer {
 public:
  // `curl` has the program, its environment, and the time for all files together. `cache` may be null.
  CurlTransfer(Program curl, Direction direction, const Sandbox& sandbox, const classad::Ad& job,
               InputCache* cache);

  // Fails if curl cannot be started. A failure's reason does not name the URL.
  Result<std::optional<UrlFailure>> move(const UrlFile& file) const;
  // No wait for another job's download is to outlast the signature of one of these.
  void mind_signatures(const std::vector<UrlFile>& files);
  void stop_retrying() { retries_ = 0; }

 private:
  // `cached` is a version that the cache has. It is still there after a success only if the file came from
  // it.
  Result<std::optional<UrlFailure>> run(const UrlFile& file, CurlAttempts& attempts,
                                        std::optional<CachedVersion>& cached) const;
  // Whether the server's file begins and ends like the cache's. Nothing if it has not answered.
  std::optional<bool> samples_agree(const UrlFile& file, const CachedVersion& cached,
                                    const std::string& token) const;
  std::string cache_key(const UrlFile& file) const;
  Program command(const UrlFile& file, std::int64_t offset, const std::vector<std::string>& headers) const;

  Program curl_;
  bool is_upload_;
  const Sandbox& sandbox_;
  InputCache* cache_;
  std::chrono::steady_clock::time_point deadline_;
  std::time_t signatures_expire_ = UINT32_MAX;
  int retries_ = CurlAttempts::kRetries;
};

}  // namespace startd::job
