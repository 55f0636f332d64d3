#include <sys/wait.h>
#include <unistd.h>

#include "agent/job/running/chirp.h"
#include "agent/job/running/container_login.h"
#include "agent/job/running/course.h"
#include "agent/job/running/hooks.h"
#include "agent/job/running/key_options.h"
#include "agent/job/transfer/checkpoint_manifest.h"
#include "tests/unit/job/planner.h"

namespace startd::job {

TEST_CASE("a job's Chirp requests are limited by its rights and the site's") {
  const auto may = [](std::string_view line, const std::string& job, const chirp::Settings& site = {}) {
    return chirp::parse_request(line, chirp::Rights::of(ad_of(job), site)).has_value();
  };
  CHECK(may("set_job_attr_delayed A 1", ""));
  CHECK_FALSE(may("set_job_attr_delayed A 1", "WantDelayedUpdates = false"));
  CHECK_FALSE(may("ulog x", ""));
  CHECK(may("ulog x", "WantRemoteUpdates = true"));
  CHECK_FALSE(may("stat x", "WantRemoteUpdates = true"));
  CHECK(may("stat x", "WantIOProxy = true"));
  CHECK_FALSE(may("stat x", "WantIOProxy = true", {.files = false}));
  for (const char* line :
       {"", "stat", "read 3", "read x 1", "read 3 -1", "readlink a 99999999", "chmod a 9999999999"})
    CHECK_FALSE(may(line, "WantIOProxy = true"));
  CHECK(chirp::parse_request(R"(rename a\ b c\\d)", {.files = true})->words == Names{"a b", "c\\d"});
}

TEST_CASE("a shadow is offered no more room for a name or a path than it accepts") {
  const auto room = [](const char* line) {
    return chirp::parse_request(line, {.files = true})->numbers.back();
  };
  CHECK(room("whoami 5120") == 1024);
  CHECK(room("whoareyou host 5120") == 1024);
  CHECK(room("readlink a 5120") == 4096);
  CHECK(room("readlink a 7") == 7);
}

TEST_CASE("delayed attributes keep to the site's names and number") {
  const chirp::Settings site{.delayed_patterns = {"Chirp*"}, .most_delayed = 1};
  classad::Ad delayed;
  CHECK_FALSE(chirp::set_delayed(delayed, "Owner", "1", site));
  CHECK_FALSE(chirp::set_delayed(delayed, "ChirpA", "1 +", site));
  CHECK(chirp::set_delayed(delayed, "chirpA", "1", site));
  CHECK(chirp::set_delayed(delayed, "ChirpA", "2", site));
  CHECK_FALSE(chirp::set_delayed(delayed, "ChirpB", "3", site));
  CHECK(delayed == ad_of("ChirpA = 2"));
}

TEST_CASE("the policy sees delayed attributes, but none in place of what the node goes by") {
  CHECK(chirp::with_delayed(ad_of("ChirpA = 0; MemoryUsage = 900; User = 1"),
                            ad_of("chirpa = 1; MemoryUsage = 1; user = 2; Stage = 3")) ==
        ad_of("ChirpA = 1; MemoryUsage = 900; User = 1; Stage = 3"));
}

TEST_CASE("PostCmd follows a checkpoint only after an eviction") {
  const auto follows = [](const Fate& fate) {
    Course course{.has_post = true, .owes_checkpoint = true};
    course.end_checkpoint(fate);
    return course.program;
  };
  CHECK(follows({}) == Course::Program::main);
  CHECK(follows({.stop = Stop::graceful}) == Course::Program::post);
}

TEST_CASE("a script that is cut short by an eviction or a shutdown holds no job") {
  const classad::Ad job = ad_of(R"(PreCmd = "a"; SuccessPreExitCode = 0)");
  const Course course = Course::of(job);
  CHECK(course.failure_at(job, {.wait_status = SIGTERM}, {}).value().code == hold_code::kPreScriptFailed);
  CHECK_FALSE(course.failure_at(job, {.wait_status = SIGTERM}, {.stop = Stop::graceful}));
  CHECK(course.failure_at(job, {.wait_status = SIGTERM, .is_told_to_end = true}, {}).value().code == 0);
  CHECK_FALSE(course.failure_at(job, {.is_told_to_end = true}, {}));
}

TEST_CASE("a job's programs follow each other, and count as one") {
  using Next = Course::Next;
  const classad::Ad job =
      ad_of(R"(PreCmd = "a"; PostCmd = "b"; WantFTOnCheckpoint = true; SuccessCheckpointExitCode = 85)");
  Course course = Course::of(job);
  CHECK(course.next(job, 0, {.stop = Stop::graceful}) == Next::end);
  for (const auto& [code, next] : {std::pair(85, Next::main), {85, Next::checkpoint}, {3, Next::post}}) {
    REQUIRE(course.next(job, W_EXITCODE(code, 0), {}) == next);
    CHECK(course.next(job, W_EXITCODE(code, 0), {.stop = Stop::kill}) == Next::end);
    course.go_on(next, {.wait_status = W_EXITCODE(code, 0), .usage = {.wall_seconds = 2, .user_seconds = 1}});
  }
  CHECK(course.next(job, W_EXITCODE(85, 0), {}) == Next::end);
  const guard::JobStatus whole = course.whole({.usage = {.wall_seconds = 1}});
  CHECK((WEXITSTATUS(whole.wait_status) == 3 && whole.usage.wall_seconds == 7 &&
         whole.usage.user_seconds == 3));
}

TEST_CASE("when a deferred job starts") {
  const auto wait = [](const std::string& job) { return seconds_until_start(ad_of(job), 1000).value_or(-1); };
  CHECK(wait("") == 0);
  CHECK(wait("DeferralTime = 1010") == 10);
  CHECK(wait("DeferralTime = 1010; DeferralOffset = 5") == 15);
  CHECK(wait("DeferralTime = 990; DeferralWindow = 10") == 0);
  CHECK(wait("DeferralTime = 990; DeferralWindow = 9") == -1);
  CHECK(wait(R"(DeferralTime = "soon")") == -1);
  CHECK(seconds_until_start(ad_of("DeferralTime = 1600"), 1000, 1010).value_or(-1) == 10);
  CHECK_FALSE(seconds_until_start(ad_of("DeferralTime = 1600"), 1000, 990));
}

TEST_CASE("which processes outlive a job's program") {
  const auto survival = [](const std::string& job) { return Course::of(ad_of(job)).survival(ad_of(job)); };
  CHECK(survival("") == guard::Survival());
  CHECK(survival(R"(PreCmd = "a")").of_all);
  const std::string checkpointing = "WantFTOnCheckpoint = true; SuccessCheckpointExitCode = 85; ";
  CHECK(survival(checkpointing).of_all_at_status == W_EXITCODE(85, 0));
  CHECK(survival(checkpointing + "SuccessCheckpointExitBySignal = true; SuccessCheckpointExitSignal = 10")
            .of_all_at_status == W_EXITCODE(0, 10));
  CHECK(survival(checkpointing + R"(TransferPlugins = "a=b")") == guard::Survival());
}

TEST_CASE("sshd forwards no port of the node's, and takes no variable, for a job in a container") {
  const std::string site = "Ciphers a\r\n  acceptenv=*\r\nSubsystem\tsftp /b\r\nMaxSessions 2";
  const std::string options = ContainerLogin{}.sshd_options(site);
  CHECK(options.ends_with("AllowTcpForwarding no\nCiphers a\nMaxSessions 2\n"));
  CHECK(ContainerLogin{.has_jobs_network = true}.sshd_options("").find("Tcp") == std::string::npos);
}

TEST_CASE("an owner chooses the type and size of a session's keys, and nothing else") {
  CHECK(must(key_options("")).empty());
  CHECK(must(key_options("-t ecdsa -b384")) == std::vector<std::string>{"-t", "ecdsa", "-b", "384"});
  for (const char* text : {"-D x.so", "-f /etc/x", "-t ed25519-sk", "-t rsa -w x.so", "-t", "-t -D", "-b 1",
                           "-b 99999", "-b 2048x", "-qt rsa", "rsa", "''", "'-t"}) {
    INFO(text);
    CHECK_FALSE(key_options(text));
  }
}

TEST_CASE("which hooks a job gets") {
  const auto keyword = [](slots::Knobs knobs, const std::string& job) {
    knobs.emplace_back("OWN_HOOK_JOB_EXIT=/bin/true");
    return hook_keyword(slots::TestNode(slots::kTwoNodes, knobs).settings, ad_of(job));
  };
  CHECK(keyword({}, "").empty());
  CHECK(keyword({"STARTER_DEFAULT_JOB_HOOK_KEYWORD=USUAL"}, R"(HookKeyword = "own")") == "own");
  CHECK(keyword({"STARTER_DEFAULT_JOB_HOOK_KEYWORD=USUAL"}, R"(HookKeyword = "none")") == "USUAL");
  CHECK(keyword({"STARTER_JOB_HOOK_KEYWORD=ALL"}, R"(HookKeyword = "own")") == "ALL");
}

TEST_CASE("jobs are told where HTCondor's tools are, if the node has them") {
  const TempDir folder;
  const auto told = [&] {
    return Planner(slots::Knobs{"BIN=" + folder.path()}).plan("").environment["_CONDOR_BIN"];
  };
  CHECK(told().empty());
  REQUIRE(symlink("/bin/true", (folder.path() + "/condor_config_val").c_str()) == 0);
  CHECK(told() == folder.path());
}

TEST_CASE("jobs stay away from an unusable hook, and interactive ones from a node without sshd") {
  const Planner planner(slots::Knobs{"A_HOOK_JOB_EXIT=/no/such", "SSH_TO_JOB_SSHD=/no/such"});
  CHECK(planner.try_plan(""));
  CHECK_FALSE(planner.try_plan(R"(HookKeyword = "a")"));
  CHECK_FALSE(planner.try_plan("InteractiveJob = true"));
  CHECK_FALSE(planner.features.attributes().contains("HasSshd"));
  CHECK_FALSE(
      Planner(slots::Knobs{"A_HOOK_JOB_EXIT=/etc/passwd", "STARTER_JOB_HOOK_KEYWORD=A"}).try_plan(""));
}

TEST_CASE("a checkpoint from a destination is checked against its manifest") {
  const TempDir folder;
  folder.write("state", "1");
  folder.write("empty", "");
  const Sandbox sandbox = must(Sandbox::open(folder.path()));
  const std::vector<OutputFile> files = {{.path = "state", .url = "x://0001/state", .url_name_bytes = 6},
                                         {.path = "empty", .url = "x://0001/empty", .url_name_bytes = 6}};
  const std::string name = must(write_checkpoint_manifest(sandbox, files, 1)).name;
  const std::string text = content_of(folder, name);
  CHECK(text.find("e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855 *empty\n") !=
        std::string::npos);
  CHECK_FALSE(parse_checkpoint_manifest(text.substr(text.find('\n') + 1)));
  folder.write("state", "2");
  CHECK(error_of(verify_checkpoint(sandbox)) == "state has changed");
  folder.write("state", "1");
  CHECK(verify_checkpoint(sandbox));
  CHECK_FALSE(sandbox.resolve(name));
}

}  // namespace startd::job
