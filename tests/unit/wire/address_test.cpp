#include "agent/pool/wire/address.h"

#include "agent/pool/wire/claim_id.h"
#include "tests/unit/wire/wire_support.h"

namespace startd::wire {
namespace {

TEST_CASE("addresses as HTCondor writes them come back unchanged") {
  for (const std::string text : {
           "<192.0.2.7:9618>",
           "<192.0.2.7:9618?addrs=192.0.2.7-9618&alias=host&noUDP&sock=schedd_24_0a5c>",
           "<[2001:db8::7]:9618?addrs=[2001-db8--7]-9618+192.0.2.7-9618>",
           "<10.0.0.1:1?CCBID=192.0.2.1:9618%3fsock%3dcollector#1%20192.0.2.2:9618#7&PrivNet=lab>",
           "<192.0.2.7:1?PrivAddr=%3c10.0.0.1:2%3e&PrivNet=lab>",
       }) {
    CHECK(must(Address::parse(text)).text() == text);
  }
  CHECK(must(Address::parse("<h:1?sock=x&noUDP&future=1>")) == must(Address::parse("<h:1?noUDP&sock=x>")));
}

TEST_CASE("a configured host may lack its port and its angle brackets") {
  CHECK(must(Address::parse(" cm-1.example ")).text() == "<cm-1.example:9618>");
  CHECK(must(Address::parse("cm?sock=c2", 7)).text() == "<cm:7?sock=c2>");
  CHECK(must(Address::parse("::1")).text() == "<[::1]:9618>");
  CHECK(must(Address::parse("[0::1]:5")).text() == "<[::1]:5>");
}

TEST_CASE("a malformed address is refused by name") {
  for (const char* text : {"", "<>", ":1", "h:x", "h:65536", "a b:1", "<h:1", "h?sock=%4", "h?addrs=x"}) {
    CHECK(mentions(error_of(Address::parse(text)), fmt::format("'{}'", text)));
  }
  CHECK(!Address::parse(std::string(kMaxAddressBytes + 1, 'h')));
}

TEST_CASE("a private address is tried first, and only from its own network") {
  const auto address = must(Address::parse(
      "<192.0.2.7:1?PrivAddr=%3c10.0.0.1:2%3fsock%3dx%3e&PrivNet=lab&addrs=192.0.2.7-1+[--1]-1>"));
  CHECK(address.routes("lab") == std::vector<Endpoint>{{"10.0.0.1", 2}, {"192.0.2.7", 1}, {"::1", 1}});
  CHECK(address.routes("other") == std::vector<Endpoint>{{"192.0.2.7", 1}, {"::1", 1}});
}

TEST_CASE("a claim id splits at its last hash, even with a broker and IPv6 in its address") {
  const std::string address = "<[::1]:9618?CCBID=192.0.2.1:9618#12>";
  const ClaimId claim = ClaimId::generate(address, 100);
  const SharedSession session = claim.session();
  CHECK(session.id.starts_with(address + "#100#"));
  CHECK(session.secret.size() == 64);
  CHECK(claim.secret_text() == fmt::format("{}#{}{}", session.id, claim.session_info(), session.secret));
  CHECK(mentions(claim.session_info(), "ShortVersion="));
  CHECK(must(ClaimId::parse(claim.secret_text())) == claim);

  CHECK(ClaimId::generate(address, 100).session_id() != session.id);
  CHECK(!mentions(claim.public_text(), session.id));
  CHECK(!mentions(claim.public_text(), session.secret));
  for (const char* text : {"", "#", "a#", "a#hush", "a#[x]", "[a]#hush"}) {
    CHECK(error_of(ClaimId::parse(text)) == "a claim id is malformed");
  }
}

}  // namespace
}  // namespace startd::wire
