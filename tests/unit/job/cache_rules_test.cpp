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

TEST_CASE("an ETag counts once the second of the last change is over, or if S3 made it") {
  const std::string etag = GENERATE("54a48e00-5", "d41d8cd98f00b204e9800998ecf8427e");
  const std::string dated =
      "Content-Length: 5\r\nETag: \"" + etag + "\"\r\nLast-Modified: Thu, 01 Jan 2015 00:00:00 GMT";
  CHECK_FALSE(is_kept(dated));
  CHECK_FALSE(is_kept(dated + "\r\nDate: Thu, 01 Jan 2015 00:00:00 GMT"));
  CHECK(is_kept(dated + "\r\nDate: Thu, 01 Jan 2015 00:00:01 GMT"));
  CHECK(is_kept(dated + "\r\nx-amz-request-id: 1") == (etag.size() == 32));
}

TEST_CASE("a time that build tools give to every file makes an ETag worthless, unless S3 made it") {
  for (const std::string time : {"Thu, 01 Jan 1970 00:00:01", "Sat, 01 Jan 2000 00:00:00"}) {
    const std::string dated =
        "Content-Length: 5\r\nDate: Thu, 01 Jan 2015 00:00:00 GMT\r\nLast-Modified: " + time + " GMT\r\n";
    CHECK_FALSE(is_kept(dated + "ETag: \"1-5\""));
    CHECK(is_kept(dated + "ETag: \"d41d8cd98f00b204e9800998ecf8427e\"\r\nx-amz-request-id: 1"));
  }
}

TEST_CASE("a signed URL says when it runs out") {
  CHECK(signature_expiry("https://h/f?X-Amz-Date=20150101T000000Z&X-Amz-Expires=3600") == 1'420'074'000);
  CHECK(signature_expiry("https://h/f?x-goog-expires=1&x-goog-date=20150101T000000Z") == 1'420'070'401);
  CHECK(signature_expiry("https://h/f?Expires=1420074000&Signature=a") == 1'420'074'000);
  for (const char* url :
       {"https://h/Expires=1", "https://h/f?", "https://h/f?Expires", "https://h/f?a-expires=1"})
    CHECK_FALSE(signature_expiry(url));
}

TEST_CASE("a download's header tells whether to wait for it") {
  const auto of = [](const std::string& output) { return prospect_of(output, "http://h/f?a", std::nullopt); };
  const std::string bare = "HTTP/2 200\r\ncontent-length: 5\r\n";
  const std::string good = bare + "etag: \"a\"\r\n\r\n";
  const std::string moved = "HTTP/1.1 302 Found\r\nLocation: https://h/f";
  const std::vector outputs = {bare, good, moved + "?t=1\r\n\r\n", moved + "?a\r\n\r\n" + good,
                               moved + "?X-Amz-Signature=1\r\n\r\n" + good};
  for (const std::string& output : outputs) CHECK(of(output) == Prospect::good);
  CHECK(of(bare + "\r\n") == Prospect::none);
  CHECK(of(moved + "?t=1\r\n\r\n" + good) == Prospect::none);
  CHECK(prospect_of(good, "http://h/f", CachedVersion{"\"a\""}) == Prospect::none);
  CHECK(of(bare + "etag: \"a\"\r\nlast-modified: Thu, 01 Jan 2015 00:00:00 GMT\r\n\r\n") ==
        Prospect::next_time);
}

TEST_CASE("only inputs that come over HTTP need the cache") {
  for (const char* inputs :
       {"http://h/f", "a,HTTPS://h/f", "osdf:///f, box.a+davs://h/f", "s3://b/f", "gs://b/f"})
    CHECK(lists_cached_scheme(inputs));
  for (const char* inputs : {"", "http", "://", "osdf:///f,file:///http", "ftp://h/f", "logs://h/f"})
    CHECK_FALSE(lists_cached_scheme(inputs));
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
