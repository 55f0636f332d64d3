#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/auth/token.h"
#include "tests/unit/wire/wire_support.h"

namespace startd::wire {
namespace {

std::string unsigned_scitoken(std::string_view issuer, std::string_view subject) {
  return "e30." + to_base64_url(fmt::format(R"({{"iss":"{}","sub":"{}","exp":50}})", issuer, subject)) +
         ".c2ln";
}

TEST_CASE("a list of methods keeps its order, in any spelling") {
  CHECK(list_of_methods(parse_methods("ssl, MUNGE idtokens,Kerberos TOKEN scitoken")) ==
        "SSL,TOKEN,KERBEROS,SCITOKENS");
}

TEST_CASE("a map leaves out its bad lines, names them, and takes included ones in their place") {
  IdentityMap map;
  const auto problems =
      map.read("SSL \"(\" x\n@include \"more\"\n@include absent\nssl ^/CN=(.*)$ \\1\nSCITOKENS .* PLUGIN:a",
               false, [](const std::string& path) -> Result<std::string> {
                 if (path != "more") return fail("there is no {}", path);
                 return "SSL ^/CN=root$ nobody@banned\n@include more\n";
               });
  REQUIRE(problems.size() == 3);
  CHECK(problems[0].starts_with("CERTIFICATE_MAPFILE, line 1: "));
  CHECK(problems[1] == "more, line 2: an included file cannot include another");
  CHECK(problems[2] == "CERTIFICATE_MAPFILE, line 3: there is no absent");
  CHECK(map.has_lines_for("SSL"));
  CHECK(!map.has_lines_for("KERBEROS"));
  CHECK(map.user_for("SSL", "/CN=root", "here") == "nobody@banned");
  CHECK(map.user_for("SSL", "/CN=ann", "here") == "ann@here");
  CHECK(!map.user_for("SSL", "/CN=ann\n", "here"));
  CHECK(!map.user_for("SSL", "/CN=" + std::string(kMaxProvedNameBytes, 'a'), "here"));
  CHECK(!map.user_for("KERBEROS", "/CN=ann", "here"));
  CHECK(!map.user_for("SCITOKENS", "https://a,b", "here"));
}

TEST_CASE("between quotes, two backslashes in a map are one") {
  IdentityMap map;
  CHECK(map.read(R"(SSL "^a\\.b\.c$" user)", false, {}).empty());
  CHECK(map.user_for("SSL", "a.b.c", "here") == "user@here");
  CHECK(!map.user_for("SSL", "axb.c", "here"));
}

TEST_CASE("a map may have a line for each of thousands of users") {
  std::string text;
  for (int i = 0; i < 10000; ++i)
    text += fmt::format("SSL \"^/DC=org/DC=example/OU=People/CN=Some Person {0}$\" u{0}\n", i);
  IdentityMap map;
  CHECK(map.read(text, false, {}).empty());
  CHECK(map.user_for("SSL", "/DC=org/DC=example/OU=People/CN=Some Person 9999", "here") == "u9999@here");
}

TEST_CASE("a principal becomes the user that HTCondor makes of it") {
  KerberosNames names;
  CHECK(must(names.user_for("ann/admin@A.ORG")) == "ann@A.ORG");
  CHECK(must(names.user_for("host/node@A.ORG")) == "condor@A.ORG");
  for (const char* odd : {"ann", "@A.ORG", "ann@B\\@A.ORG", "WELLKNOWN/ANONYMOUS@A.ORG"})
    CHECK(!names.user_for(odd));

  names = {.own_principal = "node@A.ORG", .service = "batch", .daemon_user = "daemon"};
  CHECK(names.read_realms("# ours\nA.ORG = a.org\r\nB.ORG\n") ==
        std::vector<std::string>{"KERBEROS_MAP_FILE, line 3: expected REALM = domain"});
  CHECK(must(names.user_for("node@A.ORG")) == "daemon@a.org");
  CHECK(must(names.user_for("batch/cm@A.ORG")) == "daemon@a.org");
  CHECK(must(names.user_for("host/cm@A.ORG")) == "host@a.org");
  CHECK(mentions(error_of(names.user_for("ann@B.ORG")), "no line for the realm B.ORG"));
}

TEST_CASE("a SciToken cannot take the name of another issuer's") {
  CHECK(must(ScitokenClaims::parse(unsigned_scitoken("https://a", "https://b/7"))).name() ==
        "https://a,https://b/7");
  CHECK(!ScitokenClaims::parse(unsigned_scitoken("https://other", "https://a,node")));
  CHECK(!ScitokenClaims::parse(unsigned_scitoken("https://other/https://a", "node")));
  CHECK(!ScitokenClaims::parse(unsigned_scitoken("https://a,node@other/", "x")));
  CHECK(!ScitokenClaims::parse(unsigned_scitoken("https://a", "node\\n")));
  CHECK(!ScitokenClaims::parse(unsigned_scitoken("file:///a", "node")));
  CHECK(explain_refused_scitoken(unsigned_scitoken("https://a", "b"), 50) == "it has expired");
  CHECK(mentions(explain_refused_scitoken(unsigned_scitoken("https://a", "b"), 49), "map https://a,b"));
}

TEST_CASE("a bearer token may come in pieces, but not be endless") {
  using namespace std::string_view_literals;
  CHECK(!must(unwrap_bearer_token("\0\0\0"sv)));
  CHECK(!must(unwrap_bearer_token("\0\0\0\3ab"sv)));
  CHECK(must(unwrap_bearer_token("\0\0\0\3abc"sv)) == "abc");
  CHECK(!unwrap_bearer_token("\0\1\0\1"sv));
}

}  // namespace
}  // namespace startd::wire
