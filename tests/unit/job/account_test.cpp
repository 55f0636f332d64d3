#include "agent/job/account.h"

#include "tests/unit/job/helpers.h"

namespace startd::job {

TEST_CASE("the account that a job runs as") {
  const std::string ours = R"(Owner = "ann"; UidDomain = "Lab.Example")";
  const AccountOptions lab{.uid_domain = "lab.example"};
  const AccountOptions trusting{.uid_domain = "lab.example", .trust_uid_domain = true};
  const SubmitHost inside{"submit.lab.example"};
  const struct {
    const char* situation;
    std::string job;
    SubmitHost host;
    AccountOptions options;
    const char* account;
  } cases[] = {
      {"a host in our domain", ours, inside, lab, "ann"},
      {"a host named like the domain", ours, {"lab.example"}, lab, "ann"},
      {"a host whose name only ends like it", ours, {"badlab.example"}, lab, "nobody"},
      {"a host without a name", ours, {}, lab, "nobody"},
      {"a trusted domain", ours, {}, trusting, "ann"},
      {"this machine", ours, {"", true}, lab, "ann"},
      {"this machine, not trusted", ours, {"", true}, {"lab.example", false, false}, "nobody"},
      {"another domain", R"(Owner = "ann"; UidDomain = "other")", inside, trusting, "nobody"},
      {"no domain on either side", R"(Owner = "ann"; UidDomain = "")", inside, {"", true}, "nobody"},
      {"the job declines", ours + "; RunAsOwner = false", inside, lab, "nobody"},
      {"the node declines",
       ours,
       inside,
       {.uid_domain = "lab.example", .allow_run_as_owner = false},
       "nobody"},
      {"a newer schedd names the account", ours + R"(; OsUser = "ann2")", inside, lab, "ann2"},
      {"root's job", ours + R"(; Owner = "root")", inside, trusting, "nobody"},
      {"a slot user", ours, inside, {.slot_user = "slot1"}, "slot1"},
      {"root as slot user", ours, inside, {.slot_user = "root"}, "nobody"},
  };
  for (const auto& [situation, job, host, options, account] : cases) {
    INFO(situation);
    CHECK(choose_account(ad_of(job), host, options).name == account);
  }

  CHECK(account_depends_on_host_name(ad_of(ours), false, lab));
  CHECK(!account_depends_on_host_name(ad_of(ours), true, lab));
  CHECK(!account_depends_on_host_name(ad_of(ours), false, trusting));
  CHECK(!account_depends_on_host_name(ad_of(ours), false, {.uid_domain = "other"}));
}

}  // namespace startd::job
