#include "agent/local/ledger.h"

#include "probes/base/files.h"
#include "probes/host/privileges.h"
#include "tests/unit/support.h"

namespace startd::local {

TEST_CASE("the ledger of release 0.1.0 opens whole") {
  const test::TempDir run;
  const Ledger ledger = test::must(Ledger::open(run.path()));
  const std::string released = test::must(read_file(test::source_path("tests/data/records/ledger-1")));
  const std::string path = run.write(fmt::format("local-{}/ledger", privileges().uid), released);
  const LedgerEntries entries = test::must(ledger.load());
  REQUIRE(entries.size() == 1);
  CHECK(entries[0].slot->resources.memory_mib == 64);
  test::must(ledger.save(entries));
  CHECK(test::must(read_file(path)) == released);
}

}  // namespace startd::local
