#include "agent/job/names.h"

#include "agent/job/transfer/remaps.h"
#include "tests/unit/job/helpers.h"

namespace startd::job {

TEST_CASE("what counts as a URL") {
  CHECK(url_scheme("HTTPS://host/x") == "https");
  CHECK(url_scheme("token+s3://b") == "token+s3");
  for (const char* text : {"", "://x", "http://", "dir/http://x", "1a://x", "-o://x"})
    CHECK(url_scheme(text).empty());
}

TEST_CASE("a URL is shown without its secrets") {
  CHECK(url_for_display("https://ann:pw@host/a@b?signature=1") == "https://...@host/a@b?...");
  CHECK(url_for_display("https://host/a@b") == "https://host/a@b");
}

TEST_CASE("remaps") {
  const Remaps remaps(
      R"( a = b ; b=https://h/x\;y?k=v; c\=d = e; dir = https://h/top/; a = late; p = q; q = p)");
  CHECK(remaps.find("a") == "https://h/x;y?k=v");
  CHECK(remaps.find("c=d") == "e");
  CHECK(remaps.find("dir/sub/f") == "https://h/top/sub/f");
  CHECK(!remaps.find("directory"));
  CHECK(!remaps.find("/dir"));
  CHECK(!remaps.find("p"));
  CHECK(!Remaps("a = a/b").find("a"));
  CHECK(!remaps.find("dir/" + std::string(4096, 'f')));
}

}  // namespace startd::job
