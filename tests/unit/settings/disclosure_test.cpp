#include "slots/settings/disclosure.h"

#include "tests/unit/settings/fixture.h"

namespace startd::config {

TEST_CASE_METHOD(Site, "what a peer is told depends on who it is, and is never a secret") {
  sources.environment = {{"API_TOKEN", "hush"}, {"WORD", "hush"}};
  const Config site = config(
      "STARTD_ATTRS = Rack, HasToken\nRack = 17\nHasToken = true\nSTART = $(HasToken)\nMine = 1\n"
      "KILL = $(Between)\nBetween = $INT(Mine)\nSUSPEND = $ENV(WORD)\nCONTINUE = $(KILL)\nSTARTER.Rack = 2\n"
      "S3_SECRET = hush\nInner = $(S3_SECRET)\nOuter = $SUBSTR(Inner, 1)\nFromOutside = $ENV(API_TOKEN)\n"
      "STARTD.DB_PASSWORD = hush\nPREEMPT = Code == \"$(DB_PASSWORD)\"");
  const auto told = [&](const char* name) {
    return int{static_cast<bool>(Disclosure(site).check(name, Audience::anyone))} +
           int{static_cast<bool>(Disclosure(site).check(name, Audience::administrator))};
  };
  for (const char* to_all : {"start", "STARTD.START", "SLOT_TYPE_2_START", "SLOT_TYPE_1", "NUM_CPUS", "RACK",
                             "SLOT1_Rack", "HasToken", "DETECTED_CPUS", "SLOTS_CONNECTED_TO_KEYBOARD"}) {
    INFO(to_all);
    CHECK(told(to_all) == 2);
  }
  for (const char* to_the_known :
       {"Mine", "KILL", "SUSPEND", "CONTINUE", "STARTER.Rack", "Absent", "ALLOW_ADMINISTRATOR", "EXECUTE",
        "SLOT1_EXECUTE", "SLOT1_USER", "STARTD_CRON_X_ARGS", "STARTER_JOB_ENVIRONMENT", "LOCAL_CONFIG_DIR"}) {
    INFO(to_the_known);
    CHECK(told(to_the_known) == 1);
    CHECK(mentions(test::error_of(Disclosure(site).check(to_the_known, Audience::anyone)), "administrators"));
  }
  for (const char* to_none :
       {"s3_secret", "Inner", "Outer", "FromOutside", "STARTD.DB_PASSWORD", "PREEMPT",
        "SEC_PASSWORD_DIRECTORY", "SEC_TOKEN_SYSTEM_DIRECTORY", "AUTH_SSL_SERVER_KEYFILE"}) {
    INFO(to_none);
    CHECK(told(to_none) == 0);
  }
  CHECK(!Disclosure(site).check(std::string(256, 'N'), Audience::administrator));
}

}  // namespace startd::config
