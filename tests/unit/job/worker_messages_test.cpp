#include <map>

#include "agent/job/transfer/url_results.h"
#include "agent/job/transfer/worker_task.h"
#include "tests/unit/job/helpers.h"

namespace startd::job {

// A job that is running through an upgrade keeps the worker of 0.1.0, which reads and writes these names.
TEST_CASE("a task has the fields of the first release") {
  const TransferOptions options{.plugins = {.list = {{"/curl", Plugin::Interface::curl, {"a", "b"}},
                                                     {"/one", Plugin::Interface::single_file, {"c"}, 4}}},
                                .plugin_environment = {{"A", "b=c"}},
                                .plugin_time_limit = std::chrono::seconds(7),
                                .private_network = "lab",
                                .has_wrapper = true};
  const Fields fields =
      output_task(ad_of(R"(Cmd = "x"; Other = 1)"), {"/box"}, {JobEnd::Cause::evicted, 9, 77}, "list",
                  {"<here>", "key", {"id", "secret"}}, options)
          .to_fields();
  const std::map<std::string, std::string> expected = {{"task", "output"},
                                                       {"sandbox", "/box"},
                                                       {"transfers_files", "1"},
                                                       {"job", R"([ Cmd = "x" ])"},
                                                       {"address", "<here>"},
                                                       {"key", "key"},
                                                       {"session", "id"},
                                                       {"secret", "secret"},
                                                       {"evicted", "1"},
                                                       {"wait_status", "9"},
                                                       {"pid", "77"},
                                                       {"manifest", "list"},
                                                       {"allow_urls", "1"},
                                                       {"timeout", "300"},
                                                       {"has_wrapper", "1"},
                                                       {"plugin_environment", "A=b=c"},
                                                       {"plugin_time_limit", "7"},
                                                       {"private_network", "lab"}};
  for (const auto& [name, value] : expected) CHECK(fields.text(name) == value);
  const Names plugins = must(Fields::decode(fields.text("plugins"))).list("plugin");
  const Fields curl = must(Fields::decode(plugins.at(0)));
  CHECK((curl.text("path") == "/curl" && curl.flag("curl") && !curl.flag("single_file")));
  CHECK(curl.list("method") == Names{"a", "b"});

  const WorkerTask read = must(WorkerTask::from_fields(fields));
  CHECK(read.options.plugins.list == options.plugins.list);
  CHECK(read.to_fields().encode() == fields.encode());
}

TEST_CASE("a report of the first release is read") {
  Fields fields;
  fields.add("outcome", "hold")
      .add("code", "12")
      .add("subcode", "2")
      .add("reason", "why\n")
      .add("connected", "1");
  fields.add("core_dumped", "1")
      .add("spooled_files", "")
      .add("note", "a")
      .add("files", "3")
      .add("bytes", "4");
  const auto report = std::get<WorkerReport>(must(parse_worker_message(fields)));
  CHECK(report.outcome == WorkerReport::Outcome::hold);
  CHECK(report.failure == Hold{12, 2, "why\\x0a"});
  CHECK(report.update == ad_of(R"(JobCoreDumped = true; SpooledOutputFiles = "")"));
  CHECK((report.connected && report.notes == Names{"a"} && report.files == 3 && report.bytes == 4));
}

TEST_CASE("plugins' results reach the daemon as a list of ads, of bounded size and with the failures") {
  UrlResults results;
  for (int i = 0; i < 5000; ++i)
    results.add_file(
        ad_of(R"(TransferSuccess = true; TransferProtocol = "x"; TransferTotalBytes = 2; Secret = 1)"));
  results.add_file(ad_of("TransferSuccess = false"));
  CHECK(results.statistics() == ad_of("XFilesCount = 5000; XSizeBytes = 10000"));
  CHECK(results.list().size() < 5000);
  CHECK(!results.list().front().ad()->contains("Secret"));
  CHECK(*results.list().back().ad() == ad_of("TransferSuccess = false"));

  const auto sent = [](const classad::Expr& list) {
    WorkerReport report;
    report.update.set(kInputResults, list);
    return std::get<WorkerReport>(must(parse_worker_message(to_fields(report)))).update;
  };
  CHECK(*sent(classad::Expr(results.list())).find(kInputResults) == classad::Expr(results.list()));
  CHECK(sent(classad::Expr("no list")).empty());
}

}  // namespace startd::job
