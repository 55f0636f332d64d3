#include <map>

#include "probes/base/text.h"
#include "tests/unit/job/fake_shadow.h"

namespace startd::job {
namespace {

struct ReceivingShadow : FakeShadow {
  void begin(const std::string& job, const JobEnd& end = {}) {
    start(output_task(ad_of(job), site, end, "", peer, options));
  }

  // Takes every item, and gives the worker's acknowledgement.
  classad::Ad receive_all(const std::string& go_ahead = "Result = 2",
                          const std::string& answer = "Result = 0") {
    accept_transfer(61001);
    wire::MessageReader header = must(stream->receive());
    is_final = must(header.integer()) == 1;
    announced = must(header.ad()).integer("SandboxSize").value();
    received.clear();
    for (std::int64_t kind = 0; (kind = integer()) != 0;) {
      const std::string name = text();
      if (received.empty()) {
        CHECK(integer() == 300);
        send_ad(go_ahead);
        send(300);
        CHECK(ad().integer("Result") == 2);
      }
      received[name] = kind == 1   ? file()
                       : kind == 6 ? fmt::format("{:o}", integer())
                                   : *ad().string("OutputDestination");
    }
    classad::Ad acknowledgement = ad();
    send_ad(answer);
    return acknowledgement;
  }

  // The content, or its size if it is large.
  std::string file() {
    integer();
    wire::MessageReader header = must(stream->receive());
    const std::int64_t size = must(header.integer());
    const std::int64_t chunk_size = must(header.integer());
    if (size == 0) CHECK(integer() == 666);
    std::string_view chunk;
    for (std::int64_t left = size; left > 0; left -= chunk_size) {
      chunk = must(stream->receive_bytes());
      REQUIRE(std::ssize(chunk) == std::min(left, chunk_size));
    }
    return size > chunk_size ? std::to_string(size) : std::string(chunk);
  }

  using Items = std::map<std::string, std::string>;
  TransferOptions options;
  Items received;
  bool is_final = false;
  std::int64_t announced = 0;
};

}  // namespace

TEST_CASE_METHOD(ReceivingShadow, "output goes to the shadow, and again after a broken connection") {
  top.write("box/d/a", "12345");
  top.write("box/empty", "");
  top.write("box/_condor_stdout", "text");
  chmod((site.sandbox + "/d").c_str(), 0750);
  const std::string job = R"(TransferOutput = "d, empty"; Out = "o"; StreamOut = false)";
  begin(job);
  accept_transfer(61001);
  CHECK(report().outcome == WorkerReport::Outcome::try_again);

  begin(job);
  CHECK(receive_all().integer("Result") == 0);
  CHECK(received == Items{{"d", "750"}, {"d/a", "12345"}, {"empty", ""}, {"_condor_stdout", "text"}});
  CHECK(is_final);
  CHECK(announced == 9);
  const WorkerReport result = report();
  CHECK(result.connected);
  CHECK(result.update == ad_of(R"(SpooledOutputFiles = "d,empty")"));
}

TEST_CASE_METHOD(ReceivingShadow, "with nothing to send there is no connection") {
  begin("");
  const WorkerReport result = report();
  CHECK(result.outcome == WorkerReport::Outcome::done);
  CHECK(!result.connected);
}

TEST_CASE_METHOD(ReceivingShadow, "an eviction's files are marked for the spool") {
  top.write("box/state", "1");
  begin(R"(WhenToTransferOutput = "ON_EXIT_OR_EVICT")", {JobEnd::Cause::evicted});
  receive_all();
  CHECK(!is_final);
  CHECK(report().update.string("SpooledOutputFiles") == "state");
}

TEST_CASE_METHOD(ReceivingShadow, "failures of an output transfer") {
  top.write("box/a", "12345");
  top.write("box/b", "12345");
  SECTION("a missing file") {
    begin(R"(TransferOutput = "absent")");
    CHECK(receive_all().integer("Result") == -1);
    CHECK(report().failure == Hold{13, ENOENT, "cannot read absent: No such file or directory (errno 2)"});
  }
  SECTION("more than the shadow takes") {
    begin("");
    receive_all("Result = 2; MaxTransferBytes = 7");
    CHECK(received == Items{{"a", "12345"}, {"b", "12"}});
    CHECK(report().failure.code == 33);
  }
  SECTION("the shadow cannot write") {
    begin("");
    receive_all("Result = 2",
                R"(Result = -1; HoldReasonCode = 12; HoldReasonSubCode = 28; HoldReason = "full")");
    CHECK(report().failure == Hold{12, ENOSPC, "full"});
  }
  SECTION("the shadow asks for another try") {
    begin("");
    receive_all("Result = 2", "Result = 1; HoldReasonCode = 12");
    CHECK(report().outcome == WorkerReport::Outcome::try_again);
  }
}

TEST_CASE_METHOD(ReceivingShadow, "an upload to a URL is reported to the shadow") {
  top.write("box/a", "1");
  top.write("box/b", "2");
  const std::string plugin = write_program(top, "plugin", R"(cp "$1" ../uploaded && [ "$2" = x://h?key ])");
  options.plugins.list = {{plugin, Plugin::Interface::single_file, {"x"}}};
  SECTION("if it worked") {
    begin(R"(TransferOutputRemaps = "a = x://h?key")");
    receive_all();
    CHECK(received == Items{{"a", "x://h?..."}, {"b", "2"}});
    CHECK(report().update.string("SpooledOutputFiles") == "b");
    CHECK(content_of(top, "uploaded") == "1");
  }
  SECTION("else the job is held, with its other files") {
    begin(R"(TransferOutputRemaps = "a = x://other")");
    receive_all();
    CHECK(received == Items{{"b", "2"}});
    CHECK(report().failure.subcode == 256);
  }
}

TEST_CASE_METHOD(ReceivingShadow, "a core file is named after its job and returned") {
  top.write("box/core.77", "core");
  for (int attempt = 0; attempt < 2; ++attempt) {
    begin(R"(TransferOutput = ""; ClusterId = 5; ProcId = 1)", {.wait_status = SIGSEGV | 0x80, .pid = 77});
    receive_all();
    CHECK(received == Items{{"core.5.1", "core"}});
    CHECK(report().update.boolean("JobCoreDumped") == true);
  }
}

TEST_CASE_METHOD(ReceivingShadow, "a wrapper that failed gives the job back") {
  top.write("box/.job_wrapper_failure", "no\nlicence\n");
  options.has_wrapper = true;
  begin("");
  CHECK(report().failure == Hold{0, 0, "The job wrapper failed to execute the job: no licence"});
}

TEST_CASE_METHOD(ReceivingShadow, "a large file takes no more memory than a small one") {
  const auto peak_for = [&](std::int64_t size) {
    REQUIRE(truncate(top.write("box/big", "").c_str(), size) == 0);
    begin("");
    receive_all();
    CHECK(received == Items{{"big", std::to_string(size)}});
    CHECK(report().bytes == size);
    return usage.ru_maxrss * kKiB;
  };
  const std::int64_t small = peak_for(kMiB);
  CHECK(peak_for(128 * kMiB + 1) < small + 32 * kMiB);
}

}  // namespace startd::job
