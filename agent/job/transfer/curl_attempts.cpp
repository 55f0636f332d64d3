#include "agent/job/transfer/curl_attempts.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "probes/base/text.h"

namespace startd::job {
namespace {

// HTCondor gives up at once on a busy server, a name that does not resolve and a stalled transfer. They are
// often final, so these few tries keep their holds prompt.
constexpr int kRetriesIfBusy = 5;
constexpr int kRetriesIfSlow = 2;

bool is_one_of(int number, std::initializer_list<int> numbers) {
  return std::ranges::find(numbers, number) != numbers.end();
}

bool is_too_slow(const CurlAnswer& answer) {
  return answer.exit_code == 28 && answer.complaint.find("too slow") != std::string::npos;
}

// The numbers are curl's exit codes.
int retries_after(const CurlAnswer& answer) {
  if (is_too_slow(answer)) return kRetriesIfSlow;
  // Refused, timed out, cut, reset or unanswered: in TCP, TLS, HTTP/2 or HTTP/3.
  if (is_one_of(answer.exit_code, {7, 16, 18, 28, 35, 52, 55, 56, 92, 95})) return CurlAttempts::kRetries;
  if (is_one_of(answer.exit_code, {5, 6})) return kRetriesIfBusy;
  const bool is_busy = answer.is_http ? is_one_of(answer.status, {202, 408, 429, 500, 502, 503, 504})
                                      : answer.status / 100 == 4;  // FTP's passing errors
  return is_busy ? kRetriesIfBusy : 0;
}

// FTP gives only the size.
bool names_its_version(const CurlAnswer& answer) {
  return answer.is_http && !(answer.header("etag").empty() && answer.header("last-modified").empty());
}

void read_header_line(std::string_view line, CurlAnswer& answer) {
  if (line.starts_with("213 ")) answer.version.append(line).append("\n");  // FTP's answer to SIZE
  const std::size_t colon = line.find(':');
  if (colon == std::string_view::npos) return;
  const std::string name = to_lower(line.substr(0, colon));
  const std::string_view value = trim(line.substr(colon + 1));
  std::string& kept = answer.headers[name];
  kept.append(kept.empty() ? "" : ", ").append(value);
  if (name == "etag" || name == "last-modified") answer.version.append(value).append("\n");
  if (name == "content-length" && !answer.first_byte) answer.file_bytes = parse_integer(value);
  if (name == "content-range") {
    const std::vector<std::string> words = split(value, " =-/");  // bytes 100-199/200
    answer.first_byte = words.size() == 4 ? parse_integer(words[1]) : std::nullopt;
    answer.file_bytes = words.size() == 4 ? parse_integer(words[3]) : std::nullopt;
  }
}

}  // namespace

CurlAnswer CurlAnswer::parse(int exit_code, std::string_view output) {
  const std::size_t summary =
      std::min(output.rfind(kCurlSummary.substr(0, kCurlSummary.find(' '))), output.size());
  CurlAnswer answer;
  for (const std::string_view line : split_lines(output.substr(0, summary))) {
    if (line.starts_with("HTTP/")) answer = {};
    if (!answer.has_whole_header) read_header_line(line, answer);
    answer.has_whole_header |= line.empty();
  }
  answer.exit_code = exit_code;
  constexpr std::size_t kMaxComplaintBytes = 500;
  if (const std::size_t at = output.rfind("curl: ("); at != std::string_view::npos) {
    const std::string_view rest = output.substr(at, kMaxComplaintBytes);
    answer.complaint = printable(rest.substr(0, rest.find('\n')));
  } else {
    answer.complaint = fmt::format("curl exited with status {}", exit_code);
  }
  if (const std::vector<std::string> words = split(output.substr(summary), " \n"); words.size() >= 3) {
    // Older versions name no scheme if they could not connect.
    answer.is_http = starts_with_nocase(words[1], "http") || !is_letter(words[1][0]);
    answer.status = static_cast<int>(std::clamp<std::int64_t>(parse_integer(words[2]).value_or(0), 0, 999));
    if (words.size() > 3) answer.final_url = words[3];
  }
  return answer;
}

std::string CurlAnswer::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

bool CurlAttempts::brings_the_file(const CurlAnswer& answer) const {
  if (!answer.is_http)
    return offset_ == 0 || (!is_one_of(answer.exit_code, {31, 36}) && answer.version == first_.version);
  if (!answer.has_whole_header) return false;
  if (offset_ == 0) return answer.status == 200 || answer.status == 203;
  return answer.status == 206 && answer.first_byte == offset_ && answer.version == first_.version &&
         (!first_.file_bytes || answer.file_bytes == first_.file_bytes);
}

CurlAttempts::Verdict CurlAttempts::after_download(const CurlAnswer& answer, std::int64_t size) {
  const bool is_the_file = brings_the_file(answer);
  if (offset_ > 0 && !is_the_file && (size != offset_ || retries_after(answer) == 0)) {
    // The server cannot resume, or has another file by now.
    may_resume_ = false;
    offset_ = 0;
    return {Verdict::Kind::again};
  }
  if (is_the_file && offset_ == 0) first_ = answer;
  if (is_the_file)
    has_one_origin_ = offset_ == 0 || (has_one_origin_ && answer.final_url == first_.final_url);
  // A server may send less of a range than it was asked for.
  const bool is_short = offset_ > 0 && answer.is_http && size < answer.file_bytes.value_or(size);
  if (answer.exit_code == 0 && is_the_file && !is_short)
    return {offset_ == 0 || names_its_version(first_) ? Verdict::Kind::done : Verdict::Kind::joined};

  if (is_the_file && may_resume_ && size > offset_) {
    // After a single cut, a fresh start costs less than joining the file twice.
    if (names_its_version(first_) || std::exchange(was_cut_, true)) offset_ = size;
    if (!is_too_slow(answer)) failures_ = 0;
  }
  if (answer.exit_code != 0) return after_failure(retries_after(answer), answer.complaint);
  if (is_the_file || !answer.has_whole_header)
    return after_failure(kRetries, "the server's answer ends early");
  return after_failure(retries_after(answer),
                       fmt::format("the server answered with status {} instead of the file", answer.status));
}

CurlAttempts::Verdict CurlAttempts::after_join(std::string checksum) {
  if (checksum == last_join_) return {};
  if (++joins_ == kMostJoins) {
    return {.kind = Verdict::Kind::failed,
            .problem = fmt::format("it came in pieces {} times, and changed each time", joins_)};
  }
  last_join_ = std::move(checksum);
  offset_ = 0;
  failures_ = 0;
  return {Verdict::Kind::again};
}

CurlAttempts::Verdict CurlAttempts::after_upload(const CurlAnswer& answer) {
  if (answer.exit_code != 0) return after_failure(retries_after(answer), answer.complaint);
  if (!answer.is_http || answer.status / 100 == 2) return {};
  return after_failure(0, fmt::format("the server answered with status {} and took no file", answer.status));
}

CurlAttempts::Verdict CurlAttempts::after_failure(int retries, std::string problem) {
  if (++failures_ <= (retries == kRetries ? retries_ : std::min(retries, retries_))) {
    return {Verdict::Kind::again, std::chrono::seconds(failures_), std::move(problem)};
  }
  if (failures_ > 1) problem += fmt::format(" (tried {} times)", failures_);
  return {Verdict::Kind::failed, {}, std::move(problem)};
}

}  // namespace startd::job
