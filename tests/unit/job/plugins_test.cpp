#include "agent/job/transfer/plugins.h"

#include "agent/job/transfer/url_transfer.h"
#include "probes/base/program.h"
#include "probes/base/text.h"
#include "tests/unit/job/helpers.h"

namespace startd::job {
namespace {

struct UrlSite {
  void add_plugin(Plugin::Interface interface, const std::string& script) {
    task.options.plugins.list.push_back({write_program(programs, "plugin", script), interface, {"x"}});
  }

  std::optional<UrlFailure> move(const std::string& url, Direction direction = Direction::download) {
    return transfer_urls({{url, "file"}}, direction, must(Sandbox::open(box.path())), task, -1, results);
  }

  TempDir programs;
  TempDir box;
  WorkerTask task;
  UrlResults results;
};

}  // namespace

TEST_CASE("discovery keeps the plugins that answer") {
  const TempDir folder;
  const std::string many = write_program(
      folder, "many",
      R"(echo noise >&2; echo 'SupportedMethods = "S3, https"'; echo 'MultipleFileSupport = true')");
  const std::string one =
      write_program(folder, "one", R"sh([ "$1" = -classad ] && echo 'SupportedMethods = "a"')sh");
  const std::string curl = write_program(folder, "curl", "");
  const Plugins plugins = discover_plugins({.paths = {many, write_program(folder, "mute", "exit 3"),
                                                      write_program(folder, "garbled", "echo 'a = = '"),
                                                      folder.path() + "/absent", "relative", one},
                                            .search_path = "/no/such/folder:" + folder.path()});

  CHECK(plugins.list ==
        std::vector<Plugin>{{curl, Plugin::Interface::curl, {"dav", "davs", "file", "ftp", "http", "https"}},
                            {many, Plugin::Interface::multi_file, {"s3", "https"}},
                            {one, Plugin::Interface::single_file, {"a"}}});
  CHECK(plugins.advertised_methods() == "a,dav,davs,file,ftp,gs,http,https,s3");
  REQUIRE(plugins.problems.size() == 4);
  CHECK(plugins.problems[0].ends_with("/mute is left out: asked for -classad, it exited with status 3"));
  CHECK(discover_plugins({.search_path = "/no/such/folder"}).advertised_methods().empty());
}

TEST_CASE("a plugin that hangs or floods is cut off") {
  const TempDir folder;
  const Plugins plugins = discover_plugins({.paths = {write_program(folder, "hang", "sleep 1000")},
                                            .search_path = "",
                                            .time_limit = std::chrono::milliseconds(50)});
  CHECK(plugins.problems.at(0).ends_with("ran past its time limit"));

  const ProgramEnd end =
      must(run_program({.arguments = {"/bin/sh", "-c", "head -c 1000000 /dev/zero; sleep 1000 &"},
                        .time_limit = std::chrono::minutes(5)}));
  CHECK(end.succeeded());
  CHECK(end.output.size() == Program().output_limit);
}

TEST_CASE_METHOD(UrlSite, "a multi-file plugin gets its requests in a file") {
  add_plugin(Plugin::Interface::multi_file, R"({ cat "$2"; echo "$5 $_CONDOR_JOB_AD"; } >)" + box.path() +
                                                R"(/seen; echo '[ TransferSuccess = true ]' >"$4")");
  CHECK(!move("key+x://h/\"$(id)", Direction::upload));
  const Names seen = split(content_of(box, "seen"), "\n");
  const classad::Ad request = must(classad::parse_ad(seen.at(0)));
  CHECK(request.string("Url") == "key+x://h/\"$(id)");
  CHECK(request.string("LocalFileName") == box.path() + "/file");
  CHECK(seen.at(1) == "-upload " + box.path() + "/.job.ad");
  CHECK(must(list_folder(box.path())) == Names{"seen"});
}

TEST_CASE_METHOD(UrlSite, "how a multi-file plugin fails") {
  const auto failure_of = [&](const std::string& script) {
    add_plugin(Plugin::Interface::multi_file, script);
    UrlFailure failure = move("x://h/a?secret").value();
    CHECK(!failure.is_node_fault);
    CHECK(failure.reason.starts_with("cannot download x://h/a?...: "));
    return failure;
  };
  const UrlFailure reported =
      failure_of(R"(echo '[ TransferSuccess = false; TransferError = "gone" ]' >"$4"; exit 2)");
  CHECK(reported.reason.ends_with(": gone"));
  CHECK(reported.subcode == 512);
  CHECK(failure_of("echo 'no token' >&2; exit 1").reason.ends_with("exited with status 1: no token"));
  CHECK(failure_of("true").reason.ends_with("left no usable report: it is empty"));
  CHECK(failure_of(R"(ln -sf /etc/passwd "$4")").subcode == 256);
  CHECK(failure_of("kill -KILL $$").reason.ends_with("was killed by signal 9"));
  task.options.plugin_time_limit = std::chrono::seconds(0);
  CHECK(failure_of("sleep 1000").subcode == ETIME);
}

TEST_CASE_METHOD(UrlSite, "a plugin that passes over a URL in silence has failed") {
  add_plugin(Plugin::Interface::multi_file, R"(touch a; echo '[ TransferSuccess = true ]' >"$4")");
  const auto failed = transfer_urls({{"x://h/a", "a"}, {"x://h/b", "b"}}, Direction::download,
                                    must(Sandbox::open(box.path())), task, -1, results);
  CHECK(failed.value().reason.starts_with("cannot download x://h/b: "));
}

TEST_CASE_METHOD(UrlSite, "who is to blame for a missing plugin") {
  CHECK(move("x://h").value().subcode == EPROTONOSUPPORT);
  task.options.plugins.list.push_back({"/no/such/plugin", Plugin::Interface::single_file, {"x"}});
  CHECK(move("x://h").value().is_node_fault);
  task.job = ad_of(R"(TransferPlugins = "y, X = tools/absent")");
  CHECK(!move("x://h").value().is_node_fault);
  task.options.allow_urls = false;
  CHECK(move("x://h").value().subcode == EPERM);
}

TEST_CASE_METHOD(UrlSite, "curl gets the URL on its input, where it cannot add an option") {
  add_plugin(Plugin::Interface::curl,
             R"({ cat; echo "$@" | tr -d '\n'; } >)" + box.path() + "/seen; echo curl-summary: FILE 000");
  CHECK(!move("x://h/a b\"\noutput = \\etc"));
  const Names seen = split(content_of(box, "seen"), "\n");
  REQUIRE(seen.size() == 2);
  CHECK(seen[0] == "url = \"x://h/a%20b%22%0Aoutput%20=%20%5Cetc\"");
  CHECK(seen[1].starts_with("--disable "));
  CHECK(seen[1].find("--proto =http,https,ftp,file --proto-redir =http,https,ftp ") != std::string::npos);
}

}  // namespace startd::job
