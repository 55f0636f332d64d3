#include "agent/job/transfer/cache_rules.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "agent/pool/wire/crypto.h"
#include "probes/base/field_list.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

constexpr std::size_t kMaxValidatorBytes = 512;

constexpr auto kVersionFields = [](auto& version, auto& field) {
  field("etag", version.etag);
  field("modified", version.modified);
  field("resource", version.resource);
  field("bytes", version.bytes);
  field("needs_samples", version.needs_samples);
};

bool is_signature(std::string_view parameter) {
  const std::string name = to_lower(parameter.substr(0, parameter.find('=')));
  for (const std::string_view prefix : {"x-amz-", "x-goog-"}) {
    for (const char* part :
         {"algorithm", "credential", "date", "expires", "security-token", "signature", "signedheaders"}) {
      if (name.starts_with(prefix) && name.substr(prefix.size()) == part) return true;
    }
  }
  return false;
}

bool is_strong_etag(std::string_view etag) {
  const auto is_allowed = [](char c) { return c >= ' ' && c < '\x7f' && c != '"' && c != '\\'; };
  return etag.size() > 2 && etag.size() <= kMaxValidatorBytes && etag.front() == '"' && etag.back() == '"' &&
         std::ranges::all_of(etag.substr(1, etag.size() - 2), is_allowed);
}

std::optional<std::time_t> http_time(const std::string& text,
                                     const char* form = "%a, %d %b %Y %H:%M:%S GMT") {
  std::tm parts{};
  if (strptime(text.c_str(), form, &parts) == nullptr) return std::nullopt;
  return timegm(&parts);
}

// S3 makes it of the content, or anew for each upload: 32 digits, and perhaps the number of parts.
bool has_etag_of_content(const CurlAnswer& answer) {
  const std::string etag = to_lower(answer.header("etag"));
  return !answer.header("x-amz-request-id").empty() && etag.find_first_not_of("0123456789abcdef", 1) == 33;
}

// Many servers make it of the file's time, some by a hash, so it stays the same for another write in that
// second.
bool may_hide_a_change(const CurlAnswer& answer) {
  const std::optional<std::time_t> modified = http_time(answer.header("last-modified"));
  return modified && http_time(answer.header("date")) <= modified && !has_etag_of_content(answer);
}

// Reproducible builds and archives give all their files one time, from 1970 to the first second of 2000.
bool has_fixed_time(const CurlAnswer& answer) {
  constexpr std::time_t kYear2000 = 946'684'800;
  const std::optional<std::time_t> modified = http_time(answer.header("last-modified"));
  return modified && *modified <= kYear2000 && !has_etag_of_content(answer);
}

bool may_be_stored(const CurlAnswer& answer) {
  const auto lists = [&](std::string_view name, std::string_view word) {
    return std::ranges::count(split(to_lower(answer.header(name))), word) > 0;
  };
  // The other headers are the same in each of our requests.
  return !lists("cache-control", "no-store") && !lists("vary", "*") && !lists("vary", "authorization") &&
         !lists("vary", "cookie");
}

// Without a length or chunks, a cut connection looks like the end of the file.
bool can_be_validated(const CurlAnswer& answer) {
  return (answer.file_bytes || equals_nocase(answer.header("transfer-encoding"), "chunked")) &&
         is_strong_etag(answer.header("etag")) && !has_fixed_time(answer) &&
         answer.header("last-modified").size() <= kMaxValidatorBytes && may_be_stored(answer);
}

std::string unsigned_query(std::string_view url) {
  std::string query;
  // Each with the ? or & before it.
  for (std::string_view rest = url.substr(std::min(url.find('?'), url.size())); !rest.empty();) {
    const std::string_view parameter = rest.substr(0, rest.find('&', 1));
    if (!is_signature(parameter.substr(1))) query += parameter;
    rest.remove_prefix(parameter.size());
  }
  return query;
}

}  // namespace

std::string resource_digest(std::string_view url) {
  wire::Sha256 digest;
  digest.add(url.substr(0, url.find('?')));
  digest.add(unsigned_query(url));
  return wire::to_hex(digest.finish());
}

std::optional<std::time_t> signature_expiry(std::string_view url) {
  std::optional<std::time_t> made;
  std::optional<std::int64_t> expires;  // without a date, it counts from 1970
  for (const std::string& parameter : split(url.substr(std::min(url.find('?'), url.size())), "?&")) {
    const std::string name = to_lower(parameter.substr(0, parameter.find('=')));
    const std::string value = parameter.substr(parameter.find('=') + 1);
    if (is_signature(name) && name.ends_with("-date")) made = http_time(value, "%Y%m%dT%H%M%SZ");
    if (name == "expires" || (is_signature(name) && name.ends_with("-expires")))
      expires = parse_integer(value);
  }
  if (!expires) return std::nullopt;
  return made.value_or(0) + std::clamp<std::int64_t>(*expires, 0, UINT32_MAX);
}

bool lists_cached_scheme(std::string_view inputs) {
  constexpr std::array<std::string_view, 6> kSchemes = {"http", "https", "dav", "davs", "s3", "gs"};
  for (std::size_t end = inputs.find("://"); end != std::string_view::npos;
       end = inputs.find("://", end + 1)) {
    const std::size_t start = inputs.find_last_of(", \t\n+", end) + 1;  // a token's name ends with +
    if (std::ranges::count(kSchemes, to_lower(inputs.substr(start, end - start))) > 0) return true;
  }
  return false;
}

Prospect prospect_of(std::string_view output, std::string_view url,
                     const std::optional<CachedVersion>& cached) {
  constexpr std::string_view kLocation = "location:";
  bool brings_the_file = false;
  std::string query;
  for (const std::string_view line : split_lines(output)) {
    if (line.starts_with("HTTP/")) brings_the_file = line.find(" 20") == line.find(' ');
    if (starts_with_nocase(line, kLocation)) query = unsigned_query(trim(line.substr(kLocation.size())));
  }
  const CurlAnswer answer = CurlAnswer::parse(0, output);
  if (!brings_the_file || !answer.has_whole_header) return Prospect::good;
  // A query that a redirect adds is mostly a ticket for one request.
  if ((!query.empty() && query != unsigned_query(url)) || !can_be_validated(answer) ||
      (cached && cached->etag == answer.header("etag")))
    return Prospect::none;
  return may_hide_a_change(answer) ? Prospect::next_time : Prospect::good;
}

std::optional<CachedVersion> CachedVersion::of(const CurlAnswer& answer, std::int64_t bytes) {
  if (!answer.is_http || answer.status != 200 || answer.final_url.empty() ||
      answer.file_bytes.value_or(bytes) != bytes || !can_be_validated(answer) || may_hide_a_change(answer))
    return std::nullopt;
  return CachedVersion{answer.header("etag"), answer.header("last-modified"),
                       resource_digest(answer.final_url), bytes,
                       answer.header("accept-ranges") == "bytes" && !answer.header("last-modified").empty() &&
                           !has_etag_of_content(answer)};
}

std::optional<CachedVersion> CachedVersion::decode(std::string_view text) {
  const CachedVersion version =
      read_fields<CachedVersion>(Fields::decode(text).value_or({}), kVersionFields).value_or({});
  return is_strong_etag(version.etag) ? std::optional(version) : std::nullopt;
}

std::string CachedVersion::encode() const { return write_fields(*this, kVersionFields).encode(); }

bool CachedVersion::is_confirmed_by(const CurlAnswer& answer) const {
  const auto agrees = [&](std::string_view name, const std::string& ours) {
    return answer.header(name).empty() || answer.header(name) == ours;
  };
  return answer.exit_code == 0 && answer.is_http && answer.status == 304 && answer.has_whole_header &&
         resource_digest(answer.final_url) == resource && agrees("etag", etag) &&
         (modified.empty() || agrees("last-modified", modified)) && may_be_stored(answer);
}

}  // namespace startd::job
