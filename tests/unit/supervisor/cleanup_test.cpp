#include "agent/guard/cleanup.h"

#include <filesystem>

#include "agent/guard/memory_protection.h"
#include "tests/unit/support.h"

namespace startd::root {
namespace {

// Whether the group above a job's is brought up to date when the job's is removed.
bool passes_protection_up(const test::TempDir& tree, const Fields& cleanup) {
  tree.write("job/memory.low", "100");
  tree.write("memory.low", "0");
  // A link counts as removed, where a plain folder with a file could not be.
  std::filesystem::create_directory_symlink("job", cleanup.list("cgroup").at(0));
  test::must(guard::remove_job_groups(cleanup));
  return guard::protected_bytes(tree.path()) == 100;
}

}  // namespace

TEST_CASE("a cleanup goes by the kind of its cgroups, not by their number") {
  const test::TempDir tree;
  SECTION("v1, with all controllers in one folder") {
    const guard::CgroupBase base{.kind = guard::Enforcement::cgroup1,
                                 .v1_folders = {{"cpuset", tree.path()}}};
    CHECK_FALSE(passes_protection_up(tree, guard::cleanup_record(base, "a")));
  }
  SECTION("v2") {
    const guard::CgroupBase base{.kind = guard::Enforcement::cgroup2, .v2_folder = tree.path()};
    CHECK(passes_protection_up(tree, guard::cleanup_record(base, "a")));
  }
  SECTION("a record of 0.1.0") {
    CHECK(passes_protection_up(tree, Fields().add("cgroup", tree.path() + "/startd-job-a")));
  }
}

}  // namespace startd::root
