#include "agent/pool/interfaces.h"
#include "agent/pool/server/access_policy.h"
#include "tests/unit/pool/pool_rig.h"

namespace startd::pool {
namespace {

using Decision = AccessPolicy::Decision;

wire::Ip ip_of(std::string_view text) { return wire::Ip::parse(text).value(); }

Decision decision_on(const AccessOptions& options, Level level, const Principal& principal) {
  return must(AccessPolicy::parse(options)).decide(level, principal);
}

TEST_CASE("an entry matches users, addresses and networks as in HTCondor") {
  struct Case {
    const char* entry;
    const char* ip;
    bool matches;
  };
  for (const auto& [entry, ip, matches] :
       std::vector<Case>{{"*", "192.0.2.7", true},
                         {"*/*", "::1", true},
                         {"ALICE@*", "::1", true},
                         {"*@lab.example", "::1", true},
                         {"*@example", "::1", false},
                         {"a*e@*.example", "::1", true},
                         {"bob@*, alice@*/192.0.2.7", "192.0.2.7", true},
                         {"alice@*/192.0.2.7", "192.0.2.70", false},
                         {"192.0.2.*", "192.0.2.7", true},
                         {"192.0.2.*", "192.0.20.7", false},
                         {"192.*.*", "192.0.2.7", true},
                         {"192.0.2.0/29", "192.0.2.7", true},
                         {"192.0.2.0/29", "192.0.2.8", false},
                         {"*/192.0.0.0/255.255.0.0", "::ffff:192.0.2.7", true},
                         {"0.0.0.0/0", "2001:db8::1", false},
                         {"2001:db8::/32", "2001:db8:1::1", true},
                         {"alice@*/[2001:db8::]/48", "2001:db8:1::1", false},
                         {"2001:db8:*", "2001:db8:1::1", true},
                         {"", "::1", false}}) {
    INFO(entry << " and " << ip);
    CHECK(decision_on({.daemon = {entry}}, Level::daemon, {"alice@lab.example", ip_of(ip)}) ==
          (matches ? Decision::granted : Decision::denied));
  }
  CHECK(mentions(error_of(AccessPolicy::parse({.read = {"10.0.0.0/255.0.255.0"}})), "ALLOW_READ"));
}

TEST_CASE("levels imply others, DENY wins, and the defaults are the recommended ones") {
  const auto levels = [](const AccessOptions& options, const Principal& principal) {
    std::string granted;
    for (const Level level :
         {Level::read, Level::write, Level::negotiator, Level::administrator, Level::daemon}) {
      if (decision_on(options, level, principal) == Decision::granted) granted += name_of(level).front();
    }
    return granted;
  };
  CHECK(levels({}, {"condor@pool"}) == "RWNAD");
  CHECK(levels({}, {"condor_pool@pool"}) == "RWNAD");
  CHECK(levels({}, {"root@pool"}) == "RWA");
  CHECK(levels({}, {"alice@pool"}) == "RW");
  CHECK(levels({.read = {"bob@*"}}, {"alice@pool"}).empty());
  CHECK(levels({.read = {"bob@*"}}, {"root@pool"}) == "RWA");
  CHECK(levels({.read = {"bob@*"}, .write = {.deny = "root@*"}}, {"root@pool"}) == "A");
  CHECK(levels({.administrator = {.deny = "root@*"}}, {.user = "root@pool", .alias = "condor@pool"}) ==
        "RWND");
  CHECK(levels({}, {.user = "condor@pool", .scopes = Lines{"ADMINISTRATOR"}}) == "RWA");
  CHECK(levels({}, {.user = "condor@pool", .scopes = Lines{"ADVERTISE_STARTD"}}) == "R");
  CHECK(levels({}, {.user = "condor@pool", .scopes = Lines{}}).empty());
}

TEST_CASE("host names are asked for only where they decide") {
  const AccessOptions options{
      .administrator = {.allow = "root@* *.good.example", .deny = "bob@*/bad.example"}};
  CHECK(decision_on(options, Level::administrator, {"root@pool"}) == Decision::granted);
  CHECK(decision_on(options, Level::administrator, {"bob@pool"}) == Decision::depends_on_host_names);
  using Hosts = std::set<std::string>;
  CHECK(decision_on(options, Level::administrator, {.user = "bob@pool", .hosts = Hosts{"*.good.example"}}) ==
        Decision::granted);
  CHECK(decision_on(options, Level::administrator,
                    {.user = "bob@pool", .hosts = Hosts{"*.good.example", "bad.example"}}) ==
        Decision::denied);
}

TEST_CASE("the advertised address follows the knobs and the route to the collector") {
  const std::vector<InterfaceAddress> host{{"lo", ip_of("127.0.0.1")},       {"lo", ip_of("::1")},
                                           {"docker0", ip_of("172.17.0.1")}, {"ib0", ip_of("10.0.0.7")},
                                           {"eth0", ip_of("fe80::7")},       {"eth0", ip_of("2001:db8::7")},
                                           {"eth0", ip_of("192.0.2.7")}};
  const auto address = [&](const NetworkOptions& options, const char* route = "",
                           const std::vector<wire::Ip>& outside = {}) {
    return advertised_address(options, 1, must(usable_addresses(options, host)), wire::Ip::parse(route),
                              outside)
        .text();
  };
  CHECK(address({}) == "<192.0.2.7:1?addrs=192.0.2.7-1+[2001-db8--7]-1&noUDP>");
  CHECK(address({}, "10.0.0.7").starts_with("<10.0.0.7:"));
  CHECK(address({}, "127.0.0.1").starts_with("<192.0.2.7:"));
  CHECK(address({.interfaces = "ib*"}, "192.0.2.7") == "<10.0.0.7:1?addrs=10.0.0.7-1&noUDP>");
  CHECK(address({.interfaces = "172.*"}).starts_with("<172.17.0.1:"));
  CHECK(address({.interfaces = "127.0.0.2"}).starts_with("<127.0.0.2:"));
  CHECK(address({.ipv4 = false}) == "<[2001:db8::7]:1?addrs=[2001-db8--7]-1&noUDP>");
  CHECK(address({.interfaces = "ib0", .private_network = "lab"}, "", {ip_of("198.51.100.1")}) ==
        "<198.51.100.1:1?PrivAddr=%3c10.0.0.7:1%3e&PrivNet=lab&addrs=198.51.100.1-1&noUDP>");
  CHECK(mentions(error_of(usable_addresses({.interfaces = "eth9"}, host)), "ib0 (10.0.0.7)"));
}

}  // namespace
}  // namespace startd::pool
