#include "agent/job/blame.h"

#include "tests/unit/job/planner.h"

namespace startd::job {
namespace {

guard::JobStatus failed_at(guard::StartStep step, int number, const std::string& message = "it failed") {
  return {.phase = guard::Phase::failed, .failed_step = step, .failure = {message, number}};
}

}  // namespace

TEST_CASE("who is to blame for a job that does not start") {
  using enum guard::StartStep;
  struct Case {
    const char* situation;
    guard::StartStep step;
    int number;
    Circumstances at;
    Party party;
    int code;
  };
  const guard::JobSpec spec = command_of("");
  for (const Case& row : std::vector<Case>{
           {"a missing slot account", account, ENOENT, {.all_need_account = true}, Party::node, 0},
           {"a missing owner", account, ENOENT, {}, Party::unknown_user, 0},
           {"a foreign group", group, 0, {}, Party::job, 49},
           {"no sandbox", sandbox, EROFS, {}, Party::node, 0},
           {"no cgroup", confine, EACCES, {}, Party::node, 0},
           {"a missing wrapper", exec, ENOENT, {.has_wrapper = true}, Party::node, 0},
           {"too many arguments for the wrapper", exec, E2BIG, {.has_wrapper = true}, Party::job, 6},
           {"EXECUTE is mounted noexec", exec, EACCES, {.sandbox_forbids_programs = true}, Party::node, 0},
           {"a missing program", exec, ENOENT, {}, Party::job, 6},
           {"a program that went with the sandbox", exec, ENOENT, {.sandbox_is_gone = true}, Party::node, 0},
           {"no pids", exec, EAGAIN, {}, Party::node, 0},
           {"a missing folder", working_folder, ENOENT, {}, Party::job, 6},
           {"missing input", input, ENOENT, {}, Party::job, 8},
           {"the user's own disk is full", output, ENOSPC, {.runs_in_place = true}, Party::job, 7},
           {"EXECUTE is full", output, ENOSPC, {}, Party::node, 0},
           {"a forbidden error file", error_output, EACCES, {}, Party::job, 7}}) {
    INFO(row.situation);
    const Verdict verdict = blame_for_start(failed_at(row.step, row.number), &spec, row.at);
    CHECK(verdict.party == row.party);
    CHECK(verdict.sentence().code == row.code);
    CHECK((verdict.sentence(true).code != 0) == (row.party != Party::unknown_user));
  }
}

TEST_CASE("a job that cannot be started is held with a reason") {
  const Planner planner;
  const auto hold_of = [&](const std::string& job, const JobSite& site = kTransferred) {
    return blame_for_plan(planner.try_plan(job, site).error()).sentence();
  };
  CHECK(hold_of(R"(Arguments = "'a")") ==
        Hold{6, EINVAL, "Cannot start the job: bad arguments: the quote at character 1 is never closed"});
  CHECK(hold_of(R"(Environment = "A")").reason.ends_with("'A' lacks '=' and a value"));
  CHECK(hold_of("Cmd = undefined").code == 6);
  CHECK(hold_of(R"(Iwd = "work")", kInPlace).code == 6);
  CHECK(hold_of("WantDocker = true").code == 0);

  const guard::JobSpec spec = command_of(R"(Args = "a\nb"; In = "in")");
  const auto hold_at = [&](guard::StartStep step, int number, const std::string& message = "") {
    return blame_for_start(failed_at(step, number, message), &spec, {}).sentence();
  };
  CHECK(hold_at(guard::StartStep::input, ENOENT) ==
        Hold{8, ENOENT, "Failed to open '/box/in' as standard input: No such file or directory (errno 2)"});
  CHECK(hold_at(guard::StartStep::exec, EACCES) ==
        Hold{6, EACCES, "Failed to execute '/box/run' with arguments a b: Permission denied (errno 13)"});
  CHECK(hold_at(guard::StartStep::exec, ENOENT, "cannot run. Its #! line names x")
            .reason.ends_with("(errno 2). Its #! line names x"));
}

TEST_CASE("who is to blame for a job's end") {
  const auto verdict = [](guard::Overrun overrun, const Circumstances& at = {}) {
    return blame_for_exit({.overrun = overrun}, {}, at);
  };
  CHECK_FALSE(verdict(guard::Overrun::none));
  CHECK(verdict(guard::Overrun::none, {.sandbox_is_gone = true})->party == Party::node);
  CHECK(verdict(guard::Overrun::memory)->sentence().code == 34);
  CHECK(verdict(guard::Overrun::threads)->sentence().code == 21);
  CHECK(verdict(guard::Overrun::shortage)->sentence().code == 0);
}

TEST_CASE("finished work is tried again for as long as the lease lasts") {
  for (const auto outcome : {WorkerReport::Outcome::try_again, WorkerReport::Outcome::node_fault}) {
    CHECK_FALSE(blame_for_output({outcome}, false, {}));
    CHECK(blame_for_output({outcome}, true, {})->sentence().code == 0);
    CHECK(blame_for_input({outcome}, {}).sentence().code == 0);
  }
  const WorkerReport missing{WorkerReport::Outcome::hold, {13, ENOENT, "no such output"}};
  CHECK(blame_for_output(missing, false, {})->sentence() == missing.failure);
  CHECK(blame_for_output(missing, false, {.sandbox_is_gone = true})->party == Party::node);
}

TEST_CASE("only a job that alone keeps meeting trouble is suspect") {
  Suspects suspects;
  const std::string first = "ap.site#1.0#9";
  for (int round = 0; round < 9; ++round) {
    CHECK_FALSE(suspects.includes(first, 3));
    suspects.note_trouble(first);
    suspects.note_trouble("ap.site#1.1#9");
  }
  CHECK(suspects.includes(first, 3));
  suspects.note_trouble("ap.site#2.0#9");
  CHECK_FALSE(suspects.includes(first, 3));  // it may be the node after all
  suspects.note_success();
  CHECK(suspects.includes(first, 3));
  CHECK_FALSE(suspects.includes(first, 20));
  CHECK_FALSE(suspects.includes("ap.site#2.0#9", 3));
  suspects.acquit_all();
  CHECK_FALSE(suspects.includes(first, 3));
}

}  // namespace startd::job
