#include "agent/job/transfer/cache_rules.h"

#include <algorithm>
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

std::optional<std::time_t> http_time(const std::string& text) {
  std::tm parts{};
  if (strptime(text.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &parts) == nullptr) return std::nullopt;
  return timegm(&parts);
}

// Such as nginx make it of the file's time, so it stays the same for another write in that second.
bool may_hide_a_change(const CurlAnswer& answer) {
  const std::optional<std::time_t> modified = http_time(answer.header("last-modified"));
  if (!modified || http_time(answer.header("date")) > modified) return false;
  const std::string etag = to_lower(answer.header("etag"));
  return etag.find(fmt::format("{:x}", *modified)) != std::string::npos ||
         etag.find(std::to_string(*modified)) != std::string::npos;
}

bool may_be_stored(const CurlAnswer& answer) {
  const auto lists = [&](std::string_view name, std::string_view word) {
    return std::ranges::count(split(to_lower(answer.header(name))), word) > 0;
  };
  // The other headers are the same in each of our requests.
  return !lists("cache-control", "no-store") && !lists("vary", "*") && !lists("vary", "authorization") &&
         !lists("vary", "cookie");
}

}  // namespace

std::string resource_digest(std::string_view url) {
  const std::size_t query = std::min(url.find('?'), url.size());
  wire::Sha256 digest;
  digest.add(url.substr(0, query));
  // Each with the ? or & before it.
  for (std::string_view rest = url.substr(query); !rest.empty();) {
    const std::string_view parameter = rest.substr(0, rest.find('&', 1));
    if (!is_signature(parameter.substr(1))) digest.add(parameter);
    rest.remove_prefix(parameter.size());
  }
  return wire::to_hex(digest.finish());
}

std::optional<CachedVersion> CachedVersion::of(const CurlAnswer& answer, std::int64_t bytes) {
  // Without a length or chunks, a cut connection looks like the end of the file.
  const bool is_whole = answer.file_bytes ? answer.file_bytes == bytes
                                          : equals_nocase(answer.header("transfer-encoding"), "chunked");
  if (!answer.is_http || answer.status != 200 || answer.final_url.empty() || !is_whole ||
      !is_strong_etag(answer.header("etag")) || answer.header("last-modified").size() > kMaxValidatorBytes ||
      may_hide_a_change(answer) || !may_be_stored(answer))
    return std::nullopt;
  return CachedVersion{answer.header("etag"), answer.header("last-modified"),
                       resource_digest(answer.final_url), bytes};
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
