#include <sys/stat.h>

#include <algorithm>

#include "probes/base/files.h"
#include "slots/classad/ad_text.h"
#include "slots/config/names.h"
#include "slots/settings/check.h"
#include "slots/settings/foreign_knobs.h"
#include "slots/settings/restrictions.h"
#include "slots/settings/transforms.h"
#include "slots/settings/vocabulary.h"
#include "tests/unit/settings/fixture.h"

namespace startd::config {
namespace {

classad::Ad written_ad(std::string_view text) { return test::must(classad::parse_ad(text)); }

bool may_start(const Settings& settings, std::string_view job, std::string_view slot = "[SlotTypeID = 1]") {
  const classad::Ad my = written_ad(slot);
  const classad::Ad target = written_ad(job);
  return std::ranges::all_of(settings.jobs.unmet, [&](const UnmetRestriction& unmet) {
    return classad::evaluate(unmet.exempts, &my, &target).is_true();
  });
}

}  // namespace

TEST_CASE_METHOD(Site, "each knob of HTCondor's execute node is honoured, reported or has no bearing") {
  const Vocabulary vocabulary(config(""));
  const std::vector<std::string> names =
      split(test::must(read_file(test::source_path("tests/unit/settings/htcondor_knobs.txt"))), "\n");
  REQUIRE(names.size() > 400);
  StringList unaccounted;
  for (const std::string& name : names) {
    const auto covers = [&](const auto& group) { return matches_any(group.patterns, name); };
    if (name.starts_with('#') || vocabulary.knows(name) || modern_name(name) || find_restriction(name))
      continue;
    if (std::ranges::none_of(ignored_knobs(), covers) &&
        std::ranges::none_of(knobs_without_bearing(), covers))
      unaccounted.push_back(name);
  }
  CAPTURE(unaccounted);
  CHECK(unaccounted.empty());
}

TEST_CASE_METHOD(Site, "a restriction that we cannot apply turns away the jobs that it would apply to") {
  struct Case {
    std::string_view text;
    std::string_view refused;
    std::string_view taken;  // empty if no job is
  };
  const Case cases[] = {
      {"CGROUP_MEMORY_LIMIT_POLICY = custom", "[A = 1]"},
      {"NAMED_CHROOT = A=/a", "[RequestedChroot = \"A\"]", "[A = 1]"},
      {"JOB_EXECUTION_TRANSFORM_a = COPY /x/ y\nJOB_EXECUTION_TRANSFORM_NAMES = a", "[A = 1]"},
  };
  for (const auto& [text, refused, taken] : cases) {
    INFO(text);
    const Settings site = settings(text);
    CHECK(!may_start(site, refused));
    CHECK((taken.empty() || may_start(site, taken)));
    CHECK(require_safe_to_serve(*site.config));
    for (const std::vector<Finding>& findings : {check(*site.config), startup_warnings(*site.config)}) {
      REQUIRE(!findings.empty());
      CHECK(relative(findings.front().describe()).starts_with("main.conf:1: "));
      CHECK(findings.front().kind == Finding::Kind::turns_away);
    }
  }
  for (const std::string_view off : {"NAMED_CHROOT = A=/a\nSTARTD.NAMED_CHROOT =",
                                     "SCHEDD.NAMED_CHROOT = A=/a", "CGROUP_MEMORY_LIMIT_POLICY = soft"}) {
    INFO(off);
    CHECK(settings(off).jobs.unmet.empty());
  }
}

TEST_CASE_METHOD(Site, "a restriction of one slot type leaves the other slots open") {
  for (const char* knob : {"DISABLE_SETUID", "USE_PID_NAMESPACES"}) {
    const Settings site =
        settings(fmt::format("NUM_SLOTS_TYPE_1 = 1\nNUM_SLOTS_TYPE_2 = 1\nSLOT_TYPE_2.{} = true", knob));
    CHECK(may_start(site, "[A = 1]", "[SlotTypeID = 1]"));
    CHECK(!may_start(site, "[A = 1]", "[SlotTypeID = 2]"));
  }
}

TEST_CASE_METHOD(Site, "the startd and the master each see their own knobs") {
  const Settings site = settings(
      "DAEMON_SHUTDOWN = A\nSTARTD.DAEMON_SHUTDOWN = B\nMASTER.DAEMON_SHUTDOWN = $(DAEMON_SHUTDOWN) || C\n"
      "STARTD.DAEMON_SHUTDOWN_FAST = D\nMASTER_ATTRS = Rack\nRack = 1\nSTARTD.Rack = 2");
  CHECK(site.timing.shutdown.graceful->to_string() == "B");
  CHECK(site.master.shutdown.graceful->to_string() == "A || C");
  CHECK(!site.master.shutdown.fast);
  CHECK(site.master.attributes.at(0).expr.to_string() == "1");
}

TEST_CASE_METHOD(Site, "execution transforms change the job's ad, and read none of it as a macro") {
  const Config site = config(
      "Root = /images\nJOB_EXECUTION_TRANSFORM_NAMES = a b\nJOB_EXECUTION_TRANSFORM_a @=end\n"
      "if defined MY.Image\nEVALMACRO move = Move ?: true\nif $(move)\nEVALSET Image strcat(\"$(Root)/\", "
      "Image)\n"
      "else\nDELETE Image\nendif\nelif ! defined Root\nSET Never 1\nelse\nDEFAULT Nice 3\nendif\n"
      "greeting = to $(MY.Who)\nSET Said \"$(greeting)\"\nRENAME Old New\n@end\n"
      "JOB_EXECUTION_TRANSFORM_b @=end\nSET Big true\nREQUIREMENTS Cpus > 1\n@end");
  const auto transformed = [&](std::string_view text) {
    classad::Ad job = written_ad(text);
    test::must(apply_transforms(site, job));
    return job;
  };
  CHECK(transformed(R"x([Image = "a"; Who = "$(Root)"])x") ==
        written_ad(R"x([Image = "/images/a"; Who = "$(Root)"; Said = "to $(Root)"])x"));
  CHECK(transformed(R"([Image = "a"; Move = false; Old = 1])") ==
        written_ad(R"([Move = false; New = 1; Said = "to"])"));
  CHECK(transformed("[Cpus = 2]") == written_ad(R"([Cpus = 2; Nice = 3; Big = true; Said = "to"])"));
}

TEST_CASE_METHOD(Site, "values as people write them are read as HTCondor reads them") {
  const auto period = [&](std::string_view text) {
    return settings(
               fmt::format(
                   "STARTD_CRON_JOBLIST = a\nSTARTD_CRON_a_EXECUTABLE = /a\nSTARTD_CRON_a_PERIOD = {}", text))
        .cron.jobs.at(0)
        .period;
  };
  CHECK(period("5min") == 300);
  CHECK(period("2 Hours") == 7200);
  CHECK(period("2 * 60") == 120);
  CHECK(settings("DISK = 5000000000000").hardware.disk_kib == 5000000000000);
  CHECK(settings("NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = cpus=2 # small").sizing.types.at(0).shares == "cpus=2");
  CHECK(settings("LOCAL_DIR = /p\nLOG = $(LOG)-7").daemon.log.path == "/p/log-7");
  CHECK(settings("SHARED_PORT_ARGS = -p 4080").pool.port == 4080);
  CHECK(mentions(compile_error("LOWPORT = 9000"), "main.conf:1: LOWPORT and HIGHPORT"));
  CHECK(mentions(compile_error("OUT_HIGHPORT = 9000"), "main.conf:1: OUT_LOWPORT and OUT_HIGHPORT"));
  CHECK(settings("IN_LOWPORT = 9000\nIN_HIGHPORT = 9100").pool.lowest_outgoing_port == 0);
  CHECK(settings("OUT_LOWPORT = 600\nOUT_HIGHPORT = 700").pool.lowest_outgoing_port == 0);
  CHECK(mentions(load_error("\u200bNUM_CPUS = 4"), "it has \\xe2\\x80\\x8b"));
}

TEST_CASE_METHOD(Site, "an old token is revoked by SEC_TOKEN_MAX_AGE") {
  const classad::Expr rule = *settings("SEC_TOKEN_MAX_AGE = 60").security.token_revocation;
  for (const auto& [claims, is_revoked] :
       {std::pair("[iat = 900]", true), {"[iat = 990]", false}, {"[a = 1]", false}}) {
    const classad::Ad token = written_ad(claims);
    CHECK(classad::evaluate(rule, &token, nullptr, {.now = 1000}).boolean() == is_revoked);
  }
}

TEST_CASE_METHOD(Site, "a named pipe is refused, not waited for") {
  const std::string pipe = folder.path() + "/pipe";
  REQUIRE(mkfifo(pipe.c_str(), 0600) == 0);
  for (const char* start : {"include : ", "LOCAL_CONFIG_FILE = ", "include command into "}) {
    const std::string text = start + pipe + (mentions(start, "into") ? " : /bin/true" : "");
    CHECK(load_error(text) == "main.conf:1: pipe is a pipe, a socket or a device, not a file");
  }
  CHECK(try_load("include : /dev/null"));
}

}  // namespace startd::config
