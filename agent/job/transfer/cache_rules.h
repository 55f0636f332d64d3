// What the input cache may keep of a download, and when that may stand in for another. Pure.
//
// Only a strong ETag counts. A server compares If-Modified-Since by "not later", to the second, and so calls
// a file unchanged that an older one has replaced. An equal time and length prove nothing after `cp -p`.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include "agent/job/transfer/curl_attempts.h"

namespace startd::job {

// A digest of the URL, without the parameters in which two signatures for one object differ.
std::string resource_digest(std::string_view url);

// Whether a list of inputs has a URL that ends up as HTTP.
bool lists_cached_scheme(std::string_view inputs);

// When the signature in a URL runs out, if it says so as those of S3 and Google do.
std::optional<std::time_t> signature_expiry(std::string_view url);

struct CachedVersion {
  // Nothing if the download, which has `bytes`, must not be kept.
  static std::optional<CachedVersion> of(const CurlAnswer& answer, std::int64_t bytes);
  static std::optional<CachedVersion> decode(std::string_view text);
  std::string encode() const;

  // Takes the answer to a request with If-None-Match.
  bool is_confirmed_by(const CurlAnswer& answer) const;

  std::string etag;
  std::string modified;
  std::string resource;  // where the redirects ended: an ETag means nothing elsewhere
  std::int64_t bytes = 0;
  // The ETag may be only the file's time and length, and the server sends ranges.
  bool needs_samples = false;
};

// What a download under way promises to the jobs that wait for it.
enum class Prospect {
  good,       // also while its header is not there
  next_time,  // the file is too new
  none,
};

// Takes what curl has written so far for `url`, having asked about the version `cached`.
Prospect prospect_of(std::string_view output, std::string_view url,
                     const std::optional<CachedVersion>& cached);

}  // namespace startd::job
