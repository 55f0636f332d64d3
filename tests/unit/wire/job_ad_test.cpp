#include "probes/base/text.h"
#include "slots/classad/limits.h"
#include "tests/unit/wire/wire_support.h"

namespace startd::wire {
namespace {

// The lines as an ad, and a string after it, through both ends of a connection.
classad::Ad job_after_sending(const std::vector<std::string>& lines) {
  MessageWriter message;
  message.integer(std::ssize(lines));
  for (const std::string& line : lines) message.string(line);
  Framer sender;
  Framer receiver;
  sender.start_encryption(session_key("k"));
  receiver.start_encryption(session_key("k"));
  receiver.admit_job_ads();
  must(sender.send(message.string("").string("").string("after")));
  std::string_view packets = sender.unsent();
  REQUIRE(must(receiver.decode(packets)));
  CHECK(receiver.message().size() < kMaxJobAdBytes + kMaxMessageBytes);
  MessageReader reader = receiver.take_message();
  classad::Ad job = must(reader.job_ad());
  CHECK(must(reader.string()) == "after");
  return job;
}

std::string long_string_line(const std::string& name, std::size_t bytes) {
  return fmt::format("{} = \"{}\"", name, std::string(bytes, 'x'));
}

TEST_CASE("a job's ad may hold long lists of files") {
  const classad::Ad job = job_after_sending({long_string_line("TransferInput", 17 * kMiB)});
  CHECK(!job.contains(kAdProblemAttribute));
  CHECK(job.string("TransferInput").value().size() == 17 * kMiB);
}

TEST_CASE("a line that an earlier job had counts as any other") {
  for (int number = 0; number < 100; ++number) {
    const classad::Ad job = job_after_sending(
        {"Rank = ProcId * 2", fmt::format("ProcId = {}", number), long_string_line("Args", 1000 + number)});
    REQUIRE(job.integer("Rank") == number * 2);
    REQUIRE(std::ssize(job.string("Args").value()) == 1000 + number);
  }
  const std::string list = "List = {" + join(std::vector<std::string>(1000, "1"), ",") + "}";
  CHECK(job_after_sending(std::vector(kMaxJobAdTerms / 1000, list)).contains(kAdProblemAttribute));
}

TEST_CASE("an ad past a limit keeps what its job needs to be held") {
  std::string line;
  std::string limit;
  SECTION("of bytes") {
    line = long_string_line("Big", kMaxJobAdBytes + kMaxMessageBytes + kMiB);
    limit = "64 MiB";
  }
  SECTION("of terms") {
    line = "Big = {" + join(std::vector<std::string>(kMaxJobAdTerms, "1"), ",") + "}";
    limit = "240000";
  }
  SECTION("of nesting") {
    line = "Big = " + std::string(classad::kMaxNesting + 1, '!') + "x";
    limit = "nested";
  }
  const classad::Ad job = job_after_sending({"Requirements = Big", line, "RequestCpus = 2"});
  CHECK(mentions(job.string(kAdProblemAttribute).value(), limit));
  CHECK(job.string(kAdProblemAttribute).value().ends_with("see the attribute Big"));
  CHECK(job.integer("RequestCpus") == 2);
  CHECK(job.boolean("Requirements") == true);
}

}  // namespace
}  // namespace startd::wire
