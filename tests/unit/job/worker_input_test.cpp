#include <fcntl.h>

#include "agent/job/transfer/input_failure.h"
#include "probes/base/text.h"
#include "tests/unit/job/fake_shadow.h"

namespace startd::job {
namespace {

struct SendingShadow : FakeShadow {
  void begin(
      const std::string& job = "", const std::function<void()>& in_child = [] {}) {
    const classad::Ad ad = ad_of(R"(Cmd = "/bin/run"; ClaimId = "secret"; )" + job);
    start(input_task(ad, ad_of(R"(Cpus = 2; ClaimId = "secret")"), site, peer, options), in_child);
    accept_transfer(61000);
    must(stream->send(wire::MessageWriter().integer(0).ad(ad_of("SandboxSize = 1"))));
  }

  void item(int kind, const std::string& name, const Names& go_aheads = {"Result = 2"}) {
    send(kind);
    send(name);
    if (!std::exchange(has_begun, true)) {
      send(300);
      CHECK(ad() == ad_of("Result = 2; MaxTransferBytes = -1"));
      CHECK(integer() == 300);
      for (const std::string& go_ahead : go_aheads) send_ad(go_ahead);
    }
  }

  void body(const std::string& content, int mode = 0644) {
    send(mode);
    must(stream->send(wire::MessageWriter().integer(static_cast<std::int64_t>(content.size())).integer(4)));
    for (std::size_t at = 0; at < content.size(); at += 4) must(stream->send_bytes(content.substr(at, 4)));
    if (content.empty()) send(666);
  }

  void file(const std::string& name, const std::string& content, int mode = 0644) {
    item(1, name);
    body(content, mode);
  }

  // Gives the worker's acknowledgement.
  classad::Ad finish(const std::string& acknowledgement = "Result = 0") {
    send(0);
    send_ad(acknowledgement);
    return ad();
  }

  mode_t mode_of(const std::string& name) const {
    struct stat status {};
    lstat((site.sandbox + "/" + name).c_str(), &status);
    return status.st_mode & 07777;
  }

  TransferOptions options;
  bool has_begun = false;
};

}  // namespace

TEST_CASE_METHOD(SendingShadow, "input arrives with its modes, beside the two ads") {
  begin();
  file("run", "program", 0600);
  item(6, "d");
  send(0555);
  file("d/empty", "", 06750);
  file("twice", "first", 0400);
  file("twice", "second");
  file(".job.ad", "stale");
  item(999, "");
  send_ad("SubCommand = 8");
  CHECK(ad().integer("Result") == 1);
  CHECK(finish().integer("Result") == 0);

  const WorkerReport result = report();
  CHECK(result.outcome == WorkerReport::Outcome::done);
  CHECK(result.files == 4);
  CHECK(!result.manifest.empty());
  CHECK(must(list_folder(site.sandbox)) == Names{".job.ad", ".machine.ad", "d", "run", "twice"});
  CHECK(content_of(top, "box/twice") == "second");
  CHECK(content_of(top, "box/.machine.ad") == "Cpus = 2\n");
  CHECK(content_of(top, "box/.job.ad").starts_with("Cmd = \"/bin/run\"\nIwd = "));
  CHECK(mode_of("run") == 0755);
  CHECK(mode_of("d") == 0755);
  CHECK(mode_of("d/empty") == 0750);
}

TEST_CASE_METHOD(SendingShadow,
                 "a name that leaves the sandbox holds the job, and the stream stays in step") {
  const std::string name = GENERATE("../evil", "d/../../evil", "absolute");
  const int kind = GENERATE(1, 5, 6);
  begin();
  item(kind, name == "absolute" ? top.path() + "/evil" : name);
  if (kind == 1) body("content");
  if (kind == 5) send("http://127.0.0.1:1/x");
  if (kind == 6) send(0755);
  file("later", "content");
  CHECK(finish().integer("Result") == -1);

  const Hold hold = report().failure;
  CHECK(hold.code == 12);
  CHECK(hold.subcode == EPERM);
  CHECK(must(list_folder(top.path())) == Names{"box"});
}

TEST_CASE_METHOD(SendingShadow, "a file that the shadow cannot read is its failure") {
  begin();
  file("absent", "", 0x1000000);
  finish(R"(Result = -1; HoldReasonCode = 13; HoldReasonSubCode = 2; HoldReason = "no such file")");
  CHECK(report().failure == Hold{13, 2, "no such file"});
  CHECK(must(list_folder(site.sandbox)) == Names{".job.ad", ".machine.ad"});
}

TEST_CASE_METHOD(SendingShadow, "a write that fails leaves no half file") {
  begin("", [] {
    const rlimit limit{1000, 1000};
    setrlimit(RLIMIT_FSIZE, &limit);
  });
  file("big", std::string(1200, 'x'));
  CHECK(finish().integer("HoldReasonSubCode") == EFBIG);
  CHECK(report().outcome == WorkerReport::Outcome::hold);
  CHECK(must(list_folder(site.sandbox)) == Names{".job.ad", ".machine.ad"});

  const TransferFailure full = write_failure(system_error(ENOSPC, "big"), {});
  CHECK(full.outcome == WorkerReport::Outcome::node_fault);
  CHECK(full.hold ==
        Hold{0, ENOSPC, "this node cannot write to its EXECUTE folder: big: No space left on device"});
}

TEST_CASE_METHOD(SendingShadow, "a shadow past a limit is refused by a worker that has little memory") {
  begin("", [] {
#ifndef __SANITIZE_ADDRESS__  // which reserves terabytes
    const rlimit cap{256 * kMiB, 256 * kMiB};
    setrlimit(RLIMIT_DATA, &cap);
#endif
  });
  SECTION("URLs") {
    for (int i = 0; i < 300; ++i) {
      item(5, "name");
      send("http://" + std::string(kMiB, 'x'));
    }
    finish();
    CHECK(report().failure.reason.find("take more than 64") != std::string::npos);
  }
  SECTION("a name") {
    file(std::string(15 * kMiB, '/'), "content");
    finish();
    CHECK(report().failure.subcode == ENAMETOOLONG);
  }
  SECTION("a message") {
    (void)stream->send_bytes(std::string(17 * kMiB, 'x'));
    CHECK(report().failure.reason.find("larger than the limit of 16") != std::string::npos);
  }
}

TEST_CASE_METHOD(SendingShadow, "the transfer queue") {
  begin();
  SECTION("keeps the worker waiting, then lets one file through at a time") {
    item(1, "a", {"Result = 0; Timeout = 600", "Result = 0", "Result = 1"});
    body("1");
    item(1, "b");
    CHECK(integer() == 300);
    send_ad("Result = 2");
    body("2");
    finish();
    CHECK(report().files == 2);
    CHECK(progress.at(0).queued);
    CHECK(!progress.back().queued);
  }
  SECTION("refuses for now") {
    item(1, "a", {"Result = -1"});
    CHECK(report().outcome == WorkerReport::Outcome::try_again);
  }
  SECTION("refuses for good") {
    item(1, "a", {R"(Result = -1; TryAgain = false; HoldReasonCode = 32; HoldReason = "big")"});
    CHECK(report().failure == Hold{32, 0, "big"});
  }
}

TEST_CASE_METHOD(SendingShadow, "a shadow that breaks off or talks nonsense means another try") {
  begin();
  SECTION("an unknown kind") { item(77, "a"); }
  SECTION("a file that ends early, too late or before it began") {
    const int size = GENERATE(100, 2, -1);
    item(1, "a");
    send(0644);
    must(stream->queue(wire::MessageWriter().integer(size).integer(4)));
    (void)stream->send_bytes("1234");
  }
  const WorkerReport result = report();
  CHECK(result.outcome == WorkerReport::Outcome::try_again);
  CHECK(result.failure.code == 0);
}

TEST_CASE_METHOD(SendingShadow, "the job's own plugin arrives with the input, and fetches its URLs") {
  begin(R"(TransferPlugins = "x = tools/fetch")");
  item(5, "fetched");
  send("x://h");
  file("fetch", "#!/bin/sh\necho 12345 >fetched; echo '[ TransferSuccess = true ]' >\"$4\"");
  CHECK(*finish().find("TransferStats")->ad() == ad_of("XFilesCount = 1; XSizeBytes = 6"));
  CHECK(report().outcome == WorkerReport::Outcome::done);
}

TEST_CASE_METHOD(SendingShadow, "a worker ends with its channel") {
  SECTION("while it waits for the shadow") {
    begin();
    channel.reset();
  }
  SECTION("while a plugin runs, and takes the plugin along") {
    const std::string pipe = top.path() + "/pipe";
    mkfifo(pipe.c_str(), 0600);
    options.plugins.list = {{write_program(top, "plugin", "sleep 1000 >" + pipe + " & wait"), {}, {"x"}}};
    begin();
    item(5, "a");
    send("x://h");
    send(0);
    send_ad("Result = 0");
    const Fd reader = must(open_at(AT_FDCWD, pipe, O_RDONLY));
    // The close wakes the worker before it signals it, and a quick one could exit in between.
    signal_worker(SIGSTOP);
    channel.reset();
    signal_worker(SIGCONT);
    CHECK(must(read_all(reader.get())).empty());
  }
  CHECK(wait_status() == SIGIO);
}

TEST_CASE_METHOD(SendingShadow, "a worker outlives the late SIGIO of a task that came in several parts") {
  begin(fmt::format(R"(Padding = "{}")", std::string(300'000, 'x')));
  signal_worker(SIGIO);
  file("a", "content");
  finish();
  CHECK(report().outcome == WorkerReport::Outcome::done);
  CHECK(content_of(top, "box/a") == "content");
}

TEST_CASE_METHOD(FakeShadow, "tasks that need no shadow") {
  peer.address = "";
  site.transfers_files = false;
  start(input_task(ad_of("A = 1"), ad_of("Cpus = 1"), site, peer, {}));
  CHECK(!report().connected);
  CHECK(content_of(top, "box/.job.ad") == "A = 1\n");

  start(refresh_ads_task(ad_of("A = 1"), ad_of("Cpus = 2"), site));
  CHECK(report().outcome == WorkerReport::Outcome::done);
  CHECK(content_of(top, "box/.machine.ad") == "Cpus = 2\n");
}

TEST_CASE("a worker's report sets no attribute but its own") {
  WorkerReport report;
  report.update = ad_of(R"(SpooledOutputFiles = "a"; ExitCode = 0)");
  CHECK(std::get<WorkerReport>(must(parse_worker_message(to_fields(report)))).update ==
        ad_of(R"(SpooledOutputFiles = "a")"));
  CHECK(error_of(parse_worker_message(Fields().add("outcome", "odd"))) ==
        "a worker's report: unknown outcome 'odd'");
}

}  // namespace startd::job
