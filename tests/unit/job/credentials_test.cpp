#include "agent/job/transfer/credential_files.h"
#include "agent/pool/auth/delegation.h"
#include "agent/pool/wire/crypto.h"
#include "tests/unit/job/helpers.h"

namespace startd::job {

TEST_CASE("a token is read however its file was saved") {
  for (const char* content :
       {"a.b-c", "a.b-c\n", "\uFEFFa.b-c\r\n", "# for the depot\r\n\r\n  a.b-c\r\n",
        R"({"access_token": "a.b-c"})",
        "\xEF\xBB\xBF{\r\n  \"expires_in\": 5,\r\n  \"access_token\": \"a.b-c\"\r\n}\r\n"}) {
    INFO(content);
    CHECK(must(token_in(content)) == "a.b-c");
  }
  for (const char* content : {"", "# only this", R"({"token": "hush"})", R"({"access_token": "hush)",
                              "hush hush", R"({"access_token": "hush\"\nurl = \"x"})"}) {
    INFO(content);
    CHECK(error_of(token_in(content)).find("hush") == std::string::npos);
  }
}

TEST_CASE("a service's handle leads from the job's ad and from a URL to one file") {
  const TempDir top;
  const Sandbox sandbox = must(Sandbox::open(top.path()));
  wire::MessageWriter answer;
  for (const char* service : {"Box*read", "../up"}) {
    answer.ad(ad_of(fmt::format(R"(Service = "{}"; Data = "{}")", service, wire::to_base64("one\n"))));
    answer.integer(service[0] == 'B' ? 1 : 0);
  }
  wire::MessageReader rest(answer.data());
  must(install_credentials(credentials_errand(top.path(), must(read_tokens(1, rest)))));
  CHECK(must(sandbox.list("")) == Names{".condor_creds"});
  CHECK(must(sandbox.list(kTokenFolder)) == Names{".._up.use", "Box_read.use"});
  CHECK(must(token_for("Box.read+https://host/a+b", sandbox)) == "one");
  CHECK(must(token_for("https://host/a+b", sandbox)).empty());
  CHECK_FALSE(token_for("Box+https://host/f", sandbox));
}

TEST_CASE("a renewal follows no link that the job has put in its way") {
  const TempDir top;
  top.write("box/.keep", "");
  top.write("outside/proxy", "theirs");
  const Sandbox sandbox = must(Sandbox::open(top.path() + "/box"));
  REQUIRE(symlinkat("../outside", sandbox.fd(), ".condor_creds") == 0);
  REQUIRE(symlinkat("../outside/proxy", sandbox.fd(), "proxy") == 0);
  must(install_credential(sandbox, {".condor_creds/a.use", "new"}));
  must(install_credential(sandbox, {"proxy", "new"}));
  CHECK(must(list_folder(top.path() + "/outside")) == Names{"proxy"});
  CHECK(must(read_file(top.path() + "/outside/proxy")) == "theirs");
  CHECK((must(sandbox.resolve("proxy")).status.st_mode & 0777) == 0600);
}

TEST_CASE("what a plugin says loses its secrets and nothing else") {
  Censor censor;
  censor.learn(
      R"({"access_token": "short", "refresh_token": "0123456789abcdefghijk", "token_type": "bearer"})");
  CHECK(censor.clean("bearer short, 0123456789abcdefghijk: \"https://u:p@h/f?sig=1\" and s3://h/g? why?") ==
        "bearer ..., ...: \"https://...@h/f?...\" and s3://h/g?... why?");
}

TEST_CASE("a delegation that brings no certificate gives no proxy") {
  const wire::Delegation delegation = must(wire::Delegation::begin());
  for (const std::int64_t size : {-1, 0, 4, 5, 1 << 30}) {
    wire::MessageReader rest("junk");
    CHECK_FALSE(delegation.finish(size, rest));
  }
}

}  // namespace startd::job
