#include "agent/job/transfer/output_files.h"

#include <csignal>

#include "agent/job/transfer/manifest.h"
#include "tests/unit/job/helpers.h"

namespace startd::job {
namespace {

constexpr JobEnd kEvicted{JobEnd::Cause::evicted, SIGTERM};

struct FinishedJob {
  FinishedJob() {
    for (const char* name : {"run", "input", "earlier", ".job.ad"}) folder.write(name, "");
    manifest = must(Manifest::take(sandbox)).encode();
    for (const char* name : {"run", "new", "d/one", "d/e/two", "_condor_stdout", ".job.ad"})
      folder.write(name, "x");
  }

  OutputFiles find(const std::string& job, const JobEnd& end = {}) const {
    const classad::Ad ad = ad_of(R"(Cmd = "/bin/run"; StreamOut = false; )" + job);
    return find_output_files(sandbox, output_task(ad, {folder.path()}, end, manifest, {}, {}), "");
  }

  // URLs, and names with a slash after each folder.
  Names names(const std::string& job, const JobEnd& end = {}) const {
    const OutputFiles found = find(job, end);
    CHECK(!found.problem);
    Names result;
    for (const OutputFile& file : found.files) {
      result.push_back(file.url.empty() ? file.name + (file.is_folder ? "/" : "") : file.url);
    }
    return result;
  }

  TempDir folder;
  Sandbox sandbox = must(Sandbox::open(folder.path()));
  std::string manifest;
};

}  // namespace

TEST_CASE_METHOD(FinishedJob, "without a list, new and changed files of the top level go back") {
  CHECK(names("") == Names{"_condor_stdout", "new"});
  CHECK(names(R"(TransferIntermediate = "earlier")") == Names{"_condor_stdout", "earlier", "new"});
  CHECK(names(R"(TransferIntermediate = "earlier")", kEvicted) == Names{"_condor_stdout", "new"});

  link_in(folder, "outward", "/bin/sh");
  link_in(folder, "own", "/proc/self/maps");
  link_in(folder, "dangling", "nothing");
  CHECK(names("") == Names{"_condor_stdout", "new", "outward"});
  CHECK(find("").notes.size() == 2);

  manifest = "damaged";
  CHECK(names("") == Names{"_condor_stdout", "earlier", "input", "new", "outward"});
}

TEST_CASE_METHOD(FinishedJob, "listed files and folders") {
  CHECK(names(R"(TransferOutput = "d/e/two, input"; Out = "o")") == Names{"two", "input", "_condor_stdout"});
  CHECK(names(R"(TransferOutput = "d")") == Names{"d/", "d/e/", "d/e/two", "d/one"});
  CHECK(names(R"(TransferOutput = "d/")") == Names{"e/", "e/two", "one"});
  CHECK(names(R"(TransferOutput = "d/e/, ./d/one"; PreserveRelativePaths = true)") ==
        Names{"d/", "d/e/", "d/e/two", "d/one"});
  CHECK(names(R"(TransferOutput = "d/../new, .job.ad"; PreserveRelativePaths = true)") == Names{"new"});
  CHECK(names("TransferOutput = \"" + folder.path() + "/d/one\"") == Names{"one"});

  folder.write("d/new", "the later one");
  const OutputFiles twice = find(R"(TransferOutput = "new, d/new")");
  REQUIRE(twice.files.size() == 1);
  CHECK(twice.files[0].path == "d/new");
}

TEST_CASE_METHOD(FinishedJob, "the first listed file that cannot go is the problem, and the rest still go") {
  link_in(folder, "folder", "d");
  link_in(folder, "d/e/own", "/proc/self/maps");
  const OutputFiles found = find(R"(TransferOutput = "absent, d/e/own, new")");
  CHECK(found.problem->code == ENOENT);
  CHECK(found.files.size() == 1);
  CHECK(find(R"(TransferOutput = "new/")").problem->code == ENOTDIR);
  CHECK(find(R"(TransferOutput = "d/e/own")").problem->message == "d/e/own: Permission denied");
  CHECK(names(R"(TransferOutput = "folder/")") == Names{"e/", "e/two", "one"});
}

TEST_CASE_METHOD(FinishedJob, "a link to a folder goes as a copy, unless that would have no end") {
  folder.write("other/three", "");
  link_in(folder, "d/also", "e");
  link_in(folder, "d/e/up", "..");
  link_in(folder, "d/top", "..");
  link_in(folder, "d/root", "/");
  link_in(folder, "d/there", "../other");
  link_in(folder, "other/back", "../d");
  CHECK(names(R"(TransferOutput = "d")") ==
        Names{"d/", "d/also/", "d/also/two", "d/e/", "d/e/two", "d/one", "d/there/", "d/there/three"});
}

TEST_CASE_METHOD(FinishedJob, "only a final transfer goes to URLs") {
  const std::string remaps =
      R"(TransferOutput = "new, d, input"; TransferOutputRemaps = "d = s://h; input = x")";
  CHECK(names(remaps) == Names{"new", "s://h/e/two", "s://h/one", "input"});
  CHECK(names(remaps, kEvicted) == Names{"new", "d/", "d/e/", "d/e/two", "d/one", "input"});
  CHECK(names(remaps + "; SpoolOnEvict = false", kEvicted) == names(remaps));
  CHECK(names(R"(OutputDestination = "s://h/"; Out = "o")") == Names{"_condor_stdout", "s://h/new"});
  CHECK(names(R"(OutputDestination = "s://h"; Out = "s://log")") == Names{"s://log", "s://h/new"});
}

TEST_CASE_METHOD(FinishedJob, "a job that misses its success code returns its streams and failure files") {
  const std::string job =
      R"(JobSuccessExitCode = 3; Out = "o"; TransferOutput = "new"; FailureFiles = "input, no")";
  CHECK(names(job, {.wait_status = 3 << 8}) == Names{"new", "_condor_stdout"});
  CHECK(names(job, {.wait_status = 0}) == Names{"input", "_condor_stdout"});
  CHECK(names(job, {.wait_status = 3}) == Names{"input", "_condor_stdout"});
}

TEST_CASE("when no output task is needed") {
  const JobSite site{"/box"};
  const JobSite in_place{"/box", false};
  const classad::Ad silent = ad_of(R"(TransferOutput = ""; Out = "/dev/null"; Err = "/dev/null")");
  CHECK(!needs_output_task(silent, site, {}, {}));
  CHECK(needs_output_task(silent, site, {.wait_status = SIGSEGV | 0x80}, {}));
  CHECK(needs_output_task(silent, in_place, {}, {.has_wrapper = true}));
  CHECK(needs_output_task(ad_of(R"(TransferOutput = ""; Out = "o")"), site, {}, {}));
  CHECK(needs_output_task({}, site, {}, {}));
  CHECK(!needs_output_task({}, in_place, {}, {}));
  CHECK(!needs_output_task({}, site, kEvicted, {}));
  CHECK(needs_output_task(ad_of(R"(WhenToTransferOutput = "ON_EXIT_OR_EVICT")"), site, kEvicted, {}));
}

}  // namespace startd::job
