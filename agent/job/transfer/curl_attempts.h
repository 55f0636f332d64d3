// Judges each run of curl on one URL: the file is whole, another run should follow, or it is hopeless. Pure.
//
// curl's own --retry neither resumes nor covers a cut connection, and curl counts any answer below 400 as a
// success, even one without the file.
//
// Without an ETag or a Last-Modified, nothing tells that the pieces of a download are of one version. Such a
// file counts only if it comes in one piece, or the same twice in a row.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace startd::job {

// For --write-out. With `--dump-header -`, the output is then what CurlAnswer reads.
inline constexpr std::string_view kCurlSummary =
    "curl-summary: %{scheme} %{response_code} %{url_effective}\\n";

struct CurlAnswer {
  static CurlAnswer parse(int exit_code, std::string_view output);
  // By its name in lower case. Several of one name are parted by commas.
  std::string header(std::string_view name) const;

  int exit_code = 0;
  std::string complaint;  // curl's
  bool is_http = true;    // after any redirects
  // The rest is of the last HTTP response.
  int status = 0;
  bool has_whole_header = false;
  std::optional<std::int64_t> first_byte;  // of a range
  std::optional<std::int64_t> file_bytes;  // of the whole file
  std::string version;                     // ETag and Last-Modified, or FTP's size
  std::map<std::string, std::string, std::less<>> headers;
  std::string final_url;  // may hold a secret
};

class CurlAttempts {
 public:
  // As in HTCondor's curl_plugin, which pauses for 1, 2, 3... seconds too.
  static constexpr int kRetries = 20;
  // One replacement of the file may cost four: the old one, a mixture, and the new one twice.
  static constexpr int kMostJoins = 4;

  struct Verdict {
    enum class Kind { done, again, failed, joined };  // the last calls for after_join()
    Kind kind = Kind::done;
    std::chrono::seconds pause{};
    std::string problem;
  };

  explicit CurlAttempts(int retries = kRetries) : retries_(retries) {}

  // How much of the local file the next download is to keep.
  std::int64_t offset() const { return offset_; }
  // The answer that the local file begins with. Empty if the rest has come from another URL.
  CurlAnswer origin() const { return has_one_origin_ ? first_ : CurlAnswer(); }
  // `size` is that of the local file now.
  Verdict after_download(const CurlAnswer& answer, std::int64_t size);
  // `checksum` is that of the local file.
  Verdict after_join(std::string checksum);
  Verdict after_upload(const CurlAnswer& answer);

 private:
  bool brings_the_file(const CurlAnswer& answer) const;
  Verdict after_failure(int retries, std::string problem);

  int retries_;
  int failures_ = 0;  // since the file last grew
  bool may_resume_ = true;
  bool has_one_origin_ = true;
  bool was_cut_ = false;
  int joins_ = 0;
  std::string last_join_;  // its checksum
  std::int64_t offset_ = 0;
  CurlAnswer first_;  // the one that the local file begins with
};

}  // namespace startd::job
