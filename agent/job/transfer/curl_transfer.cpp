#include "agent/job/transfer/curl_transfer.h"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "agent/job/names.h"
#include "agent/job/transfer/checkpoint_manifest.h"
#include "agent/job/transfer/credential_files.h"
#include "agent/pool/wire/crypto.h"
#include "probes/base/files.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"

namespace startd::job {
namespace {

constexpr int kMaxRedirects = 30;
constexpr std::int64_t kLowSpeedBytes = 1;
constexpr std::int64_t kLowSpeedSeconds = 300;
// Of headers, which are read anew each time they grow.
constexpr std::size_t kMaxWatchedBytes = 64 * kKiB;
constexpr std::int64_t kSampleBytes = 64 * kKiB;
// The cache needs a moment to answer, also if nobody is in the way.
constexpr std::chrono::seconds kLeastPatience{5};

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char* digits = text.data() + i + 1;
    unsigned char code = 0;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, code, 16).ptr == digits + 2;
    plain += is_escape ? static_cast<char>(code) : text[i];
    if (is_escape) i += 2;
  }
  return plain;
}

// The variables are those of HTCondor's curl_plugin.
std::optional<int> positive_variable(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  const std::int64_t number = found == environment.end() ? 0 : parse_integer(found->second).value_or(0);
  return number > 0 ? std::optional(static_cast<int>(std::min<std::int64_t>(number, 1000))) : std::nullopt;
}

classad::Ad machine_ad_in(const Sandbox& sandbox) {
  const Result<Fd> file = sandbox.open_file(kMachineAdFile);
  return file ? classad::parse_ad(read_all(file->get(), kMiB).value_or("")).value_or({}) : classad::Ad();
}

std::string local_path(const std::string& url) {
  const std::size_t start = std::min(url.find('/', url.find("://") + 3), url.size());
  return percent_decoded(url.substr(start, url.find_first_of("?#", start) - start));
}

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code unknown;
  return std::filesystem::equivalent(one, other, unknown);
}

// curl would make an empty file of a folder.
// As in HTCondor, a URL means this machine's file also for a job in a container.
Result<> check_source(const std::string& path, const Sandbox& sandbox) {
  if (S_ISDIR(TRY(sandbox.resolve_on_host(path)).status.st_mode))
    return system_error(EISDIR, printable(path));
  return {};
}

// A folder of MOUNT_UNDER_SCRATCH has the same path below the sandbox.
Result<> check_target(const std::string& path, const Sandbox& sandbox) {
  for (std::size_t end = path.rfind('/'); end > 0 && end != std::string::npos;
       end = path.rfind('/', end - 1)) {
    const std::string folder = path.substr(0, end);
    const Result<Sandbox::Entry> inside = sandbox.resolve(folder.substr(1));
    if (inside && !inside->path.starts_with('/') && is_same_file(folder, sandbox.absolute(inside->path)))
      return fail("{} is the job's own here, and is removed with it", printable(folder));
  }
  return {};
}

}  // namespace

std::string url_for_curl(const UrlFile& file) {
  const std::size_t start = url_scheme(file.url).rfind('+') + 1;
  const std::string scheme = url_scheme(file.url.substr(start));
  const bool is_dav = scheme == "dav" || scheme == "davs";
  std::string url = is_dav ? "http" : "";
  for (std::size_t i = start + (is_dav ? 3 : 0); i < file.url.size(); ++i) {
    const auto c = static_cast<unsigned char>(file.url[i]);
    const bool is_in_name = file.url.size() - i <= file.name_bytes;
    const bool is_special = c <= ' ' || c == '"' || c == '\\' ||
                            (is_in_name && (c == '#' || c == '?' || c == '%' || c == ';' || c >= 0x7f));
    url += is_special ? fmt::format("%{:02X}", c) : std::string(1, file.url[i]);
  }
  return is_dav ? to_lower(url.substr(0, 5)) + url.substr(5) : url;
}

CurlTransfer::CurlTransfer(Program curl, Direction direction, const Sandbox& sandbox, const classad::Ad& job,
                           InputCache* cache)
    : curl_(std::move(curl)),
      is_upload_(direction == Direction::upload),
      sandbox_(sandbox),
      cache_(cache),
      deadline_(std::chrono::steady_clock::now() + curl_.time_limit) {
  Environment& environment = curl_.environment;
  for (const char* name : {"CURL_MAX_RETRY_ATTEMPTS", "CONDOR_CURL_MAX_RETRY_ATTEMPTS"})
    retries_ = positive_variable(environment, name).value_or(retries_);
  if (positive_variable(environment, "CURL_IGNORE_HTTP_PROXY")) environment.erase("http_proxy");
  // `getenv = true` brings paths that exist only on the access point.
  if (const auto bundle = environment.find("CURL_CA_BUNDLE");
      bundle != environment.end() && !sandbox.resolve_on_host(bundle->second))
    environment.erase(bundle);

  const classad::Ad machine = machine_ad_in(sandbox);
  const auto setting = [&](std::string_view name, std::int64_t fallback) {
    return std::clamp<std::int64_t>(job.integer(name).value_or(machine.integer(name).value_or(fallback)), 0,
                                    INT32_MAX);
  };
  // --disable works only in first place. It keeps curl from reading a .curlrc.
  const std::vector<std::string> options =
      split(fmt::format("--disable --silent --show-error --fail --globoff --location --max-redirs {} "
                        "--proto =http,https,ftp,file --proto-redir =http,https,ftp --connect-timeout 60 "
                        "--speed-limit {} --speed-time {} --config - --suppress-connect-headers "
                        "--dump-header - --write-out",
                        positive_variable(environment, "CURL_MAX_REDIRS").value_or(kMaxRedirects),
                        setting("LowSpeedLimit", kLowSpeedBytes), setting("LowSpeedTime", kLowSpeedSeconds)),
            " ");
  curl_.arguments.insert(curl_.arguments.end(), options.begin(), options.end());
  curl_.arguments.emplace_back(kCurlSummary);
  if (const auto folder = environment.find("X509_CERT_DIR");
      folder != environment.end() && !folder->second.empty())
    curl_.arguments.insert(curl_.arguments.end(), {"--capath", folder->second});
  curl_.output_limit = 4 * kMiB;
  curl_.stop_past_output_limit = true;
}

Program CurlTransfer::command(const UrlFile& file, std::int64_t offset,
                              const std::vector<std::string>& headers) const {
  Program curl = curl_;
  std::vector<std::string>& arguments = curl.arguments;
  arguments.insert(arguments.end(),
                   {is_upload_ ? "--upload-file" : "--output", sandbox_.absolute(file.path)});
  if (is_upload_) arguments.insert(arguments.end(), {"--output", std::string(kNullFile)});
  if (offset > 0) arguments.insert(arguments.end(), {"--continue-at", std::to_string(offset)});
  // The URL may hold a secret, so curl reads it from its input rather than from its visible arguments.
  curl.input = fmt::format("url = \"{}\"\n", url_for_curl(file));
  for (const std::string& header : headers) {
    curl.input += "header = \"";
    for (const char c : header) curl.input.append(c == '"' ? "\\" : "").push_back(c);
    curl.input += "\"\n";
  }
  curl.time_limit =
      std::chrono::ceil<std::chrono::milliseconds>(deadline_ - std::chrono::steady_clock::now());
  return curl;
}

void CurlTransfer::mind_signatures(const std::vector<UrlFile>& files) {
  for (const UrlFile& file : files)
    signatures_expire_ =
        std::min(signatures_expire_, signature_expiry(file.url).value_or(signatures_expire_));
}

Result<std::optional<UrlFailure>> CurlTransfer::move(const UrlFile& file) const {
  const std::string scheme = url_scheme(url_for_curl(file));
  if (scheme == "file") {
    const std::string path = local_path(url_for_curl(file));
    // curl would empty the file before it reads it.
    if (is_upload_ && is_same_file(path, sandbox_.absolute(file.path))) return std::nullopt;
    if (const Result<> checked = is_upload_ ? check_target(path, sandbox_) : check_source(path, sandbox_);
        !checked)
      return UrlFailure{checked.error().message, kPluginFailed};
  }
  CurlAttempts attempts(retries_);
  std::optional<CachedVersion> cached;
  if (cache_ == nullptr || is_upload_ || !scheme.starts_with("http")) return run(file, attempts, cached);

  const auto left = deadline_ - std::chrono::steady_clock::now();
  // A signature must also last for the job's own downloads, up to the start of the last.
  const std::chrono::milliseconds signed_for = std::chrono::seconds(signatures_expire_ - std::time(nullptr));
  cached = cache_->find(cache_key(file),
                        std::min(std::chrono::floor<std::chrono::milliseconds>(left / 2),
                                 std::max<std::chrono::milliseconds>(signed_for / 4, kLeastPatience)));
  Result<std::optional<UrlFailure>> moved = run(file, attempts, cached);
  if (!moved || *moved) {
    cache_->give_up();
  } else if (!cached) {
    cache_->keep(CachedVersion::of(attempts.origin(), sandbox_.size_of(file.path)), sandbox_, file.path);
  }
  return moved;
}

std::optional<bool> CurlTransfer::samples_agree(const UrlFile& file, const CachedVersion& cached,
                                                const std::string& token) const {
  const std::int64_t bytes = std::min(cached.bytes, kSampleBytes);
  const auto agrees_at = [&](std::int64_t offset) -> std::optional<bool> {
    std::vector<std::string> headers{fmt::format("Range: bytes={}-{}", offset, offset + bytes - 1)};
    if (!token.empty()) headers.push_back("Authorization: Bearer " + token);
    Program curl = command(file, 0, headers);
    // In place of the file, so the body comes between the header and the summary.
    curl.arguments.back() = "-";
    const Result<ProgramEnd> end = run_program(curl);
    if (!end || !end->succeeded()) return std::nullopt;
    const std::string ours = cache_->read(offset, bytes);
    const std::string_view summary = kCurlSummary.substr(0, kCurlSummary.find(' '));
    return !ours.empty() && end->output.find(fmt::format("\r\n\r\n{}{}", ours, summary)) != std::string::npos;
  };
  if (!cached.needs_samples || bytes == 0) return true;
  const std::optional<bool> begins_alike = agrees_at(0);
  return begins_alike != true || bytes == cached.bytes ? begins_alike : agrees_at(cached.bytes - bytes);
}

// A job chooses whom curl trusts, and whether it goes through a proxy. That choice is to bind no other job.
std::string CurlTransfer::cache_key(const UrlFile& file) const {
  Fields key;
  for (const auto& [name, value] : curl_.environment) {
    if (starts_with_nocase(name, "CURL_")) key.add("name", name).add("value", value);
  }
  const std::string token_name = file.url.substr(0, url_scheme(file.url).rfind('+') + 1);
  wire::Sha256 digest;
  digest.add(key.add("token", token_name).add("url", resource_digest(url_for_curl(file))).encode());
  return wire::to_hex(digest.finish());
}

Result<std::optional<UrlFailure>> CurlTransfer::run(const UrlFile& file, CurlAttempts& attempts,
                                                    std::optional<CachedVersion>& cached) const {
  const bool is_http = url_scheme(url_for_curl(file)).starts_with("http");
  for (std::string last_problem;;) {
    if (!is_upload_ && attempts.offset() == 0) (void)sandbox_.remove_file(file.path);
    // For each attempt, since it may have been renewed. curl takes it along to no other host, port or scheme.
    const Result<std::string> token = is_http ? token_for(file.url, sandbox_) : "";
    if (!token) return UrlFailure{token.error().message, kPluginFailed};
    std::vector<std::string> headers;
    if (!token->empty()) headers.push_back("Authorization: Bearer " + *token);
    if (cached) headers.push_back("If-None-Match: " + cached->etag);
    Program curl = command(file, attempts.offset(), headers);
    if (cache_ != nullptr && is_http && !is_upload_ && attempts.offset() == 0) {
      curl.on_output = [&](std::string_view output) {
        if (output.size() <= kMaxWatchedBytes)
          cache_->expect(prospect_of(output, url_for_curl(file), cached));
      };
    }
    const ProgramEnd end = TRY(run_program(curl));
    if (curl.on_output) curl.on_output(end.output);
    if (end.timed_out) return UrlFailure{"curl " + end.describe() + last_problem, ETIME};
    if (!WIFEXITED(end.wait_status)) return UrlFailure{"curl " + end.describe(), kPluginFailed};

    const CurlAnswer answer = CurlAnswer::parse(WEXITSTATUS(end.wait_status), end.output);
    if (cached && answer.status == 304) {
      const std::optional<bool> is_current =
          cached->is_confirmed_by(answer) ? samples_agree(file, *cached, *token) : false;
      if (is_current == true && cache_->take(sandbox_, file.path)) return std::nullopt;
      cache_->expect(Prospect::none);
      if (!is_current) cache_->withdraw_offer();
      cached.reset();
      continue;
    }
    if (answer.status / 100 == 2) cached.reset();  // also for a redirect to FTP
    CurlAttempts::Verdict verdict = is_upload_ ? attempts.after_upload(answer)
                                               : attempts.after_download(answer, sandbox_.size_of(file.path));
    if (verdict.kind == CurlAttempts::Verdict::Kind::joined) {
      Result<std::string> checksum = checksum_of_file(sandbox_, file.path);
      if (!checksum) return UrlFailure{checksum.error().message, kPluginFailed};
      verdict = attempts.after_join(*std::move(checksum));
    }
    if (verdict.kind == CurlAttempts::Verdict::Kind::done) return std::nullopt;
    // Some servers refuse If-None-Match.
    if (verdict.kind == CurlAttempts::Verdict::Kind::failed && cached) {
      cache_->expect(Prospect::none);
      cached.reset();
      continue;
    }
    // HTCondor's curl_plugin exits with 1 whatever went wrong, and users' policies test for that.
    if (verdict.kind == CurlAttempts::Verdict::Kind::failed)
      return UrlFailure{verdict.problem, kPluginFailed};

    if (!verdict.problem.empty()) last_problem = ", after " + verdict.problem;
    pollfd cancelled{curl_.cancel_fd, POLLIN, 0};
    if (std::chrono::steady_clock::now() + verdict.pause >= deadline_ ||
        poll(&cancelled, 1, static_cast<int>(std::chrono::milliseconds(verdict.pause).count())) > 0) {
      return UrlFailure{"curl ran out of time" + last_problem, ETIME};
    }
  }
}

}  // namespace startd::job
