#include "agent/job/transfer/cache_rules.h"

#include "tests/unit/job/helpers.h"

namespace startd::job {
namespace {

CurlAnswer answer_from(const std::string& url, int status, const std::string& header) {
  return CurlAnswer::parse(0, fmt::format("HTTP/1.1 302 X\r\nETag: \"of the redirect\"\r\n\r\n"
                                          "HTTP/1.1 {0} X\r\n{1}\r\n\r\ncurl-summary: HTTP {0} {2}\n",
                                          status, header, url));
}

bool is_kept(const std::string& header) {
  return CachedVersion::of(answer_from("http://h/f", 200, header), 5).has_value();
}

}  // namespace

TEST_CASE("only a whole file with a strong ETag is kept") {
  const std::string usual = "Content-Length: 5\r\nETag: \"a\"";
  CHECK(is_kept(usual));
  CHECK(is_kept(usual + "\r\nVary: Accept-Encoding\r\nCache-Control: private, no-cache"));
  CHECK(is_kept("Transfer-Encoding: chunked\r\netag: \"a\""));
  for (const char* more : {"ETag: \"b\"", "Cache-Control: max-age=5,No-Store", "Vary: *",
                           "Vary: Origin\r\nVary: Authorization", "Content-Length: 6"})
    CHECK_FALSE(is_kept(usual + "\r\n" + more));
  for (const char* validator : {"ETag: W/\"a\"", "ETag: a", "ETag: \"\"", "ETag: \"a\\\"",
                                "Last-Modified: Thu, 01 Jan 2015 00:00:00 GMT"})
    CHECK_FALSE(is_kept(std::string("Content-Length: 5\r\n") + validator));
  CHECK_FALSE(is_kept("ETag: \"a\""));
}

TEST_CASE("an ETag of the file's time counts once that second is over") {
  const std::string nginx =
      "Content-Length: 5\r\nETag: \"54a48e00-5\"\r\nLast-Modified: Thu, 01 Jan 2015 00:00:00 GMT";
  CHECK_FALSE(is_kept(nginx));
  CHECK_FALSE(is_kept(nginx + "\r\nDate: Thu, 01 Jan 2015 00:00:00 GMT"));
  CHECK(is_kept(nginx + "\r\nDate: Thu, 01 Jan 2015 00:00:01 GMT"));
}

TEST_CASE("a 304 confirms a file only from the same place, and of the same version") {
  const std::string header = "Content-Length: 5\r\nETag: \"a\"\r\nLast-Modified: then";
  const std::optional<CachedVersion> kept =
      CachedVersion::of(answer_from("http://h/f?id=1&X-Amz-Signature=1", 200, header), 5);
  REQUIRE(kept);
  const CachedVersion version = CachedVersion::decode(kept->encode()).value_or(CachedVersion());
  CHECK(version.is_confirmed_by(answer_from("http://h/f?id=1&X-Amz-Signature=2", 304, header)));
  CHECK(version.is_confirmed_by(answer_from("http://h/f?id=1", 304, "Server: x")));
  for (const char* url :
       {"http://h/f?id=2", "http://h/g?id=1", "http://h/f?id=1&x-amz-version=2", "https://h/f?id=1"})
    CHECK_FALSE(version.is_confirmed_by(answer_from(url, 304, header)));
  for (const char* other : {"ETag: \"b\"", "ETag: W/\"a\"", "Last-Modified: now", "Cache-Control: no-store"})
    CHECK_FALSE(version.is_confirmed_by(answer_from("http://h/f?id=1", 304, other)));
}

TEST_CASE("a download that was resumed elsewhere is not kept") {
  for (const std::string url : {"http://h/f", "http://mirror/f"}) {
    CurlAttempts attempts;
    CurlAnswer cut = answer_from("http://h/f", 200, "Content-Length: 5\r\nETag: \"a\"");
    cut.exit_code = 18;
    attempts.after_download(cut, 2);
    REQUIRE(
        attempts.after_download(answer_from(url, 206, "Content-Range: bytes 2-4/5\r\nETag: \"a\""), 5).kind ==
        CurlAttempts::Verdict::Kind::done);
    CHECK(CachedVersion::of(attempts.origin(), 5).has_value() == (url == "http://h/f"));
  }
}

}  // namespace startd::job
