#include "agent/job/transfer/curl_attempts.h"

#include "agent/job/transfer/curl_transfer.h"
#include "tests/unit/job/helpers.h"

namespace startd::job {
namespace {

using VerdictKind = CurlAttempts::Verdict::Kind;

CurlAnswer web_answer(int exit_code, int status, const std::string& header = "") {
  const std::string head = status == 0 ? "" : fmt::format("HTTP/1.1 {} X\r\n{}\r\n", status, header);
  return CurlAnswer::parse(exit_code, fmt::format("{}curl-summary: HTTP {:03}\n", head, status));
}

}  // namespace

TEST_CASE("only an answer with the file is a download") {
  CHECK(CurlAttempts().after_download(web_answer(0, 200), 0).kind == VerdictKind::done);
  for (const int status : {204, 206, 300, 302, 304}) {
    const CurlAttempts::Verdict verdict = CurlAttempts().after_download(web_answer(0, status), 5);
    CHECK(verdict.kind == VerdictKind::failed);
    CHECK(verdict.problem == fmt::format("the server answered with status {} instead of the file", status));
  }
  CHECK(CurlAttempts().after_download(web_answer(22, 404), 0).kind == VerdictKind::failed);
  CHECK(CurlAttempts().after_upload(web_answer(0, 201)).kind == VerdictKind::done);
  CHECK(CurlAttempts().after_upload(web_answer(0, 302)).kind == VerdictKind::failed);

  const CurlAnswer cut_header =
      CurlAnswer::parse(0, "HTTP/1.1 200 OK\r\nServer: x\r\ncurl-summary: HTTP 200\n");
  CHECK(CurlAttempts().after_download(cut_header, 0).kind == VerdictKind::again);
}

TEST_CASE("pauses grow until the tries are used up") {
  const auto pauses_after = [](const CurlAnswer& answer, int retries = CurlAttempts::kRetries) {
    CurlAttempts attempts(retries);
    int count = 0;
    for (CurlAttempts::Verdict next; (next = attempts.after_download(answer, 0)).kind == VerdictKind::again;)
      REQUIRE(next.pause == std::chrono::seconds(++count));
    return count;
  };
  for (const int code : {7, 18, 28, 35, 52, 55, 56}) CHECK(pauses_after(web_answer(code, 0)) == 20);
  CHECK(pauses_after(web_answer(7, 0), 3) == 3);
  CHECK(pauses_after(web_answer(22, 503)) == 5);
  CHECK(pauses_after(web_answer(0, 202)) == 5);
  CHECK(pauses_after(CurlAnswer::parse(28, "curl: (28) Operation too slow.\n")) == 2);
  CHECK(pauses_after(web_answer(60, 0)) == 0);
}

TEST_CASE("an FTP download starts afresh if the size has changed") {
  const auto answer = [](int exit_code, int size) {
    return CurlAnswer::parse(exit_code, fmt::format("213 {}\r\n150 go\r\ncurl-summary: FTP 226\n", size));
  };
  CurlAttempts attempts;
  for (const int offset : {0, 10}) {
    REQUIRE(attempts.after_download(answer(18, 20), 10).kind == VerdictKind::again);
    REQUIRE(attempts.offset() == offset);
  }
  CHECK(CurlAttempts(attempts).after_download(answer(0, 20), 20).kind == VerdictKind::joined);
  CHECK(attempts.after_download(answer(0, 30), 30).kind == VerdictKind::again);
  CHECK(attempts.offset() == 0);
}

TEST_CASE("a cut download goes on only with the rest of the same file") {
  CurlAttempts attempts(1);
  REQUIRE(attempts.after_download(web_answer(18, 200, "ETag: a\r\nContent-Length: 90\r\n"), 40).kind ==
          VerdictKind::again);
  REQUIRE(attempts.offset() == 40);
  const auto part = [](const std::string& range, const std::string& tag = "a", int exit_code = 0) {
    return web_answer(exit_code, 206, fmt::format("ETag: {}\r\nContent-Range: bytes {}\r\n", tag, range));
  };

  SECTION("however often it is cut, as long as it grows") {
    CHECK(attempts.after_download(part("40-89/90", "a", 56), 50).kind == VerdictKind::again);
    CHECK(attempts.after_download(part("50-59/90"), 60).kind == VerdictKind::again);
    CHECK(attempts.offset() == 60);
    CHECK(attempts.after_download(part("60-89/90"), 90).kind == VerdictKind::done);
  }
  SECTION("and starts afresh after anything else") {
    const auto [answer, size] = GENERATE_REF(table<CurlAnswer, int>({{part("40-89/90", "b"), 90},
                                                                     {part("40-99/100"), 100},
                                                                     {part("0-89/90"), 130},
                                                                     {web_answer(33, 200), 40},
                                                                     {web_answer(0, 200), 40},
                                                                     {web_answer(0, 416), 40}}));
    CHECK(attempts.after_download(answer, size).kind == VerdictKind::again);
    CHECK(attempts.offset() == 0);
  }
}

TEST_CASE("pieces without a version count only if they make the same file twice in a row") {
  const CurlAnswer cut = web_answer(18, 200, "Content-Length: 90\r\n");
  CurlAttempts attempts;
  REQUIRE(attempts.after_download(cut, 40).kind == VerdictKind::again);
  REQUIRE(attempts.offset() == 0);
  const auto join = [&](const char* checksum) {
    REQUIRE(attempts.after_download(cut, 40).kind == VerdictKind::again);
    REQUIRE(attempts.offset() == 40);
    REQUIRE(attempts.after_download(web_answer(0, 206, "Content-Range: bytes 40-89/90\r\n"), 90).kind ==
            VerdictKind::joined);
    return attempts.after_join(checksum).kind;
  };
  for (const char* checksum : {"old", "mixed", "new"}) REQUIRE(join(checksum) == VerdictKind::again);

  SECTION("the same again") { CHECK(join("new") == VerdictKind::done); }
  SECTION("yet another") { CHECK(join("old") == VerdictKind::failed); }
  SECTION("one piece") { CHECK(attempts.after_download(web_answer(0, 200), 90).kind == VerdictKind::done); }
}

TEST_CASE("a file's name in a URL stands for itself") {
  CHECK(url_for_curl({"http://h/a%20b/i#j?%", "i#j?%", 6}) == "http://h/a%20b/i%23j%3F%25");
  CHECK(url_for_curl({"DAVS://h/a?b#c", "a"}) == "https://h/a?b#c");
  CHECK(url_for_curl({"dav://h/a", "a"}) == "http://h/a");
}

}  // namespace startd::job
